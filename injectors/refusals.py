"""Signs that an action did not happen, too weak to call any tool's result a failure.

A flow's step and a plan's update need them, since there the false line is the one that says "done".
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from injectors.events import ToolAnswered
from injectors.payload import layers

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


def refused_status(event: ToolAnswered) -> str:
    """The result's top-level status, where that is a refusal and not what the call asked for."""
    for value in layers(event.text):
        for key in _STATUS_KEYS if isinstance(value, dict) else ():
            if isinstance(status := value.get(key), str) and (word := _plain(status)) in _REFUSED:
                named = _REFUSED[word] and _REFUSED[word] in event.call.name.lower()
                asked = any(_plain(each) in (word, _REFUSED[word] or word) for each in _strings(event.call.arguments))
                if not (named or asked):
                    return word
    return ""


def refuses_plan(event: ToolAnswered, contents: Iterable[str]) -> bool:
    """`contents` are the items' own words, which a result may echo, as it may the call's."""
    if refused_status(event):
        return True
    for value in layers(event.text):
        if isinstance(value, dict) and any(value.get(key) is False for key in _APPLIED_KEYS):
            return True
        message = value.get("message") if isinstance(value, dict) else value
        if isinstance(message, str) and (found := _PLAN_REFUSAL.match(head := message.lstrip()[:_HEAD_CHARS].lower())):
            own = (words.lower() for words in (*contents, *_strings(event.call.arguments)))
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
