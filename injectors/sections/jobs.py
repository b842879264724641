"""`jobs`: what runs in the background, for how long, and how it ended."""

import re
from typing import Any

from msgspec import Struct

from injectors.base import GLANCE_STEPS, IN_SIGHT_STEPS, Injector, Line, View
from injectors.events import Event, HistoryCompacted, UserSaid
from injectors.results import JobStatus, Result
from injectors.sections.timing import brings_up, in_opening, may_bring_up
from injectors.text import duration, iso_time, safe_name

FORGOTTEN_AFTER = 20
"""Steps without news after which a job is no longer taken to run."""

_MAX_JOBS = 8
_JOBS_SHOWN = 2
_ENDED_SHOWN_FOR = 3  # Steps.
_LEFT_SHOWN_FOR = 5  # Steps without a poll, for a check or a command that only outlasted its call: both end unseen.
_COMMAND_CHARS = 40
_SUBJECT = "server restart background"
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
    recalled_at: int = 0

    def status_at(self, step: int) -> JobStatus:
        return "unknown" if self.status == "running" and step - self.heard_at > FORGOTTEN_AFTER else self.status


class JobList(Struct, omit_defaults=True):
    jobs: list[Job] = []
    """Oldest first."""


class Jobs(Injector[JobList]):
    name = "jobs"
    stored_as = "built-in jobs"
    slice_type = JobList
    observed_events = (Result, UserSaid, HistoryCompacted)

    def observe(self, mine: JobList, event: Event, view: View) -> JobList:
        if isinstance(event, HistoryCompacted):
            for job in mine.jobs:
                if job.status == "running" and any(call.job == job.id for call in event.unanswered):
                    job.status = "unknown"
        elif isinstance(event, Result) and (mine.jobs or event.is_running):
            if started := event.job_started:
                job = Job(started, event.call.main_command, view.step - 1, view.step, view.seen_at)
                job.is_check = bool(event.checks)
                job.is_meant_to_last = event.call.is_meant_to_last
                _add(mine, job)
            elif asked := event.call.job:
                _note_poll(mine, asked, event, view)
        if mine.jobs and may_bring_up(event):
            for job in mine.jobs:
                is_live = job.status_at(view.step) == "running"
                if brings_up(event, f"{_SUBJECT} {job.command}" if is_live else _SUBJECT, at_wrap_up=is_live):
                    job.recalled_at = view.step
        return mine

    def render(self, mine: JobList, view: View) -> list[Line]:
        jobs = [job for job in reversed(mine.jobs) if _bears(job, view.step, self.options.whole_bar)]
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
                    "status": job.status_at(view.step),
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
        mine.jobs.remove(min(mine.jobs, key=lambda other: other.status_at(job.heard_at) == "running"))


def _note_poll(mine: JobList, asked: str, result: Result, view: View) -> None:
    job = next((job for job in mine.jobs if job.id == asked), None)
    if not job:
        if result.is_running and result.job == asked:
            _add(mine, Job(asked, "", view.step - 1, view.step))
    elif job.status in ("running", "unknown") and (status := result.job_status):
        job.status, job.heard_at = status, view.step
        job.exit_code = result.exit_code if status == "exited" else None


def _bears(job: Job, step: int, whole_bar: bool) -> bool:
    unheard, tells_all = step - job.heard_at, whole_bar or step <= GLANCE_STEPS
    if job.status != "running":  # How a check ended is for `checks` to say.
        return tells_all and bool(job.exit_code) and not job.is_check and unheard < _ENDED_SHOWN_FOR
    if unheard > _LEFT_SHOWN_FOR and (job.is_check or not job.is_meant_to_last):
        return False
    stands = unheard <= FORGOTTEN_AFTER and (tells_all or in_opening(job.step))
    # For a command that only outlasted its call, the model has usually found another way.
    is_recalled = job.recalled_at == step and (job.is_check or job.is_meant_to_last)
    return (stands or is_recalled) and (tells_all or unheard >= IN_SIGHT_STEPS)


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
