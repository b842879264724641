"""`python -m benchmarks.pruning RECORDINGS`: what `prune = "auto"` does to the simulated input bill of real runs.

Each run goes through the real proxy as `agentbar replay` would send it, with its own times, as if one model had
answered it all.
"""

import asyncio
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from benchmarks.real_runs import read_runs
from benchmarks.replay import as_claude_log, as_codex_log
from injectors.served import RECALL
from proxy.config.tenant import TenantSettings
from proxy.replay import claude_code, codex
from proxy.replay.comparison import Bill
from proxy.replay.rig import Rig
from proxy.replay.steps import Step
from proxy.replay.terms import Terms
from proxy.replay.ways import rounds_of
from proxy.simulator.prompt import preamble_blocks
from proxy.simulator.provider import Seen
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

MODELS = {
    "claude-opus-5-6": ("Claude Code", "runs-2", "messages"),
    "claude-opus-4-8": ("Claude Code", "runs-2", "messages"),
    "gpt-6.3-astra": ("Codex", "runs", "responses"),
}
"""Each client's default, and a Claude that does not sign its thinking, with the folder and dialect of their runs."""
PREAMBLE_TOKENS = {"messages": 25_000, "responses": 12_000}
WAYS = ("direct", "unpruned", "pruned", "recalling")
RECALLS_ONE_IN = 10
_STEPS_TO_RECALL = 3
_STUB = re.compile(r'\[pruned: .*\{"id":"(\w+)"\} returns them\]')

Bills = dict[str, float]
"""Of one run, in dollars by way."""


class Recaller:
    """Stands for a model that recalls every tenth stub whole, in a round of its own, three steps after it appears."""

    def __init__(self) -> None:
        self._known: set[str] = set()
        self._due: list[tuple[int, str]] = []
        self._step = 0
        self._has_recalled = False

    def __call__(self, seen: Seen, recorded: Say) -> Say:
        is_first_round, self._has_recalled = not self._has_recalled, False
        self._step += is_first_round
        stubs = (_STUB.match(block.text) for block in seen.blocks if block.kind == "result")
        for wanted in [stub[1] for stub in stubs if stub and stub[1] not in self._known]:
            self._known.add(wanted)
            if len(self._known) % RECALLS_ONE_IN == RECALLS_ONE_IN // 2:
                self._due.append((self._step + _STEPS_TO_RECALL, wanted))
        # No two share a round, which is the dearer way: each costs one more reading of the prompt.
        if is_first_round and self._due and self._due[0][0] <= self._step:
            self._has_recalled = True
            return Say(calls=[ToolUse(RECALL, {"id": self._due.pop(0)[1]})])
        return recorded


def steps_of(run: list[Json], model: str) -> list[Step]:
    """The run's requests, with tools and a system prompt of a fixed size in all."""
    dialect = run[0]["dialect"]
    if dialect == "messages":
        steps = claude_code.recording_of("", as_claude_log(run).lines).steps
    else:
        steps = codex.recording_of("", as_codex_log(run).lines).steps
    for step in steps:
        step.fields["model"] = model
    body = steps[0].body
    padding = body["tools"][-1]  # All the requests share it.
    padding["description"] = ""
    padding["description"] = "pad " * (PREAMBLE_TOKENS[dialect] - sum(each.tokens for each in preamble_blocks(body)))
    return steps


async def usd_of(steps: Sequence[Step], tenant: TenantSettings, *, is_direct: bool, recalls: bool = False) -> float:
    terms, bill, rig = Terms(tenant), Bill(), Rig(tenant)
    if recalls:
        rig.model = Recaller()
    for step in steps:
        rig.use_cache(terms.cache_for(step, shows_markers=True))
        if is_direct:
            rig.send_directly(step, step.body)
        else:
            assert (await rig.send(step)).status == 200
        bill.charge(*rounds_of(step, rig, terms))
    await rig.close()
    return bill.usd


async def bill_of(steps: Sequence[Step], way: str) -> float:
    tenant = TenantSettings(prune="auto" if way in ("pruned", "recalling") else None)
    return await usd_of(steps, tenant, is_direct=way == "direct", recalls=way == "recalling")


async def measure(folder: Path, model: str, ways: Sequence[str] = WAYS) -> list[Bills]:
    _, place, dialect = MODELS[model]
    runs = (steps_of(run, model) for run in read_runs(folder / place) if run[0]["dialect"] == dialect)
    return [{way: await bill_of(steps, way) for way in ways} for steps in runs]


def relative(runs: list[Bills], way: str) -> float:
    return sum(run[way] for run in runs) / sum(run["direct"] for run in runs)


def worst(runs: list[Bills], way: str, against: str = "unpruned") -> float:
    return max(run[way] / run[against] for run in runs)


if __name__ == "__main__":
    if len(sys.argv) < 2 or not Path(sys.argv[1], "runs-2").is_dir() or set(sys.argv[2:]) - set(MODELS):
        raise SystemExit("usage: python -m benchmarks.pruning RECORDINGS [MODEL...], with runs/ and runs-2/ there")
    print("| Runs | Direct | Unpruned | Pruned | One in ten recalled | Worst run | Worst run with recalls |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for model in sys.argv[2:] or MODELS:
        runs = asyncio.run(measure(Path(sys.argv[1]), model))
        ratios = [*(relative(runs, way) for way in WAYS[1:]), worst(runs, "pruned"), worst(runs, "recalling")]
        cells = " | ".join(f"{ratio:.3f}" for ratio in ratios)
        print(f"| {MODELS[model][0]}, {len(runs)}, {model} | ${sum(run['direct'] for run in runs):.2f} | {cells} |")
