"""The signs of how a call ended, one module for each kind. Most give a `Verdict`, or None where they cannot tell."""

from typing import Literal

from msgspec import Struct

Outcome = Literal[
    "ok",  # There is positive evidence of success.
    "returned",  # There is no evidence either way.
    "empty",  # A search without hits, or exit 1 from grep, diff and their like.
    "running",  # A live process or job, or a poll of one.
    "declined",  # The user or a policy said no, or a sibling's failure cancelled it.
    "failed",
    "unknown",  # It may have changed something, and it timed out or its result never came.
]

EDGE = 600
"""Characters read at each end of a result. It also bounds what any pattern can cost."""


class Verdict(Struct, frozen=True, gc=False):
    outcome: Outcome
    label: str = ""
    detail: str = ""
    """The part of the result that explains a failure."""
    output: str = ""
    exit_code: int | None = None
    job: str = ""
    is_vouched_for: bool = False
    """The tool's own options call it a success."""

    @property
    def failed(self) -> bool:
        return self.outcome == "failed" or (self.outcome == "unknown" and bool(self.label or self.detail))


def exited(code: int, output: str, detail: str = "") -> Verdict:
    """The verdict that an exit code gives by itself."""
    if code == 0:
        return Verdict("ok", output=output, exit_code=0)
    return Verdict("failed", f"exit {code}", detail or output, output, code)
