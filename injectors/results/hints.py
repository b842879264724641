"""What to do about a failure: advice for its kind, and what the tool's schema or an earlier result says would work.

A first failure gets advice only where its own message would not tell the model. The same trouble in a second turn gets
the way out, and in a third the word to stop. No advice is to repeat a call, which may have taken effect.
"""

import posixpath
import re
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher, get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from injectors.calls import Call
from injectors.options import HintOptions
from injectors.results.failure import Failure
from injectors.results.result import Result
from injectors.shell import located, resolved
from injectors.text import as_text, safe_name

_MAX_NAMED = 8
_MAX_COMPARED = 200
_LISTING_CHARS = 20_000
_TYPO = 0.8  # How alike two names must be for one to be a misspelling of the other.
_TYPO_CHARS = 3
_ENTRY = re.compile(
    r"(?:^(?:[-dl][rwxst-]{9}.* | *[*-] )?|[\"',\t] ?|  )([\w./~][\w./@+\\ -]{0,200}?)(?=$|[\"',\t]|  )", re.M
)
_LISTERS = ("ls", "find", "fd")
_FILTERS = frozenset(("head", "tail", "sort", "grep"))
_LISTING_WORDS = frozenset(("ls", "glob", "files", "dir", "directory", "folder", "list"))
_NAME_WORD = re.compile(r"[^\W_]+")


class _Kind(NamedTuple):
    signs: str
    advice: str
    at_once: bool = False
    transient: bool = False
    """It may go away by itself."""
    about_the_call: bool = False
    """Then a stack trace rules it out: the call went through, and the program that it ran has the fault."""
    after_a_look: str | None = None
    """Where the advice is to look: what is left to say once the model has looked."""
    summary: str = ""
    """Stands in for a message that would only spell the call out again."""


_MISSING = _Kind(
    r"FileNotFound|\bENOENT|no such file|(?:file|directory|path) +(?:not found|does not exist)",
    "list the directory or search for the file",
    after_a_look="",
)
_NO_SUCH_TOOL = _Kind(
    r"unknown (?:tool|function)|unsupported call|unavailable tool|no such tool|not a valid tool"
    r"|\b(?:tool|function) +(?:\S+ )?(?:not found|does not exist|is not available)",
    "use only the tools that are offered",
    summary="named no offered tool",
)
_REFUSED = _Kind(  # The app means this one, and other arguments would only get round it.
    r"^(?!\W*\d+[:,]|panic: ).*\b"  # A compiler's or a program's own error is no refusal.
    r"(?:(?:needs?|requires?|without|after|awaiting) (?:[\w']+ ){0,3}(?:approval|sign-?off|consent|approving review"
    r"|second signature)|(?:approval|sign-?off|consent) (?:is )?(?:required|needed)|not (?:eligible|refundable)"
    r"|(?:needs?|requires?|after|awaiting) (?:a )?(?:review|manager|supervisor)(?! (?!to |by |from |before )\w)"
    r"|(?:branch|account|card) +(?:\S+ )?is (?:protected|frozen)|insufficient (?:funds|balance|credits?)|by law"
    r"|(?:against (?:\w+ ){0,2}|(?:violates?|\w+ed by) (?:our |the |company )*)policy)\b",
    "do not call it again; answer the user with the reason",
)
_KINDS = (
    _Kind(
        r"rate.?limit|too many requests|HTTP 429|quota exceeded",
        "rate limited; wait before the next call",
        at_once=True,
        transient=True,
    ),
    _Kind(
        r"timed out|timeout(?:error|exception|expired)|(?:read|connect|connection|request|gateway) ?timeout"
        r"|^\W*timeout\b(?! waiting)|timeout (?:of|after|exceeded|\d)|\bETIMEDOUT|HTTP (?:408|504)|^exit 124\b"
        r"|deadline exceeded",
        "split the work or raise the timeout",
        transient=True,
    ),
    _Kind(
        r"unauthori[sz]ed|authentication ?(?:error|failed|required)|(?:not |un)authenticated|HTTP 401"
        r"|(?:invalid|incorrect|expired|missing|bad) (?:api.?key|(?:access|auth) token|credentials)"
        r"|token (?:has )?expired|^(?:invalid|expired|missing) token\W*$",
        "check the credentials, or ask the user",
    ),
    _Kind(
        r"permission ?(?:denied|error)|\bEACCES|\bEPERM\b|not permitted|forbidden|access denied|HTTP 403",
        "check what you are allowed to access, or ask the user",
    ),
    _Kind(
        r"connection ?(?:refused|reset|error|aborted|failed)|\bECONN|\bENOTFOUND|unreachable|could not resolve"
        r"|name resolution|HTTP 50[023]|service unavailable|failed to connect",
        "check the address and whether the service is up",
        transient=True,
    ),
    _Kind(
        r"command ?not ?found|\bsh: \d+: \S+ not found|not recognized as (?:an internal|(?:a|the) name)"
        r"|spawn.* ENOENT|ENOENT.*spawn",
        "look up what is installed",
        after_a_look="use a program that is installed",
    ),
    _Kind(
        r"ModuleNotFound|no module named|cannot find (?:module|package)",
        "check what is installed, and where",
        after_a_look="",
    ),
    _NO_SUCH_TOOL,
    _MISSING,
    _Kind(
        r"no replacement was performed|(?:string to replace|old.?str(?:ing)?) +(?:was )?not found|failed to match"
        r"|find expected lines|could not find the string|string not found in file|could not find an exact match",
        "read the file again before you edit it",
        after_a_look="match a shorter piece, with the file's own tabs and spaces",
        summary="did not find the text to replace",
    ),
    _Kind(
        r"(?:invalid|missing|unexpected|bad)[\w ]{0,24} (?:argument|parameter|input|field)|validation ?error"
        r"|InvalidToolInput|required property|function arguments|arguments provided|HTTP (?:400|422)"
        r"|field required|with kwargs",
        "re-read the tool's description and change the arguments",
        about_the_call=True,
    ),
    _Kind(r"HTTP 404", "list or search for what exists", after_a_look=""),
)
# Patterns and text are put in lower case, since a search that ignores case takes several times as long.
_SIGNS = [(re.compile(re.sub(r"(?<!\\)[A-Z]", lambda found: found[0].lower(), kind.signs)), kind) for kind in _KINDS]
# A name in a message says nothing of the fault: `rate_limit.py` can be a missing file. Quoted JSON is no name.
_NAME = re.compile(r"""(?<!\w)'[^'\s]*'|`[^`\s]*`|(?<!\S)[^\s/"]*/\S*|\b[\w-]+\.[a-z]{1,4}\b""")
_PATH = re.compile(r"[\w./@+~-]+")
_FILE = r"""['"`]?[\w./\\~-]*\w\.[a-z]\w{0,4}['"`]?"""
_FILE_IS_MISSING = re.compile(
    rf"(?:cannot|can't|could not|unable to) (?:open|find) {_FILE}\.?$|{_FILE} (?:does not exist|not found)", re.I
)
_UNKNOWN = _Kind("", "")


