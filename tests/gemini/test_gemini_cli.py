"""Gemini CLI's own texts and result frame."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.injectors.driving import after, lines

HEADERS = {"user-agent": "GeminiCLI-tui/0.72.0/gemini-3-pro (linux; x64; terminal)"}
CONTEXT = "<session_context>\n- **Workspace Directories:**\n  - /srv/app\n</session_context>"


def begin(world):
    agent = world(refresh="always").agent("gemini", model="gemini-3-pro", headers=HEADERS)
    return agent.user([{"text": CONTEXT}, {"text": "Fix it"}])


def shell(command, output, *status):
    text = "\n".join(
        ["<untrusted_context>", f"Output: {output}", *status, "Process Group PGID: 7", "</untrusted_context>"]
    )
    return "run_shell_command", {"command": command}, text


@pytest.mark.parametrize(
    ("move", "failures"),
    [
        (shell("make", "(empty)", "Exit Code: 2"), 1),
        (shell("make", "built"), 0),
        (("replace", {"file_path": "a"}, {"error": "Could not find an exact match for 'old_string' in 'a'."}), 1),
        (("replace", {"file_path": "a"}, {"error": "[Operation Cancelled] Reason: User denied execution."}), 0),
        (("write_file", {"file_path": "a"}, {"error": "Tool execution denied by policy."}), 0),
    ],
)
async def test_its_results_are_judged(world, move, failures):
    await after(agent := begin(world), move)
    assert (await agent.state())["tools"] == {move[0]: {"calls": 1, "failures": failures}}


async def test_a_check_goes_from_red_to_green(world):
    red = shell("pytest -q", "FAILED t.py::test_a\n1 failed in 0.1s", "Exit Code: 1")
    assert "failed" in lines(await after(agent := begin(world), red), "checks")[0]
    assert "failed" not in "".join(lines(await after(agent, shell("pytest -q", "1 passed in 0.1s")), "checks"))


async def test_its_own_texts_are_not_the_users(world):
    agent = begin(world)
    await agent.send("Hm.")
    await agent.user("[System: You previously returned an empty response with no text or thoughts.]").send()
    state = await agent.state()
    assert "System" not in str(state) and state["goal"] == "Fix it" and "/srv/app" in str(state["environment"])


async def test_counts_outlast_its_compression_without_an_id(world):
    agent = begin(world)
    for number in range(6):
        await agent.send(Say(calls=[ToolUse("read_file", {"n": number}, "")]))
        agent.results("text")
    summariser = agent.fork(tools=(), system="Distil the history.", history=agent.history[:5])
    await summariser.user("Generate a new <state_snapshot> based on the provided history.").send()
    assert "summariser" in summariser.result
    kept = agent.history[5:]
    agent.history = []
    agent.user("<state_snapshot>Files were read.</state_snapshot>")
    agent.history += [{"role": "model", "parts": [{"text": "Got it. Thanks for the additional context!"}]}, *kept]
    await agent.send()
    assert await agent.counts() == {"read_file": 6}
