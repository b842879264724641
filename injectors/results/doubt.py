"""Signs that an action did not happen, too weak to call any tool's result a failure.

A flow's step and a plan's update need them, since there the false line is the one that says "done".
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from injectors.calls import Call
from injectors.results.json_value import layers, layers_of_result
from injectors.text import languages

_HEAD_CHARS = 300
_MAX_DEPTH = 4
_ECHOED_CHARS = 40
_STATUS_KEYS = ("status", "state", "outcome", "result")
# Each with the stem of a tool for which it is the wanted outcome. Not "cancelled", which a refunded order often is.
_REFUSED = {
    "failed": "fail", "failure": "fail", "fail": "fail", "error": "error", "errored": "error", "declined": "declin",
    "rejected": "reject", "refused": "refus", "denied": "deny", "blocked": "block", "aborted": "abort",
    "expired": "expir", "invalid": "invalidat", "unsuccessful": "", "forbidden": "", "unauthorized": "",
    "ineligible": "", "not_eligible": "", "not_found": "", "not_allowed": "", "timeout": "", "timed_out": "",
    "insufficient_funds": "",
}  # fmt: skip
_UNFINISHED = {"processing", "in_progress", "unconfirmed", "not_approved", *languages.FAILED_STATUS}
_GRANTED_KEYS = ("approved", "eligible", "allowed", "authorized", "valid", "verified", "accepted")
_WAITING_KEYS = ("pending", "requires_approval", "approval_required", "needs_approval", "requires_action")
_UNDONE = re.compile(f"{languages.REFUSED}|{languages.PENDING}|{languages.ABSENT}")
_ABSENT = re.compile(languages.ABSENT)
_APPLIED_KEYS = ("updated", "applied", "accepted", "saved")
_SUBJECT = r"(?:(?:the|this|that|your) )?(?:(?:todo|task|item|plan|list|step|status|update|change|id)s? ){1,3}"
_ID = r"(?:(?:with id )?(?:#?[\w-]{0,40}\d[\w-]{0,40}|['\"`][\w-]{1,40}['\"`]) )?"
_PLAN_REFUSAL = re.compile(
    rf"\W{{0,4}}(?:{_SUBJECT}{_ID}(?:(?:was|is|were|has been) )?"
    r"(rejected|refused|denied|failed|invalid|not (?:found|updated|applied|saved|allowed)|does not exist|cannot"
    r"|could not|must)"
    r"|(invalid|rejected|refused|denied|cannot|can't|could not|couldn't|unable to|not (?:found|updated|allowed)|no such"
    r"|unknown (?:todo|task|item|id|status)|no (?:todo|task|item) (?:with|found)|(?:only|at most|exactly) one))\b",
    re.I,
)


def doubt(call: Call, text: str, output: str) -> str:
    """What in a result says that the action was refused or is pending, such as `status declined`, or nothing.

    A lookup's status is its record's, so all that counts there is a short answer that there is no such record.
    """
    lookup = call.tool.is_lookup
    if len(output) <= _HEAD_CHARS and not output.startswith(("{", "[")):
        return _undone(output, call, _ABSENT if lookup else _UNDONE)
    for value in () if lookup or "{" not in text else layers_of_result(text, output):
        for holder in (value, value.get("data"), value.get("result")) if isinstance(value, dict) else ():
            if isinstance(holder, dict) and (found := _doubt_in(holder, call)):
                return found
    return ""


def _doubt_in(value: dict[str, Any], call: Call) -> str:
    if word := _refused_status(value, call):
        return f"status {word}"
    for key in _STATUS_KEYS:
        if isinstance(status := value.get(key), str) and (word := _plain(status)) not in _REFUSED:
            if word in _UNFINISHED and not _is_asked_for(word, call):
                return f"status {word}"
            if found := _undone(status[:_HEAD_CHARS].replace("_", " "), call, _UNDONE):
                return f"status {found}"
    for keys, bad in ((_GRANTED_KEYS, False), (_WAITING_KEYS, True)):
        for key in keys:
            if value.get(key) is bad and key not in call.named_arguments:
                return f"{key}: {str(bad).lower()}"
    message = value.get("message") or value.get("msg")
    return _undone(message[:_HEAD_CHARS], call, _UNDONE) if isinstance(message, str) else ""


def _undone(words: str, call: Call, signs: re.Pattern[str]) -> str:
    """The sign itself and never the words around it, so that the block can name it without quoting the tool."""
    found = (match[0] for match in signs.finditer(words.lower()))  # Several times as fast as `re.IGNORECASE`.
    return next((each for each in found if not _is_asked_for(each, call)), "")


def _is_asked_for(word: str, call: Call) -> bool:
    stem = _REFUSED.get(word) or word
    return stem in call.name.lower() or any(
        word in (head := each[:_HEAD_CHARS].lower()) or _plain(head) in (word, stem)
        for each in _strings(call.arguments)
    )


def _refused_status(value: Any, call: Call) -> str:
    """The value's top-level status, where that is a refusal and not what the call asked for."""
    for key in _STATUS_KEYS if isinstance(value, dict) else ():
        if isinstance(status := value.get(key), str) and (word := _plain(status)) in _REFUSED:
            named = _REFUSED[word] and _REFUSED[word] in call.name.lower()
            asked = any(_plain(each) in (word, _REFUSED[word] or word) for each in _strings(call.arguments))
            if not (named or asked):
                return word
    return ""


def refuses_plan(call: Call, text: str, contents: Iterable[str]) -> bool:
    """`contents` are the items' own words, which a result may echo, as it may the call's."""
    for value in layers(text):
        if _refused_status(value, call):
            return True
        if isinstance(value, dict) and any(value.get(key) is False for key in _APPLIED_KEYS):
            return True
        message = value.get("message") if isinstance(value, dict) else value
        if isinstance(message, str) and (found := _PLAN_REFUSAL.match(head := message.lstrip()[:_HEAD_CHARS].lower())):
            own = (words.lower() for words in (*contents, *_strings(call.arguments)))
            return not any((found[1] or found[2]) in words and words[:_ECHOED_CHARS] in head for words in own)
    return False


def _plain(status: str) -> str:
    return status[:_ECHOED_CHARS].lower().replace(" ", "_")


def _strings(value: Any, depth: int = 0) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list) and depth < _MAX_DEPTH:
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member, depth + 1)
