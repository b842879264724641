"""A failure that was an interruption or a time-out."""

import re

from injectors.call_kinds import interrupts, may_have_changed_something
from injectors.events import ToolCalled
from injectors.shell import script_of
from injectors.signs import EDGE, Verdict, languages

_TIMED_OUT = re.compile(languages.TIMED_OUT, re.I)
_NEVER_SENT = re.compile(r"connect ?timeout|while connecting|failed to connect", re.I)
COMMAND_TIMED_OUT = re.compile(r"command timed out|^timed out$|exceeding timeout|^curl: \(28\)", re.I | re.M)
_INTERRUPTED = re.compile(r"\^C|KeyboardInterrupt|SIGINT|signal: interrupt")
_SIGINT_CODES = (130, -2)
_TIMEOUT_LABELS = ("exit 124", "HTTP 504")


def if_cut_short(failed: Verdict, call: ToolCalled) -> Verdict:
    """The verdict as it is, unless the call was not left to finish."""
    if _was_interrupted(failed, call):
        return failed._replace(outcome="returned", label="", detail="")
    if _timed_out(failed, script_of(call)) and may_have_changed_something(call):
        return failed._replace(outcome="unknown")
    return failed


def _was_interrupted(verdict: Verdict, call: ToolCalled) -> bool:
    """The process ended because someone pressed Ctrl-C, which is what they wanted."""
    says_so = bool(_INTERRUPTED.search(verdict.output[-EDGE:]))
    if interrupts(call):
        return verdict.exit_code in _SIGINT_CODES or (verdict.exit_code is not None and says_so)
    return verdict.exit_code in _SIGINT_CODES and says_so


def _timed_out(verdict: Verdict, script: str) -> bool:
    """Whether the call itself did. A command that ended by itself may print the word for any reason."""
    if verdict.label in _TIMEOUT_LABELS:
        return True
    detail = verdict.detail
    if (verdict.exit_code or 0) > 0 or (script and len(detail) > EDGE):
        return bool(COMMAND_TIMED_OUT.search(f"{detail[:EDGE]}\n{detail[-EDGE:]}"))
    said = detail[:EDGE].partition("\n")[0] + "\n" + detail[-EDGE:].rpartition("\n")[2]
    return bool(COMMAND_TIMED_OUT.search(detail[-EDGE:]) or _TIMED_OUT.search(said)) and not _NEVER_SENT.search(said)
