"""What the proxy makes of real runs of coding agents, beside the labels of `benchmarks.labels`."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks import labels
from benchmarks.real_runs import Moment, read_runs, replay
from benchmarks.scores import Verdicts
from proxy.wire.slices import Json

_LOOP_ALERTS = {"repeat", "cycle"}


@dataclass(slots=True)
class RunFigures:
    verdicts: Verdicts = field(default_factory=Verdicts)
    red_runs: Counter[bool] = field(default_factory=Counter)
    """By whether `checks` had it."""
    edits: Counter[bool] = field(default_factory=Counter)
    """By whether `files` had it."""
    runs: int = 0
    requests: int = 0
    alerted: list[str] = field(default_factory=list)
    block_sizes: list[int] = field(default_factory=list)

    def report(self) -> list[str]:
        return [
            f"failures: {self.verdicts}",
            f"red test runs in checks: {_share(self.red_runs)}",
            f"edits in files: {_share(self.edits)}",
            f"runs with repeat or cycle: {len(self.alerted)} of {self.runs}",
            *(f"  {name}" for name in self.alerted),
            f"blocks: median {median(self.block_sizes):.0f} characters, largest {max(self.block_sizes)}, "
            f"of {len(self.block_sizes)}",
            f"characters a request: mean {sum(self.block_sizes) / self.requests:.0f}, of {self.requests}",
        ]


async def measure_runs(folder: Path) -> RunFigures:
    figures = RunFigures()
    for run in read_runs(folder):
        moments = [moment async for moment in replay(run)]
        figures.runs += 1
        figures.requests += len(moments)
        figures.block_sizes += (len(moment.block) for moment in moments if moment.block)
        if any(alert["kind"] in _LOOP_ALERTS for moment in moments for alert in moment.state["alerts"]):
            figures.alerted.append(run[0]["id"])
        for log in run:
            _score(log, [moment for moment in moments if moment.log is log], figures)
    return figures


def _score(log: Json, moments: list[Moment], figures: RunFigures) -> None:
    def state_with(message: int) -> Json | None:
        return next((moment.state for moment in moments if moment.end > message), None)

    failed = labels.failures(log)
    for answer in (answer for moment in moments for answer in moment.answers if answer.call.id in failed):
        figures.verdicts.add(labelled=failed[answer.call.id], found=answer.failure is not None)
    figures.red_runs.update(
        labels.shows_red(state, red) for red in labels.red_runs(log) if (state := state_with(red.message))
    )
    figures.edits.update(
        labels.shows_edit(state, edit) for edit in labels.edits(log) if (state := state_with(edit.message))
    )


def _share(found: Counter[bool]) -> str:
    return f"{found[True]} of {found.total()} ({found[True] / max(1, found.total()):.1%})"
