"""Installs the agents from npm, unless the folder has them, and runs each. It needs Node 22 and pytest."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.live.agents import AGENTS, Agent
from benchmarks.live.judging import broken_prefixes, fresh_block, wrong_counts
from benchmarks.live.running import AGENTBAR, run_agent
from benchmarks.live.story import STORY, TESTS, write_project
from benchmarks.live.upstream import ScriptedModel


def _install(folder: Path, agents: list[Agent]) -> None:
    if missing := [
        f"{each.package}@latest" for each in agents if not (folder / "node_modules" / each.package).exists()
    ]:
        subprocess.run(["npm", "install", "--prefix", str(folder), "--no-audit", "--no-fund", *missing], check=True)


async def _try(agent: Agent, installed: Path, folder: Path, shows_blocks: bool) -> list[str]:
    """One agent's run, and its faults."""
    write_project(project := folder / "project")
    acts = [(act, call) for act in STORY if (call := agent.call(act, project))]
    model = ScriptedModel([call for _, call in acts])
    ran, run = await run_agent(agent, model, installed, folder)
    print(*(filter(None, map(fresh_block, model.steps)) if shows_blocks else ()), sep="\n", end="\n" * shows_blocks)
    print(*(line for line in ran.stderr.splitlines() if line.startswith("agentbar: ")), sep="\n")
    if ran.returncode or (shown := run(*AGENTBAR, "show", "--json")).returncode:
        return [f"it ended with status {ran.returncode}:\n{ran.stdout[-1500:]}\n{ran.stderr[-1500:]}"]
    faults = [*wrong_counts(acts, model.steps, json.loads(shown.stdout)), *broken_prefixes(model.steps)]
    faults += (f"the upstream refused a request: {seen.refusal}" for seen in model.seen if seen.refusal)
    return [*faults, "the tests still fail"] if run(*TESTS).returncode else faults


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live", description=__doc__)
    parser.add_argument("agents", nargs="*", metavar="AGENT", help=f"by default all: {', '.join(AGENTS)}")
    parser.add_argument("--folder", type=Path, help="where they are installed and kept; by default a temporary one")
    parser.add_argument("--blocks", action="store_true", help="print each block as the model got it")
    options, failed = parser.parse_args(), False
    if unknown := set(options.agents) - AGENTS.keys():
        parser.error(f"no such agent: {', '.join(unknown)}")
    agents = {name: AGENTS[name] for name in options.agents or AGENTS}
    with tempfile.TemporaryDirectory(prefix="agentbar-live-") as scratch:
        installed = (options.folder or Path(scratch)).resolve()
        _install(installed, list(agents.values()))
        for name, agent in agents.items():
            version = json.loads((installed / "node_modules" / agent.package / "package.json").read_text())["version"]
            print(f"\n{agent.package} {version}", flush=True)
            (folder := Path(scratch, name).resolve()).mkdir()
            faults = asyncio.run(_try(agent, installed, folder, options.blocks))
            print("\n".join(f"FAULT: {each}" for each in faults) or "Repaired, with right counts and a growing prefix.")
            failed = failed or bool(faults)
    sys.exit(failed)


if __name__ == "__main__":
    main()
