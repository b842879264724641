"""Reads a call that asks after a background job, or stops one."""

import re
from typing import Literal

from injectors.clients import Phrases
from injectors.events import ToolAnswered, ToolCalled
from injectors.shell import script_of

News = Literal["running", "exited", "stopped", "unknown"]

FORGOTTEN_AFTER = 20
"""Steps without news after which a job is no longer taken to run."""

_ID_KEYS = (
    "session_id", "sessionId", "task_id", "bash_id", "shell_id", "shellId", "job_id", "process_id", "cell_id", "pid"
)  # fmt: skip
_JOB_TOOL = re.compile(r"bash|shell|terminal|process|job|command", re.I)
_STOPS = re.compile(r"kill|stop|terminate|cancel", re.I)
_KILL = re.compile(r"kill (?:-(?:9|15|2|KILL|TERM|INT) )?(\d{1,10})")
_STATUS = re.compile(r"(?:<status>|^status: ?|\"status\": ?\")(\w+)", re.I | re.M)
_STATUSES: dict[str, News] = {
    "running": "running", "completed": "exited", "exited": "exited", "failed": "exited", "killed": "stopped",
    "stopped": "stopped", "cancelled": "stopped", "canceled": "stopped", "terminated": "stopped", "succeeded": "exited",
    "done": "exited", "finished": "exited", "complete": "exited",
}  # fmt: skip
_GONE = re.compile(r"not found|unknown (?:process|session)|no (?:such|task|shell)|not running", re.I)
_FRAME_CHARS = 400


def job_asked_after(call: ToolCalled) -> str:
    """The id that the call names, unless the call runs a command of its own other than `kill`."""
    if killed := _KILL.fullmatch(script_of(call)):
        return killed[1]
    if isinstance(call.arguments, dict):
        for key in (*_ID_KEYS, "id") if "id" in call.arguments and _JOB_TOOL.search(call.name) else _ID_KEYS:
            if isinstance(value := call.arguments.get(key), str | int):
                return "" if call.arguments.get("command") or call.arguments.get("cmd") else str(value)[:64]
    return ""


def job_started(event: ToolAnswered) -> str:
    """The id of the job that the call's own command became."""
    return event.job[:64] if event.outcome == "running" and script_of(event.call) else ""


def news_of(event: ToolAnswered) -> News | None:
    """What the answer to a poll or a stop tells of its job, if anything."""
    if event.outcome == "declined":
        return None
    frame = event.text[:_FRAME_CHARS]
    if event.outcome == "running":
        return "running"
    if _stops(event.call) and not event.failure:
        return "stopped"
    if _KILL.fullmatch(script_of(event.call)):  # The exit code is not the job's.
        return "unknown" if _GONE.search(frame) else None
    if event.exit_code is not None:
        return "exited"
    if status := _STATUS.search(frame):
        return _STATUSES.get(status[1].lower())
    return "unknown" if event.failure and _GONE.search(frame) else None


def _stops(call: ToolCalled) -> bool:
    action = call.arguments.get("action") if isinstance(call.arguments, dict) else ""
    return bool(_STOPS.search(call.name) or action in ("kill", "stop") or _KILL.fullmatch(script_of(call)))


def exit_code_of(event: ToolAnswered, phrases: Phrases) -> int | None:
    """As stated, or 0 from a shell that would have flagged any other."""
    if event.exit_code is not None or event.failure:
        return event.exit_code
    return 0 if event.is_error is False and event.call.name in phrases.flagging_shells else None
