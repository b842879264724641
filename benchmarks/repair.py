"""`python -m benchmarks.repair RECORDINGS`: the simulated bill of an app that has a clock and shuffles its tools."""

import asyncio
import random
import sys
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from benchmarks.pruning import steps_of, usd_of
from benchmarks.real_runs import read_runs
from proxy.config.tenant import TenantSettings
from proxy.dialects.parts import as_parts
from proxy.dialects.usage import Usage
from proxy.replay.comparison import Bill
from proxy.replay.recordings import read_recordings
from proxy.replay.rig import Rig
from proxy.replay.steps import Recording
from proxy.replay.terms import Prices
from proxy.wire.slices import Json, write

PRICES = Prices(read=0.1, write=1.25, write_long=1.25, usd=None)
WELL_MADE, CARELESS, REPAIRED = "Well made, direct", "Careless, direct", "Careless, repaired"
CLAUDE = "claude-opus-5-6"
ALL = "All, summed"
_SETTINGS = TenantSettings(repair=("clock", "tool_order"))


def shuffled(tools: list[Json], chance: random.Random) -> list[Json]:
    """As from a set of tools, in a language whose maps have no order."""

    def respelled(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: respelled(value[key]) for key in chance.sample(list(value), len(value))}
        return [respelled(each) for each in value] if isinstance(value, list) else value

    return [respelled(tool) for tool in chance.sample(tools, len(tools))]


def careless(body: Json, now: float, chance: random.Random) -> Json:
    """A Messages or Chat request, as an app would send it that begins its system prompt with the time."""
    clock = f"Current time: {datetime.fromtimestamp(now, UTC):%Y-%m-%dT%H:%M:%SZ}"
    if "system" in body:
        body = body | {"system": [{"type": "text", "text": clock}, *as_parts(body["system"])]}
    else:
        system, *rest = body["messages"]
        body = body | {"messages": [system | {"content": f"{clock}\n{system['content']}"}, *rest]}
    return body | {"tools": shuffled(body["tools"], chance)} if body.get("tools") else body


async def measure(folder: Path, mode: str = "auto") -> dict[str, dict[str, Bill]]:
    """By file and way."""
    tallies: dict[str, dict[str, Bill]] = defaultdict(lambda: defaultdict(Bill))
    for file in sorted((folder / "trajectories").glob("*.jsonl.gz")):
        for run in read_recordings(file):
            await _replay(run, mode, tallies[file.name.partition(".")[0]])
    return dict(tallies)


def relative_bills(tallies: dict[str, dict[str, Bill]], way: str) -> dict[str, float]:
    """Against the well-made app, for each file and for all."""
    bills = {name: (ways[way].charged, ways[WELL_MADE].charged) for name, ways in tallies.items()}
    bills[ALL] = sum(bill for bill, _ in bills.values()), sum(base for _, base in bills.values())
    return {name: bill / base for name, (bill, base) in bills.items()}


async def _replay(run: Recording, mode: str, into: dict[str, Bill]) -> None:
    rigs = {way: Rig(_SETTINGS, mode) for way in (WELL_MADE, CARELESS, REPAIRED)}
    chance = random.Random(run.name)
    for step in run.steps:
        body = careless(step.body, rigs[REPAIRED].now, chance)
        rigs[WELL_MADE].send_directly(step, step.body)
        rigs[CARELESS].send_directly(step, body)
        response = await rigs[REPAIRED].send(step._replace(headers={}), write(body))
        into[REPAIRED].blocks += response.has_block
        for way, rig in rigs.items():
            for tokens in filter(None, (seen.tokens for seen in rig.provider.seen)):
                into[way].charge((Usage(*tokens), PRICES))
    for rig in rigs.values():
        await rig.close()


async def on_claude_code(folder: Path) -> dict[str, float]:
    """By way, the bill of the held-out Claude Code runs on its default model, against the well-made app's."""
    bills = dict.fromkeys((WELL_MADE, CARELESS, REPAIRED), 0.0)
    for run in read_runs(folder / "runs-2"):
        steps, chance = steps_of(run, CLAUDE), random.Random(run[0]["id"])
        spoiled = [step._replace(fields=careless(step.fields, step.at or 0, chance)) for step in steps]
        for way in bills:
            bills[way] += await usd_of(steps if way == WELL_MADE else spoiled, _SETTINGS, is_direct=way != REPAIRED)
    return {way: usd / bills[WELL_MADE] for way, usd in bills.items()}


def main() -> None:
    if len(sys.argv) not in (2, 3) or not (measured := asyncio.run(measure(Path(sys.argv[1]), *sys.argv[2:]))):
        raise SystemExit("usage: python -m benchmarks.repair RECORDINGS [MODE], where RECORDINGS has the runs")
    before, after = relative_bills(measured, CARELESS), relative_bills(measured, REPAIRED)
    print(f"| Simulated bill | {WELL_MADE} | {CARELESS} | {REPAIRED} |\n|---|--:|--:|--:|")
    for name in after:
        print(f"| {name} | 1.000 | {before[name]:.3f} | {after[name]:.3f} |")
    if len(sys.argv) == 2:
        real = asyncio.run(on_claude_code(Path(sys.argv[1])))
        print(f"| runs-2 as {CLAUDE} | 1.000 | {real[CARELESS]:.3f} | {real[REPAIRED]:.3f} |")


if __name__ == "__main__":
    main()
