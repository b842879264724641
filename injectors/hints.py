"""What to do about a failure. Advice climbs with the count: check the input, look around, take another route."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from injectors.events import Failure
from injectors.options import HintOptions


class _Kind(NamedTuple):
    signs: str
    first: str
    second: str
    passing: bool = False


_KINDS = (
    _Kind(
        r"rate.?limit|too many requests|HTTP 429|quota exceeded",
        "rate limited; wait before you retry",
        "still rate limited; wait longer and do other work meanwhile",
        passing=True,
    ),
    _Kind(
        r"timed? ?out\b|timeout(?:error|expired)|\bETIMEDOUT|HTTP (?:408|504)|^exit 124\b|deadline exceeded",
        "timed out; retry once with less work",
        "timed out again; split the work or raise the timeout",
        passing=True,
    ),
    _Kind(
        r"unauthori[sz]ed|authenticat|HTTP 401|(?:invalid|expired|missing) (?:api.?key|token|credentials)",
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
        r"command not found|^exit 127\b|not recognized as an internal",
        "check the command's name",
        "look up which commands are installed",
    ),
    _Kind(
        r"ModuleNotFound|no module named|cannot find (?:module|package)",
        "check the module's name and that it is installed",
        "list the installed packages and check which interpreter runs",
    ),
    _Kind(
        r"FileNotFound|\bENOENT|no such file|(?:file|directory|path) (?:not found|does not exist)",
        "check the path",
        "list the directory or search for the file",
    ),
    _Kind(
        r"(?:invalid|missing|unexpected|bad)[\w ]{0,24} (?:argument|parameter|input|field)|validation ?error"
        r"|InvalidToolInput|required property|function arguments|arguments provided|HTTP (?:400|422)",
        "check the arguments against the tool's schema",
        "re-read the tool's description and change the arguments",
    ),
)
_SIGNS = [(re.compile(kind.signs, re.I), kind) for kind in _KINDS]
# With no known kind, a first failure's own message says more than any hint could.
_UNKNOWN = _Kind("", "", "look around for the cause before you try again")
_LAST_FOR_PERMANENT = "stop retrying and take another route, or tell the user"
_LAST_FOR_PASSING = "this is not passing; stop retrying for now, take another route or tell the user"


def hint_for(tool: str, failure: Failure, count: int, configured: Sequence[HintOptions]) -> str:
    text = f"{failure.label} {failure.message}"
    own = (
        _Kind("", hint.hint, hint.hint, hint.passing)
        for hint in configured
        if hint.tool in (None, tool) and hint.match.search(text)
    )
    kind = next(own, None) or next((kind for signs, kind in _SIGNS if signs.search(text)), _UNKNOWN)
    if count >= 3:
        return _LAST_FOR_PASSING if kind.passing else _LAST_FOR_PERMANENT
    return kind.first if count == 1 else kind.second
