"""What the proxy makes of real clients' captured traffic. The expectations are model-labelled, from the captures."""

import json

import pytest

import injectors.tracker
from proxy.config.tenant import TenantSettings
from proxy.replay.recordings import read_recordings
from proxy.replay.rig import Rig

PROJECT = "/home/user/project"
FINISHED = [("Read files", "completed"), ("Check missing file", "completed")]
UNDER_WAY = [("Read files", "in_progress"), ("Check missing file", "pending")]
# The main thread's plan and directory after the last request.
CAPTURES = {
    **dict.fromkeys(["claude-code", "claude-code-todowrite", "codex", "codex-codemode"], (FINISHED, PROJECT)),
    **dict.fromkeys(["opencode-anthropic", "opencode-chat", "qwen-code"], (FINISHED, PROJECT)),
    **dict.fromkeys(["codex-builtin-provider", "codex-compact"], (UNDER_WAY, PROJECT)),
    "langchain-anthropic": (FINISHED, None),
    "qwen-code-0.15-memory-fork": ([], PROJECT),
    **dict.fromkeys(["mini-swe-agent-anthropic", "mini-swe-agent-chat"], ([], None)),
    **dict.fromkeys(["openai-agents-chat", "openai-agents-nostream", "openai-agents-previous-id"], ([], None)),
    **dict.fromkeys(["pydantic-ai-chat", "pydantic-ai-responses"], ([], None)),
    **dict.fromkeys(["smolagents-code", "smolagents-toolcalling"], ([], None)),
    **dict.fromkeys(["vercel-ai-anthropic", "vercel-ai-responses"], ([], None)),
}
STEPS = ("Fix add", "Fix mul", "Run the tests")
HALFWAY = list(zip(STEPS, ("completed", "in_progress", "pending"), strict=True))
ALL_DONE = [(step, "completed") for step in STEPS]
LIVE = {
    "claude-code-live": ([*ALL_DONE, ("Add sub", "pending")], PROJECT),
    **dict.fromkeys(["codex-live", "codex-codemode-live"], (ALL_DONE, PROJECT)),
    **dict.fromkeys(["cline", "pi"], ([], PROJECT)),
    "continue": (list(zip(STEPS, ("completed", "pending", "pending"), strict=True)), PROJECT),
    "crush": (HALFWAY, PROJECT),
    **dict.fromkeys(["kimi-code", "openhands"], (HALFWAY, None)),
    "google-adk-litellm": ([], None),
}
# The script that drove the clients made a call fail in one of these ways, so the call says what its verdict should be.
MEANT_TO_FAIL = ("missing.txt", "wrong", "no_such_tool", "boom", '"taskId": "9"')


@pytest.fixture
def folder(pytestconfig):
    return pytestconfig.getoption("--recordings") / "captures"


async def replay(folder, name):
    """The last state of the first thread that offers tools, or else of the first."""
    [recording] = read_recordings(folder / f"{name}.jsonl.gz")
    rig, main = Rig(TenantSettings()), None
    has_tools = any(step.body.get("tools") for step in recording.steps[:2])
    for step in recording.steps:
        response = await rig.send(step)
        if not main and (step.body.get("tools") or not has_tools):
            main = (response.conversation, response.thread)
        if (response.conversation, response.thread) == main:
            state = await rig.report(response)
    await rig.close()
    return state


def test_every_capture_is_listed(folder):
    assert {file.name.removesuffix(".jsonl.gz") for file in folder.glob("*.jsonl.gz")} == CAPTURES.keys()


@pytest.mark.parametrize("name", CAPTURES)
async def test_a_capture_ends_with_the_right_plan_and_directory(folder, name):
    state = await replay(folder, name)
    plan = [(item["content"], item["status"]) for item in state["todos"]]
    assert (plan, state["environment"].get("cwd")) == CAPTURES[name]


@pytest.mark.parametrize("name", LIVE)
async def test_a_live_run_ends_with_the_right_plan_and_directory(folder, name):
    state = await replay(folder.with_name("captures-live"), name)
    plan = [(item["content"], item["status"]) for item in state["todos"]]
    assert (plan, state["environment"].get("cwd")) == LIVE[name]
    assert state["goal"].startswith("Fix the bugs")


@pytest.mark.parametrize("name", sorted(CAPTURES.keys() - {"qwen-code-0.15-memory-fork"}))
async def test_every_failure_on_the_wire_is_caught_and_no_success_is(folder, name, monkeypatch):
    answers, make = [], injectors.tracker.Result

    def record(*fields, **named):
        answers.append(make(*fields, **named))
        return answers[-1]

    monkeypatch.setattr(injectors.tracker, "Result", record)
    await replay(folder, name)
    wrong = []
    for answer in answers:
        call = json.dumps([answer.call.name, answer.call.arguments])
        if bool(answer.failure) != any(sign in call for sign in MEANT_TO_FAIL):
            wrong.append((call[:200], answer.text[:100]))
    assert wrong == []
    assert {bool(answer.failure) for answer in answers} == {True, False}
