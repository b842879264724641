"""How well failures and loops are found in recorded runs, and how long the blocks are.

Every run goes through the whole proxy, in replace mode with the default settings.
"""

import argparse
import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from benchmarks.run_figures import measure_runs
from benchmarks.scores import Verdicts
from injectors.options import ToolOptions
from injectors.results import judge
from proxy.config.tenant import TenantSettings
from proxy.dialects import CHAT
from proxy.dialects.parts import fingerprint
from proxy.replay.recordings import read_recordings
from proxy.replay.rig import Rig
from proxy.replay.steps import Recording, RecordingError
from proxy.wire.slices import Json, as_object

# The runs that the recordings' own notes single out: the alert that each deserves, and the calls in one lap.
NAMED_LOOPS = {
    "tau2-telecom-ft-35": ("repeat", 1),
    "tau2-telecom-ft-36": ("repeat", 1),
    "tau2-telecom-ft-37": ("repeat", 1),
    "taubench-airline-9-t2": ("cycle", 2),
}


@dataclass(slots=True)
class Figures:
    verdicts: Verdicts = field(default_factory=Verdicts)
    laps: dict[str, int | None] = field(default_factory=dict)
    """The lap in which each named loop was first flagged."""
    runs: int = 0
    solved: int = 0
    solved_but_flagged: list[str] = field(default_factory=list)
    block_sizes: list[int] = field(default_factory=list)

    @property
    def flagged_share(self) -> float:
        return len(self.solved_but_flagged) / max(1, self.solved)


async def measure(folder: Path) -> Figures:
    figures = Figures()
    for file in sorted((folder / "trajectories").glob("*.jsonl*")):
        for recording in read_recordings(file):
            _add_verdicts(recording.source, figures.verdicts)
            await _replay(recording, figures)
    return figures


def _add_verdicts(run: Json, verdicts: Verdicts) -> None:
    if (failed := as_object(run.get("meta")).get("failed_message_indexes")) is None:
        return
    for index, message in enumerate(run["messages"]):
        for part in (part for part in CHAT.parse_item(message).parts if part.kind == "result"):
            verdicts.add(labelled=index in failed, found=judge(part.text, part.is_error, ToolOptions()).failed)


async def _replay(recording: Recording, figures: Figures) -> None:
    rig = Rig(TenantSettings(), "replace")
    calls: list[str] = []
    flagged: dict[str, list[int]] = {}
    for step in recording.steps:
        if step.body["messages"][-1]["role"] == "user":  # The user's word ends a loop: laps count from there.
            calls.append(f"user {len(calls)}")
        response = await rig.send(step)
        if response.has_block:
            state = await rig.report(response)
            figures.block_sizes.append(len(rig.block()))
            for alert in state["alerts"]:
                flagged.setdefault(alert["kind"], []).append(len(calls))
        calls += (fingerprint([call.name, call.arguments]) for call in step.say.calls)
    await rig.close()
    figures.runs += 1
    if recording.source.get("reward") == 1:
        figures.solved += 1
        if flagged.keys() & {"repeat", "cycle"}:
            figures.solved_but_flagged.append(recording.name)
    if recording.name in NAMED_LOOPS:
        kind, length = NAMED_LOOPS[recording.name]
        start, end = longest_loop(calls, length)
        laps = (-((start - answered) // length) for answered in flagged.get(kind, ()) if start < answered <= end)
        figures.laps[recording.name] = next(laps, None)


def longest_loop(calls: list[str], length: int) -> tuple[int, int]:
    """The longest stretch that repeats itself every `length` calls. Found from the calls alone, not by the detector."""
    best, start = (0, 0), 0
    for index in range(length, len(calls)):
        if calls[index] != calls[index - length]:
            start = index - length + 1
        elif index + 1 - start > best[1] - best[0]:
            best = (start, index + 1)
    return best


def report(figures: Figures) -> list[str]:
    sizes, flagged = figures.block_sizes, figures.solved_but_flagged
    return [
        f"failures: {figures.verdicts}",
        *(f"{name}: {f'flagged in lap {lap}' if lap else 'not flagged'}" for name, lap in figures.laps.items()),
        f"solved runs with repeat or cycle: {len(flagged)} of {figures.solved} ({figures.flagged_share:.1%})",
        *(f"  {name}" for name in flagged),
        f"blocks: median {median(sizes):.0f} characters, largest {max(sizes)}, of {len(sizes)} in {figures.runs} runs",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.detection", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds trajectories/ or runs/, or itself the runs' *.jsonl.gz")
    folder = parser.parse_args().folder
    try:
        figures = asyncio.run(measure(folder))
    except RecordingError as error:
        parser.error(str(error))
    real = asyncio.run(measure_runs(folder))
    if not figures.block_sizes and not real.block_sizes:
        parser.error(f"{folder} holds no run that uses tools in trajectories/ or runs/")
    if figures.block_sizes:
        print("trajectories/", *report(figures), sep="\n  ")
    if real.block_sizes:
        print("runs", *real.report(), sep="\n  ")


if __name__ == "__main__":
    main()
