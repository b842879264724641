"""`agentbar approve`, beside `agentbar run`."""

import os
import pty
import shutil
import subprocess

import pytest

from tests.cli.test_run import python
from tests.guards.desk import ASKING, REFUND, calling
from tests.operations.rigs import PATIENT, write_config
from tests.support.servers import COMMAND, run_command, scratch_variables

AGENT = """
tools = [{"type": "function", "function": {"name": "refund", "parameters": {}}}]
for line in sys.stdin:
    body = {"model": "any-model", "messages": [{"role": "user", "content": line}], "tools": tools}
    reply = post("OPENAI_BASE_URL", "/chat/completions", body, **{"x-conversation-id": "c1"})
    print("paid" if reply["choices"][0]["message"].get("tool_calls") else "refused", flush=True)
"""


@pytest.fixture
def config(tmp_path):
    return write_config(tmp_path / "a.toml", PATIENT | {"store": f"sqlite:///{tmp_path}/own.db", "defaults": ASKING})


@pytest.fixture
def agent(vendors, tmp_path, config):
    """Has an agent under `run` try a refund, and gives what became of it."""
    providers, variables = vendors
    providers["OPENAI_BASE_URL"].script = lambda seen: calling(("refund", REFUND | {"note": "\x1b[2J"}))
    command, pipe = [*COMMAND, "run", "--config", config, *python(AGENT)], subprocess.PIPE
    with subprocess.Popen(
        command, env=scratch_variables(tmp_path, **variables), stdin=pipe, stdout=pipe, text=True
    ) as run:

        def refund(words):
            print(words, file=run.stdin, flush=True)
            return run.stdout.readline().strip()

        yield refund


def test_a_call_is_listed_and_answered_by_its_id(agent, tmp_path, config):
    assert agent("Refund it") == "refused"
    listed = run_command(tmp_path, "approve", "--config", config).stdout
    assert "rule large, conversation c1" in listed and '"amount": 120' in listed and "\x1b" not in listed
    assert run_command(tmp_path, "approve", listed.partition(":")[0], "--config", config).returncode == 0
    assert [agent("Go on"), agent("Once more")] == ["paid", "refused"]
    stale = run_command(tmp_path, "approve", listed.partition(":")[0], "--config", config)
    assert stale.returncode == 1 and "no call waits under this id" in stale.stderr


def test_on_a_terminal_it_asks(agent, tmp_path, config):
    assert agent("Refund it") == "refused"
    keyboard, terminal = pty.openpty()
    (own := tmp_path / "home" / ".config" / "agentbar").mkdir(parents=True)
    shutil.copy(config, own / "agentbar.toml")
    for keys, outcome in ((b"\n", "refused"), (b"y\n", "paid")):
        os.write(keyboard, keys)
        command = [*COMMAND, "approve"]
        subprocess.run(command, env=scratch_variables(tmp_path), stdin=terminal, check=True, timeout=300)
        assert agent(f"After {keys}") == outcome
    os.close(keyboard)
    os.close(terminal)


def test_an_agent_cannot_use_it_on_its_own_calls(vendors, tmp_path, config):
    result = run_command(tmp_path, "run", "--", *COMMAND, "approve", "--config", config, "an-id", **vendors[1])
    assert result.returncode == 1 and "may not approve its own calls" in result.stderr
