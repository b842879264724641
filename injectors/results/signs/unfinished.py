"""A call that did not run to its end: declined, cancelled, interrupted, timed out, or running on as a job."""

import re
from typing import Literal

from msgspec.structs import replace

from injectors.calls import Call
from injectors.clients import Phrases
from injectors.results.signs import EDGE, Verdict
from injectors.text import languages

_REFUSAL_CHARS = 200
_LEAD = re.compile(r"(?:\s|<(?:tool_use_error|error|system)>|error:|\[){0,6}", re.I)
_CALL = r"(?:the |this |your )?(?:(?:tool|function|command|call|use|execution|action|operation|edit) ){1,3}"
_WHO = r"(?:the |an? |your )?(?:\w+ )?(?:user|operator|human|policy|hook|guardrail)\b"
_DECLINED = re.compile(
    r"(?:blocked: )?(?:the )?user (?:has )?(?:(?:denied|rejected|declined|refused|cancell?ed|did not (?:approve|allow))"
    r"(?:[.:!]|\Z| (?:the |this |your )?(?:permission|tool|call|command|operation|action|edit|change|execution|request"
    r"|approval|to (?:run|execute|allow|approve)))|(?:doesn't|does not) want to (?:proceed|take this action))"
    rf"|(?:{_CALL}|\w+ command |patch |permission )?(?:was |has been )?"
    rf"(?:denied|rejected|declined|blocked|cancell?ed|aborted|not approved) by {_WHO}(?! (?:on|at) \w* ?\d| team\b)"
    r"|(?:the )?tool (?:call|execution|use) was (?:denied|rejected|not approved)"
    r"|用户(?:已)?(?:拒绝|取消)了?(?:[。\uff1a:]|\Z|此|该|本次|执行|操作|工具|授权)|ユーザー(?:が|により"
    r"|によって).{0,20}拒否"
)
_CANCELLED = re.compile(
    r"sibling tool call errored|cancell?ed: parallel tool call"
    rf"|(?:{_CALL})?(?:was )?(?:skipped|cancell?ed|not executed)"
    r":? (?:because|due to|after) (?:an? |the )?(?:previous|earlier|sibling|another) (?:tool|call)"
)
_STARTED = re.compile(
    r"(?:(?:the )?(?:command|process|job|task) (?:is )?(?:now |still )?(?:running|started) in (?:the )?background"
    r"|background (?:process|job|task|shell|command) started|(?:the )?(?:command|process|job) is still running)"
    r"(?:[^\n]{0,30}?\b(?:p?id)\b[:=]? ?([\w-]{1,60}))?",
    re.I,
)
_TIMED_OUT = re.compile(languages.TIMED_OUT)
_NEVER_SENT = re.compile(r"connect ?timeout|while connecting|failed to connect", re.I)
_COMMAND_TIMED_OUT = re.compile(r"command timed out|^timed out$|exceeding timeout|^curl: \(28\)", re.M)
_INTERRUPTED = re.compile(r"\^C|KeyboardInterrupt|SIGINT|signal: interrupt")
_SIGINT_CODES = (130, -2)
_TIMEOUT_LABELS = ("exit 124", "HTTP 504")

JobStatus = Literal["running", "exited", "stopped", "unknown"]

_STATUS = re.compile(r"(?:<status>|^status: ?|\"status\": ?\")(\w+)", re.I | re.M)
_STATUSES: dict[str, JobStatus] = {
    "running": "running", "completed": "exited", "exited": "exited", "failed": "exited", "killed": "stopped",
    "stopped": "stopped", "cancelled": "stopped", "canceled": "stopped", "terminated": "stopped", "succeeded": "exited",
    "done": "exited", "finished": "exited", "complete": "exited", "pending": "running", "queued": "running",
    "in_progress": "running", "processing": "running",
}  # fmt: skip
_GONE = re.compile(r"not found|unknown (?:process|session)|no (?:such|task|shell)|not running", re.I)
_FRAME_CHARS = 400


def by_refusal(text: str, phrases: Phrases, trusts_forms: bool) -> Verdict | None:
    start = lead.end() if (lead := _LEAD.match(text, 0, EDGE)) else 0
    head = text[start : start + _REFUSAL_CHARS].lower() if trusts_forms else ""
    cancelled, declined = phrases.cancelled_openings.match, phrases.declined_openings.match
    if cancelled(text) or (start and cancelled(text, start)) or (head and _CANCELLED.match(head)):
        return Verdict("declined", "cancelled", output=text)
    if declined(text) or (start and declined(text, start)) or (head and _DECLINED.match(head)):
        return Verdict("declined", output=text)
    return None


def by_running(text: str, phrases: Phrases) -> Verdict | None:
    found = phrases.running_openings.match(text) or _STARTED.match(text, 0, EDGE)
    for words, line in phrases.running_lines:
        if not found and words[0] in text and words in text:  # One character is found many times as fast.
            found = line.search(text, text.find(words))
    return Verdict("running", output=text, job=next(filter(None, found.groups()), "")) if found else None


def if_cut_short(failed: Verdict, call: Call) -> Verdict:
    """The verdict as it is, unless the call was not left to finish."""
    if _was_interrupted(failed, call):
        return replace(failed, outcome="returned", label="", detail="")
    if _timed_out(failed, call.script) and not call.is_safe_to_repeat:
        return replace(failed, outcome="unknown")
    return failed


def _was_interrupted(verdict: Verdict, call: Call) -> bool:
    """The process ended because someone pressed Ctrl-C, which is what they wanted. Any two signs will do."""
    if verdict.exit_code is None:
        return False
    signs = call.interrupts, verdict.exit_code in _SIGINT_CODES, bool(_INTERRUPTED.search(verdict.output[-EDGE:]))
    return sum(signs) >= 2


def says_command_timed_out(text: str) -> bool:
    text = text.lower()
    return ("time" in text or "curl" in text) and bool(_COMMAND_TIMED_OUT.search(text))


def _timed_out(verdict: Verdict, script: str) -> bool:
    """Whether the call itself did. A command that ended by itself may print the word for any reason."""
    if verdict.label in _TIMEOUT_LABELS:
        return True
    detail = verdict.detail
    if (verdict.exit_code or 0) > 0 or (script and len(detail) > EDGE):
        return says_command_timed_out(f"{detail[:EDGE]}\n{detail[-EDGE:]}")
    said = detail[:EDGE].partition("\n")[0] + "\n" + detail[-EDGE:].rpartition("\n")[2]
    says_so = says_command_timed_out(detail[-EDGE:]) or bool(_TIMED_OUT.search(said.lower()))
    return says_so and not _NEVER_SENT.search(said)


def job_status(call: Call, text: str, verdict: Verdict) -> JobStatus | None:
    if verdict.outcome == "declined":
        return None
    frame = text[:_FRAME_CHARS]
    if verdict.outcome == "running":
        return "running"
    if call.stops_a_job and not verdict.failed:
        return "stopped"
    if call.killed_process:  # The exit code is that of `kill`.
        return "unknown" if _GONE.search(frame) else None
    if verdict.exit_code is not None:
        return "exited"
    if status := _STATUS.search(frame):
        return _STATUSES.get(status[1].lower())
    return "unknown" if verdict.failed and _GONE.search(frame) else None
