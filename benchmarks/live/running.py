"""Runs an agent under `agentbar run`, cut off from the user's home folder and from the network."""

import asyncio
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from benchmarks.live.agents import UPSTREAM, Agent
from benchmarks.live.upstream import ScriptedModel
from proxy.server.loopback import on_loopback

AGENTBAR = [sys.executable, "-m", "proxy.cli"]
_SECONDS = 400

Ran = subprocess.CompletedProcess[str]


async def run_agent(
    agent: Agent, model: ScriptedModel, installed: Path, folder: Path
) -> tuple[Ran, Callable[..., Ran]]:
    """In the folder's `project`. Also gives a way to run other commands as the agent was run."""
    home = folder / "home"

    def run(*command: str) -> Ran:
        return subprocess.run(
            command, env=variables, cwd=folder / "project", input="", capture_output=True, text=True, timeout=_SECONDS
        )

    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        async with on_loopback(model) as upstream:
            variables = _variables(agent, home, installed, upstream, unanswered.getsockname()[1])
            for name, text in agent.files.items():
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text.replace(UPSTREAM, upstream))
            return await asyncio.to_thread(run, *AGENTBAR, "run", "--", *agent.command), run


def _variables(agent: Agent, home: Path, installed: Path, upstream: str, closed_port: int) -> dict[str, str]:
    """None of the user's but PATH. Whatever is not for loopback goes to an HTTP proxy that refuses the connection."""
    return {
        "PATH": f"{installed / 'node_modules' / '.bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "AGENTBAR_STORE": f"sqlite:///{home}/agentbar/state.db",
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "npm_config_offline": "true",
        **dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY"), f"http://127.0.0.1:{closed_port}"),
        **{name: value.replace(UPSTREAM, upstream) for name, value in agent.variables.items()},
    }
