"""The signs of a failed result, one module for each kind. Each gives a `Verdict`, or None where it cannot tell."""

from typing import NamedTuple

from injectors.events import Outcome

EDGE = 600
"""Characters read at each end of a result. It also bounds what any pattern can cost."""


class Verdict(NamedTuple):
    outcome: Outcome
    label: str = ""
    detail: str = ""
    """The part of the result that explains a failure."""
    output: str = ""
    exit_code: int | None = None
    job: str = ""

    @property
    def failed(self) -> bool:
        return self.outcome == "failed" or (self.outcome == "unknown" and bool(self.label or self.detail))


RETURNED = Verdict("returned")
