"""What to do about a failure.

A first failure gets advice only where its own message would not tell the model. The same trouble in a second turn gets
the way out, and in a third the word to stop. No advice is to repeat a call, which may have taken effect.
"""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from injectors.calls import Call
from injectors.options import HintOptions
from injectors.results.failure import Failure
from injectors.shell import located, resolved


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
    for text in filter(None, (failure.label.lower(), _NAME.sub("", failure.message).lower())):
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


def hint_for(tool: str, failure: Failure, count: int, configured: Sequence[HintOptions], looked: bool = False) -> str:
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
    return f"stop retrying; {advice or 'look for the cause, or tell the user'}"
