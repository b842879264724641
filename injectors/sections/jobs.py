"""`jobs`: what runs in the background, for how long, and how it ended."""

import re
from typing import Any

from msgspec import Struct

from injectors.base import GLANCE_STEPS, IN_SIGHT_STEPS, Injector, Line, View
from injectors.events import Event, HistoryCompacted, ModelReplied
from injectors.results import JobStatus, Result
from injectors.text import duration, iso_time, safe_name

FORGOTTEN_AFTER = 20
"""Steps without news after which a job is no longer taken to run."""

_MAX_JOBS = 8
_JOBS_SHOWN = 2
_ENDED_SHOWN_FOR = 3  # Steps.
_LEFT_SHOWN_FOR = 5  # Steps without a poll, for a check or a command that only outlasted its call: both end unseen.
_COMMAND_CHARS = 40
_FOLDERS = re.compile(r"(?<!\S)/?(?:[\w.@-]+/){3,}")


class Job(Struct, omit_defaults=True):
    id: str
    command: str
    """Empty where we did not see it start."""
    step: int
    heard_at: int
    """The step of the last result that told of it."""
    started_at: float | None = None
    status: JobStatus = "running"
    exit_code: int | None = None
    is_check: bool = False
    is_meant_to_last: bool = False
    """It was sent to the background on purpose, or is a server."""


class JobList(Struct, omit_defaults=True):
    jobs: list[Job] = []
    """Oldest first."""


class Jobs(Injector[JobList]):
    name = "jobs"
    stored_as = "built-in jobs"
    slice_type = JobList
    observed_events = (ModelReplied, Result, HistoryCompacted)

    def observe(self, mine: JobList, event: Event, view: View) -> JobList:
        if not isinstance(event, Result):
            missed = [call.job for call in event.unanswered] if isinstance(event, HistoryCompacted) else []
            for job in mine.jobs:
                if job.status == "running" and (job.id in missed or view.step - job.heard_at > FORGOTTEN_AFTER):
                    job.status = "unknown"
        elif mine.jobs or event.is_running:
            if started := event.job_started:
                job = Job(started, event.call.main_command, view.step - 1, view.step, view.seen_at)
                job.is_check = bool(event.checks)
                job.is_meant_to_last = event.call.is_meant_to_last
                _add(mine, job)
            elif asked := event.call.job:
                _note_poll(mine, asked, event, view)
        return mine

    def render(self, mine: JobList, view: View) -> list[Line]:
        is_whole = self.options.whole_bar or view.step <= GLANCE_STEPS
        jobs = [job for job in reversed(mine.jobs) if _bears(job, view.step - job.heard_at, is_whole)]
        if not jobs:
            return []
        parts = [_described(job, view) for job in jobs[:_JOBS_SHOWN]]
        if more := len(jobs[_JOBS_SHOWN:]):
            parts.append(f"{more} more")
        gist = " ".join(job.id for job in jobs if job.status == "running")
        return [Line("jobs: " + "; ".join(parts), gist=gist, quotes=True)]

    def report(self, mine: JobList, view: View) -> dict[str, Any]:
        return {
            "jobs": [
                {
                    "id": job.id,
                    "command": view.excerpt(job.command, 200) or None,
                    "status": job.status,
                    "exit_code": job.exit_code,
                    "step": job.step,
                    "started_at": iso_time(job.started_at),
                }
                for job in reversed(mine.jobs)
            ]
        }


def _add(mine: JobList, job: Job) -> None:
    mine.jobs = [*(other for other in mine.jobs if other.id != job.id), job]
    if len(mine.jobs) > _MAX_JOBS:
        mine.jobs.remove(next((other for other in mine.jobs if other.status != "running"), mine.jobs[0]))


def _note_poll(mine: JobList, asked: str, result: Result, view: View) -> None:
    job = next((job for job in mine.jobs if job.id == asked), None)
    if not job:
        if result.is_running and result.job == asked:
            _add(mine, Job(asked, "", view.step - 1, view.step))
    elif job.status in ("running", "unknown") and (status := result.job_status):
        job.status, job.heard_at = status, view.step
        job.exit_code = result.exit_code if status == "exited" else None


def _bears(job: Job, unheard: int, is_whole: bool) -> bool:
    if job.status != "running":  # How a check ended is for `checks` to say.
        return is_whole and bool(job.exit_code) and not job.is_check and unheard < _ENDED_SHOWN_FOR
    if not is_whole and unheard < IN_SIGHT_STEPS:
        return False
    if job.is_check:
        return unheard <= _LEFT_SHOWN_FOR
    # A command that only outlasted its call is recalled once: the model has usually found another way.
    return job.is_meant_to_last or unheard <= (_LEFT_SHOWN_FOR if is_whole else IN_SIGHT_STEPS)


def _described(job: Job, view: View) -> str:
    label = f"id {view.excerpt(safe_name(job.id), 40)}"
    command = _FOLDERS.sub("…/", view.excerpt(job.command, 200))
    label = f"{view.quote(command, _COMMAND_CHARS)} ({label})" if job.command else label
    if job.status == "exited":
        return f"{label} exited {job.exit_code}"
    age = duration(view.now - job.started_at) if job.started_at and view.now - job.started_at >= 1 else ""
    if job.heard_at == view.step:
        return f"{label} running{f' for {age}' if age else ''}"
    return f"{label} started{f' {age} ago' if age else ''}, not seen to end"