@lru_cache(maxsize=256)
def _kind_of(failure: Failure) -> _Kind:
    """The kind of trouble, going by the class before the message."""
    if failure.label.startswith("Assertion"):  # It tells what a test expected, not what went wrong.
        return _UNKNOWN
    message = _NAME.sub("", failure.message).lower()
    if not failure.frame and re.search(_REFUSED.signs, message):  # Whatever its status, which is often 400 or 422.
        return _REFUSED
    for text in filter(None, (failure.label.lower(), message)):
        for signs, kind in _SIGNS:
            if signs.search(text) and not (kind.about_the_call and failure.frame):
                return kind
    return _MISSING if _FILE_IS_MISSING.match(failure.message) else _UNKNOWN


def same_trouble(one: Failure, other: Failure) -> bool:
    """Whether two calls failed for one reason. Two searches that found nothing, and said nothing, did not."""
    kind = _kind_of(one)
    return kind is _kind_of(other) and (kind is not _UNKNOWN or (bool(one.message) and one == other))


def is_transient(failure: Failure) -> bool:
    return _kind_of(failure).transient


def is_unknown_tool(failure: Failure) -> bool:
    return _kind_of(failure) is _NO_SUCH_TOOL


def summary_of(failure: Failure) -> str:
    return _kind_of(failure).summary


def missing_path(call: Call, failure: Failure) -> str:
    """The path in the call that the failure says is not there, or nothing."""
    if _kind_of(failure) is not _MISSING or (call.script and failure.frame):
        return ""
    if not call.script:
        names_another = _NAME.search(failure.message) and posixpath.basename(call.path) not in failure.message
        return "" if names_another and not call.tool.is_lookup else resolved(call.path, call.directory)
    named = set(filter(_NAME.fullmatch, _PATH.findall(failure.message)))
    places = located(call.commands, call.directory)
    return next((resolved(word, where) for each, where in places for word in each.bare[1:] if word in named), "")


def hint_for(
    tool: str,
    failure: Failure,
    count: int,
    configured: Sequence[HintOptions],
    looked: bool = False,
    may_be_miswritten: bool = False,
) -> str:
    """The advice for a trouble that has been met in `count` turns, with nothing changed in between. Often none."""
    text = f"{failure.label} {failure.message}"
    own = (
        _Kind("", hint.hint, at_once=True, transient=hint.passing)
        for hint in configured
        if hint.tool in (None, tool) and hint.match.search(text)
    )
    kind = next(own, None) or _kind_of(failure)
    advice = kind.after_a_look if looked and kind.after_a_look is not None else kind.advice
    if count < 3:
        return advice if count == 2 or kind.at_once else ""
    if kind.transient:
        return "this is not passing; stop retrying for now, or tell the user"
    if kind is _UNKNOWN and may_be_miswritten:
        return "stop retrying; call it with corrected arguments, use another tool, or tell the user"
    return f"stop retrying; {advice or 'look for the cause, or tell the user'}"


