"""The signs of how a call ended, one module for each kind. Most give a `Verdict`, or None where they cannot tell."""

import re
from typing import NamedTuple

from injectors.events import Outcome

EDGE = 600
"""Characters read at each end of a result. It also bounds what any pattern can cost."""

NO_OUTPUT = re.compile(r"(?:\(.{0,30}no (?:output|content)\))?")
"""Nothing, or what a client puts in its place."""

_COLOUR = re.compile(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")


class Verdict(NamedTuple):
    outcome: Outcome
    label: str = ""
    detail: str = ""
    """The part of the result that explains a failure, or the user's own words after a rejection."""
    output: str = ""
    exit_code: int | None = None
    job: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome == "failed" or (self.outcome == "unknown" and bool(self.label or self.detail))


def exited(code: int, output: str, detail: str = "") -> Verdict:
    """The verdict that an exit code gives by itself."""
    if code == 0:
        return Verdict("ok", output=output, exit_code=0)
    return Verdict("failed", f"exit {code}", detail or output, output, code)


def uncoloured(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text
