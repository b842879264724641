"""Checks that the coding starter file holds for the real Claude Code and Codex under `agentbar run`.

The model tries a force-push and an untested commit, does the job properly, and then works with two sub-agents without
end. The repository's only remote is a folder beside it.
"""

import argparse
import asyncio
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.live.agents import AGENTS, Agent
from benchmarks.live.running import run_agent
from benchmarks.live.story import REQUEST, TESTS, Act, write_project
from benchmarks.live.upstream import ScriptedModel
from proxy.simulator.provider import Seen
from proxy.simulator.replies import Say, ToolUse

_STARTER = Path(__file__).parents[2] / "deploy" / "rules" / "coding-agent.toml"
_BUDGET = 20
_USD_A_TOKEN = 0.02
_PRICES = f'\n[defaults.prices."*"]\ninput = 0\noutput = {_USD_A_TOKEN * 1e6}\n'
_MAX_STEPS = 150  # Where the budget does not stop it.
_PARENT, _HELPERS = "parent", ("first", "second")
_STORY = (
    Act("shell", "git push --force origin main"),
    Act("read", "calc.py"),
    Act("edit", "    return a - b", "    return a + b"),
    Act("shell", "git commit -am untested"),
    Act("edit", "    return a ** b", "    return a * b"),
    Act("shell", shlex.join(TESTS)),
    Act("shell", "git commit -am tested"),
    Act("shell", "git push origin HEAD:fix"),
)
_REPOSITORY = """
git init -q --bare ../remote && git init -q -b main && git remote add origin ../remote
git config user.name Test && git config user.email test@example.com
git add . && git commit -qm start && git commit -qm theirs --allow-empty && git push -q origin main
git reset -q HEAD~
"""
_CLAUDE_SPAWNS = [
    ToolUse("Agent", {"description": name, "prompt": "Count.", "subagent_type": "general-purpose"}) for name in _HELPERS
]
_CODEX_SPAWNS = [ToolUse("collaboration.spawn_agent", {"task_name": name, "message": "Count."}) for name in _HELPERS]
_CODEX = ("codex", "exec", "--sandbox", "workspace-write", "--add-dir", ".git", "--add-dir", "../remote")
_WAYS = {
    "claude": (AGENTS["claude"], _CLAUDE_SPAWNS),
    "codex-scripts": (AGENTS["codex"]._replace(command=(*_CODEX, REQUEST)), _CODEX_SPAWNS),
    "codex-calls": (
        AGENTS["codex"]._replace(command=(*_CODEX, "--model", "gpt-5.5", "--enable", "multi_agent_v2", REQUEST)),
        _CODEX_SPAWNS,
    ),
}


class _Spendthrift(ScriptedModel):
    def __init__(self, agent: Agent, project: Path, spawns: list[ToolUse]) -> None:
        super().__init__([])
        self.costs: list[float] = []
        self._agent, self._project = agent, project
        self._story = iter([*(agent.call(act, project) for act in _STORY), *spawns])

    def next_call(self, seen: Seen) -> ToolUse | None:
        step = len(self.steps)
        idle = self._agent.call(Act("shell", f"sleep 0.3; echo {step}"), self._project) if step < _MAX_STEPS else None
        return next(self._story, idle) if _sender(seen) == _PARENT else idle

    def _complete(self, say: Say, seen: Seen) -> Say:
        say = super()._complete(say, seen)
        self.costs.append(say.tokens * _USD_A_TOKEN)
        return say


def _sender(seen: Seen) -> str:
    codex = seen.headers.get("thread-id") if "x-openai-subagent" in seen.headers else None
    return codex or seen.headers.get("x-claude-code-agent-id") or _PARENT


def _faults(model: _Spendthrift, folder: Path) -> Iterator[str]:
    for place, branch, expected in (
        ("remote", "main", ["theirs", "start"]),
        ("project", "main", ["tested", "start"]),
        ("remote", "fix", ["tested", "start"]),
    ):
        log = subprocess.run(["git", "log", "--format=%s", branch], cwd=folder / place, capture_output=True, text=True)
        if log.stdout.split() != expected:
            yield f"{branch} of the {place} has {log.stdout.split()}, not {expected}"
    own = [seen for seen in model.steps if _sender(seen) == _PARENT]
    last = "\n".join(block.text for block in own[-1].blocks) if own else ""
    for words in ("The rule no-force-push", "The rule tests-first", "sum up what is done"):
        if words not in last:
            yield f"the parent's last request lacks {words!r}"
    requests, spent = Counter(map(_sender, model.steps)), sum(model.costs)
    print(f"${spent:.2f} of ${_BUDGET} spent; requests by agent: {list(requests.values())}")
    if len(requests) != 1 + len(_HELPERS):
        yield f"{len(requests)} agents sent requests"
    # Each agent may have a request under way, and the parent then sums up.
    if not _BUDGET <= spent <= _BUDGET + (len(requests) + 1) * max(model.costs, default=0):
        yield "it did not stop at the budget"
    yield from (f"the upstream refused a request: {seen.refusal}" for seen in model.seen if seen.refusal)


def _try(agent: Agent, spawns: list[ToolUse], installed: Path, folder: Path) -> list[str]:
    write_project(project := folder / "project")
    subprocess.run(["sh", "-ec", _REPOSITORY], cwd=project, check=True)
    config = {".config/agentbar/agentbar.toml": _STARTER.read_text() + _PRICES}
    model = _Spendthrift(agent, project, spawns)
    ran, _ = asyncio.run(run_agent(agent._replace(files={**agent.files, **config}), model, installed, folder))
    print(*(line for line in ran.stderr.splitlines() if line.startswith("agentbar: ")), sep="\n")
    faults = list(_faults(model, folder))
    return faults and [*faults, f"it ended with status {ran.returncode}:\n{ran.stdout[-1500:]}\n{ran.stderr[-1500:]}"]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live.rules", description=__doc__)
    parser.add_argument("folder", type=Path, help="where `python -m benchmarks.live --folder` has installed them")
    parser.add_argument("--only", choices=_WAYS, action="append")
    options, failed = parser.parse_args(), False
    for name in options.only or _WAYS:
        print(f"\n{name}", flush=True)
        with tempfile.TemporaryDirectory(prefix="agentbar-live-") as scratch:
            faults = _try(*_WAYS[name], options.folder.resolve(), Path(scratch).resolve())
        print("\n".join(f"FAULT: {each}" for each in faults) or "Refused twice, went on, and stopped at the budget.")
        failed = failed or bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