def offered_instead(tool: str, offered: Iterable[str]) -> str:
    names = {name.lower(): name for name in offered}
    if tool in names.values():
        return ""
    nearest = get_close_matches(tool[:128].lower(), names, 1)
    return f"the nearest offered is {safe_name(names[nearest[0]])}" if nearest else ""


def by_schema(arguments: dict[str, Any], schema: dict[str, Any]) -> str:
    """What the schema asks of the top-level arguments, and they lack."""
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return ""
    absent, wants = [name for name in properties if name not in arguments][:_MAX_COMPARED], {}
    for name in absent:
        if isinstance(required, list) and name in required:
            wants[name] = f"it needs the argument {name}"
    for name, value in list(arguments.items())[:_MAX_COMPARED]:
        if name not in properties:
            for meant in get_close_matches(name[:64], absent, 1, _TYPO):
                wants[meant] = f"the argument is spelt {meant}"
        elif (members := _members(properties[name])) and value is not None and value not in members:
            texts = [as_text(each)[:64] for each in members[:_MAX_COMPARED]]
            nearest = get_close_matches(as_text(value)[:64], texts, _MAX_NAMED, 0)
            wants[name] = f"{name} takes {', '.join(nearest)}" + (" and others" if members[_MAX_NAMED:] else "")
    return "; ".join(wants.values())


def _members(schema: Any) -> list[Any]:
    return schema["enum"] if isinstance(schema, dict) and isinstance(schema.get("enum"), list) else []


def nearest_path(missing: str, failed_call: str, results: Iterable[Result], cwd: str) -> tuple[str, bool]:
    """The one known path that is most like the missing one, and whether only a listing has named it.

    Empty where there is none, or where the model has since used it or found the missing one after all.
    """
    missing, known, used = resolved(missing, cwd), dict[str, bool](), set[str]()
    for result in results:
        call, path = result.call, resolved(result.call.path, cwd)
        if call.identity == failed_call:
            known.pop(missing, None)
            used.clear()
        elif result.moved_to is not None:  # Relative paths now mean other files.
            known.clear()
        elif result.failed:
            known.pop(path, None)
        elif not result.is_declined:
            known = {resolved(each, cwd): True for each in _listed(result)} | known
            if call.path and not lists_files(call):
                known[path] = False
                used.add(path)
            for gone in (change.path for change in result.changes if change.deleted or change.clears):
                known = {each: known[each] for each in known if not f"{each}/".startswith(f"{gone}/")}
    ranked = sorted(((score, path) for path in known if (score := _likeness(missing, path))), reverse=True)
    if not ranked or missing in known or ranked[0][1] in used or (ranked[1:] and ranked[0][0] == ranked[1][0]):
        return "", False
    return ranked[0][1], known[ranked[0][1]]


def lists_files(call: Call) -> bool:
    if call.script:
        programs = [each.program for each in call.commands]
        return bool(programs) and programs[0] in _LISTERS and _FILTERS.issuperset(programs[1:])
    return call.tool.searches and not _LISTING_WORDS.isdisjoint(call.tool.words)


def _listed(result: Result) -> list[str]:
    """The paths in a listing. A bare name is in the directory that was listed."""
    call = result.call
    if not lists_files(call):
        return []
    operands = [word for word in call.commands[0].bare[1:] if not word.startswith("-")] if call.script else [call.path]
    folder = posixpath.join(call.directory, *operands[:1])
    entries = [each for each in _ENTRY.findall(result.output[:_LISTING_CHARS]) if "." in each or " " not in each]
    if call.script and (len(operands) > 1 or "." in posixpath.basename(folder)[1:] or "*" in folder):
        return [resolved(each, call.directory) for each in entries if "/" in each.rstrip("/")]
    return [resolved(each, call.directory if "/" in each.rstrip("/") else folder) for each in entries]


def _likeness(missing: str, path: str) -> int:
    """0 for an unlike path. Moved files and those with a new suffix rank above misspellings and longer names."""
    (folder, name), (other_folder, other) = posixpath.split(missing), posixpath.split(path)
    if folder != other_folder:
        return 3 if name == other else 0
    stem, other_stem = posixpath.splitext(name)[0].lower(), posixpath.splitext(other)[0].lower()
    if stem == other_stem:
        return 4
    words, other_words = set(_NAME_WORD.findall(stem)), set(_NAME_WORD.findall(other_stem))
    if words and words <= other_words:
        return 1
    alike = SequenceMatcher(None, stem, other_stem).ratio()
    is_a_typo = alike >= _TYPO and round((1 - alike) * len(stem + other_stem)) <= _TYPO_CHARS
    return 2 if is_a_typo and re.sub(r"\d", "", stem) != re.sub(r"\d", "", other_stem) else 0
