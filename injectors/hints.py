"""What to do about a failure. Advice climbs with the count: check the input, look around, take another route."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from injectors.events import Failure
from injectors.options import HintOptions


class _Kind(NamedTuple):
    signs: str
    first: str
    second: str
    passing: bool = False
    about_the_call: bool = False
    """Then a stack trace rules it out: the call went through, and the program that it ran has the fault."""


_KINDS = (
    _Kind(
        r"rate.?limit|too many requests|HTTP 429|quota exceeded",
        "rate limited; wait before you retry",
        "still rate limited; wait longer and do other work meanwhile",
        passing=True,
    ),
    _Kind(
        r"timed out|timeout(?:error|exception|expired)|(?:read|connect|connection|request|gateway) ?timeout"
        r"|^\W*timeout\b|timeout (?:of|after|exceeded|\d)|\bETIMEDOUT|HTTP (?:408|504)|^exit 124\b|deadline exceeded",
        "timed out; retry once with less work",
        "timed out again; split the work or raise the timeout",
        passing=True,
    ),
    _Kind(
        r"unauthori[sz]ed|authentication ?(?:error|failed|required)|(?:not |un)authenticated|HTTP 401"
        r"|(?:invalid|incorrect|expired|missing|bad) (?:api.?key|(?:access|auth) token|credentials)"
        r"|token (?:has )?expired|^(?:invalid|expired|missing) token\W*$",
        "check the credentials; a retry will not help",
        "find out which credentials this needs, or ask the user",
    ),
    _Kind(
        r"permission ?(?:denied|error)|\bEACCES|\bEPERM\b|not permitted|forbidden|access denied|HTTP 403",
        "no permission; check that this is the right target",
        "look at what you are allowed to access, or ask the user",
    ),
    _Kind(
        r"connection ?(?:refused|reset|error|aborted|failed)|\bECONN|\bENOTFOUND|unreachable|could not resolve"
        r"|name resolution|HTTP 50[023]|service unavailable|failed to connect",
        "network or service fault; it may pass, so retry once",
        "check the address and whether the service is up",
        passing=True,
    ),
    _Kind(
        r"command not found|^exit 127\b|\bsh: \d+: \S+ not found|not recognized as an internal",
        "check the command's name",
        "look up which commands are installed",
    ),
    _Kind(
        r"ModuleNotFound|no module named|cannot find (?:module|package)",
        "check the module's name and that it is installed",
        "list the installed packages and check which interpreter runs",
    ),
    _Kind(
        r"FileNotFound|\bENOENT|no such file|(?:file|directory|path) +(?:not found|does not exist)",
        "check the path",
        "list the directory or search for the file",
    ),
    _Kind(
        r"unknown tool|unsupported call|unavailable tool|no such tool|not a valid tool|\btool +not found",
        "check the tool's name",
        "use only the tools that are offered",
    ),
    _Kind(
        r"no replacement was performed|(?:string to replace|old.?str(?:ing)?) +(?:was )?not found|failed to match"
        r"|find expected lines|could not find the string",
        "check the text to replace; it must match exactly",
        "read the file again before you edit it",
    ),
    _Kind(
        r"(?:invalid|missing|unexpected|bad)[\w ]{0,24} (?:argument|parameter|input|field)|validation ?error"
        r"|InvalidToolInput|required property|function arguments|arguments provided|HTTP (?:400|422)"
        r"|field required|with kwargs",
        "check the arguments against the tool's schema",
        "re-read the tool's description and change the arguments",
        about_the_call=True,
    ),
    _Kind(r"HTTP 404", "check the address or the id", "list or search for what exists"),
)
_SIGNS = [(re.compile(kind.signs, re.I), kind) for kind in _KINDS]
# A name in a message says nothing of the fault: `rate_limit.py` can be a missing file. Quoted JSON is no name.
_NAME = re.compile(r"""(?<!\w)'[^'\s]*'|`[^`\s]*`|(?<!\S)[^\s/"]*/\S*|\b[\w-]+\.[a-z]{1,4}\b""")
# With no known kind, a first failure's own message says more than any hint could.
_UNKNOWN = _Kind("", "", "look around for the cause before you try again")
_LAST_FOR_PERMANENT = "stop retrying and take another route, or tell the user"
_LAST_FOR_PASSING = "this is not passing; stop retrying for now, take another route or tell the user"
_LAST_AFTER_EDITS = "your changes have not altered this error; re-read it and look for another cause"


@lru_cache(maxsize=256)
def _kind_of(failure: Failure) -> _Kind:
    """The class outweighs the message."""
    for text in (failure.label, _NAME.sub("", failure.message)):
        for signs, kind in _SIGNS:
            if signs.search(text) and not (kind.about_the_call and failure.frame):
                return kind
    return _UNKNOWN


def same_trouble(one: Failure, other: Failure) -> bool:
    """Whether two calls failed for one reason. Two searches that found nothing, and said nothing, did not."""
    kind = _kind_of(one)
    return kind is _kind_of(other) and (kind is not _UNKNOWN or (bool(one.message) and one == other))


def hint_for(tool: str, failure: Failure, count: int, configured: Sequence[HintOptions], edited: bool = False) -> str:
    text = f"{failure.label} {failure.message}"
    own = (
        _Kind("", hint.hint, hint.hint, hint.passing)
        for hint in configured
        if hint.tool in (None, tool) and hint.match.search(text)
    )
    kind = next(own, None) or _kind_of(failure)
    if count >= 3 and edited and not kind.passing:
        return _LAST_AFTER_EDITS
    if count >= 3:
        return _LAST_FOR_PASSING if kind.passing else _LAST_FOR_PERMANENT
    return kind.first if count == 1 else kind.second
