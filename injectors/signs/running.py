"""A result that says that its process lives on."""

import re

from injectors.clients import Phrases
from injectors.signs import EDGE, Verdict

_STARTED = re.compile(
    r"(?:(?:the )?(?:command|process|job|task) (?:is )?(?:now |still )?(?:running|started) in (?:the )?background"
    r"|background (?:process|job|task|shell|command) started|(?:the )?(?:command|process|job) is still running)"
    r"(?:[^\n]{0,30}?\b(?:p?id)\b[:=]? ?([\w-]{1,60}))?",
    re.I,
)


def by_running(text: str, phrases: Phrases) -> Verdict | None:
    if not (found := phrases.running_openings.match(text) or _STARTED.match(text, 0, EDGE)):
        return None
    return Verdict("running", output=text, job=next((group for group in found.groups() if group), ""))
