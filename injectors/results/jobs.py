"""What the answer to a call that polls a background job, or stops one, says of that job."""

import re
from typing import Literal

from injectors.calls import Call
from injectors.results.signs import Verdict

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
