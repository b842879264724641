"""`python -m benchmarks.pruning RECORDINGS`: what pruning does to the simulated bill of the longest recorded runs."""

import asyncio
import sys
from pathlib import Path

from proxy.config.tenant import Pruning, TenantSettings
from proxy.replay.recordings import Recording, read_recordings
from proxy.replay.running import Rig, Tally
from proxy.wire.slices import write

LONGEST = 10
PRICES = (0.1, 1.25)


async def measure(folder: Path) -> dict[str, Tally]:
    runs = [run for file in sorted((folder / "trajectories").glob("*.jsonl.gz")) for run in read_recordings(file)]
    longest = sorted(runs, key=lambda run: len(write(run.source["messages"])))[-LONGEST:]
    ways = {
        "direct": TenantSettings(mode="observe"),
        "agentbar": TenantSettings(),
        "pruning past 30,000": TenantSettings(prune=Pruning(after_tokens=30_000)),
        "pruning past 15,000": TenantSettings(prune=Pruning(after_tokens=15_000)),
    }
    return {name: await _tally(longest, settings) for name, settings in ways.items()}


async def _tally(runs: list[Recording], settings: TenantSettings) -> Tally:
    tally = Tally()
    for run in runs:
        rig = Rig(settings, "prefix", settings.mode)
        for step in run.steps:
            await rig.send(step)
            tally.add(rig.provider.seen[-1].tokens)
        await rig.close()
    return tally


if __name__ == "__main__":
    tallies = asyncio.run(measure(Path(sys.argv[1])))
    print("| Simulated | Requests | Input tokens | Hit rate | Relative bill |\n|---|--:|--:|--:|--:|")
    for way, each in tallies.items():
        bill = each.bill(*PRICES) / tallies["direct"].bill(*PRICES)
        print(f"| {way} | {each.requests:,} | {each.input:,} | {each.read / each.input:.1%} | {bill:.2f} |")
