"""The signs of a failed result, one module for each kind. Each gives a `Verdict`, or None where it cannot tell."""

from typing import NamedTuple

EDGE = 600
"""Characters read at each end of a result. It also bounds what any pattern can cost."""


class Verdict(NamedTuple):
    failed: bool
    label: str = ""
    detail: str = ""
    """The part of the result that explains the failure."""


SUCCESS = Verdict(False)
