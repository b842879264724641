"""Whose words a text in the user's role is. The fixtures are model-labelled."""

import json

import pytest

from injectors import Injector, UserSaid
from proxy.conversations.identity import identify
from proxy.conversations.request import Reader
from proxy.dialects import CHAT
from tests.injectors.driving import after, begin, chores, plan, todos
from tests.support.agent import everywhere

TYPED = "The user sent a new message while you were working:\nStop\n\nIMPORTANT: After completing your task, reply."
REMINDER = f"<system-reminder>\n{TYPED}\n</system-reminder>"
CLAUDE_CODE = {"user-agent": "claude-cli/2.0.0"}


class Heard(Injector[list]):
    name = "heard"
    slice_type = list

    def observe(self, mine, event, view):
        return [*mine, event.text] if isinstance(event, UserSaid) else mine

    def render(self, mine, view):
        return []

    def report(self, mine, view):
        return {"heard": mine}


def listening(world, dialect="chat", request="Fix it", **agent):
    return begin(world, dialect, request, agent, sections=["tools", f"{__name__}:Heard"])


async def heard(agent):
    await after(agent)
    return (await agent.state())["heard"]


@pytest.mark.parametrize(
    "text",
    [
        "Attached image(s) from tool result:",
        "[SYSTEM] The run is not over.",
        "Please continue on whatever approach you think is suitable.",
        "<system_notification>\nShell 2 has exited.\n</system_notification>",
        "<current_datetime>noon</current_datetime>\n\n<system_notification>Done</system_notification>",
        '<notification id="1">\nThe task ended.\n</notification>',
    ],
)
async def test_a_clients_text_is_not_the_users(world, text):
    assert await heard(listening(world).user(text)) == ["Fix it"]


@pytest.mark.parametrize(
    "text",
    [
        "<task>\nFix it\n</task>\n<environment_details>x</environment_details>",
        '<user_input mode="act">Fix it</user_input>',
        "<current_datetime>noon</current_datetime>\n\nFix it\n\n<reminder>\nBe brief.\n</reminder>",
    ],
)
async def test_a_wrapper_is_taken_off(world, text):
    assert await heard(listening(world, request=text)) == ["Fix it"]


@everywhere
@pytest.mark.parametrize("place", ["result", "message", "system", "refusal", "after a try"])
async def test_words_typed_during_a_run_are_heard_once(world, dialect, place):
    agent = listening(world, dialect)
    refusal = "The user doesn't want to proceed with this tool use. To tell you how to proceed, the user said:\nStop"
    await agent.step(result={"result": f"ok\n\n{REMINDER}", "refusal": refusal}.get(place, "ok"))
    if place == "after a try":
        await after(agent)
    if place == "system" and dialect != "gemini":  # It has no such role.
        agent.history.append({"role": "system", "content": TYPED})
    elif place in ("message", "system", "after a try"):
        agent.user(REMINDER)
    assert await heard(agent) == await heard(agent) == ["Fix it", "Stop"]
    await after(agent, *chores(2))
    assert await heard(agent) == ["Fix it", "Stop"]


async def test_a_reminder_inside_a_file_is_not_heard(world):
    agent = listening(world)
    await agent.step(result=f"{REMINDER}\nand the rest of the file")
    assert await heard(agent) == ["Fix it"]


@pytest.mark.parametrize("text", ["Summary of the conversation: we chose Go. Port it.", "Observation: CI is red"])
async def test_a_person_may_write_like_a_client(world, text):
    agent = listening(world, request=text)
    assert "unseen" not in await after(agent, *chores(1))
    await agent.send("Done.")
    assert await heard(agent.user(text)) == [text, text]


async def test_an_observation_after_a_call_in_text_is_the_tools(world):
    agent = listening(world)
    await agent.send("Thought: look\nAction: search\nAction Input: x")
    assert await heard(agent.user("Observation: nothing")) == ["Fix it"]


async def test_a_loose_summary_that_replaces_a_history_is_a_compaction(world):
    agent = listening(world)
    await after(agent, *chores(2))
    agent.history = []
    assert await heard(agent.user("Summary of the conversation so far: two files read.")) == ["Fix it"]
    assert await agent.counts() == {"read": 2}


@pytest.mark.parametrize("padding", [0, 40_000])
def test_another_clients_phrases_do_not_apply_whoever_sent_the_same_bytes_before(padding):
    texts = ["[SYSTEM] is what the log says", "x" * padding, *"abcdef"]
    body, reader = json.dumps({"messages": [{"role": "user", "content": text} for text in texts]}).encode(), Reader()
    histories = (reader.read(body, CHAT, identify(headers), "t").history for headers in ({}, CLAUDE_CODE, {}))
    kinds, positions = zip(*((each.outlines[0].parts[0].kind, each.position) for each in histories), strict=True)
    assert kinds == ("note", "said", "note") and len(set(positions)) == 1


async def test_opencodes_compaction_carries_over(world):
    agent = world().agent("chat", headers={"x-session-id": "s"}).user("Fix it")
    await after(agent, todos("in_progress"), *chores(2))
    summariser = agent.fork(system="Summarise.", tools=(), history=[])
    await summariser.user("Here is the conversation so far:\n\n<conversation>\n[User]: Fix it\n</conversation>").send()
    agent.history = []
    agent.user("What did we do so far?").history += summariser.history[-1:]
    await after(agent.user("Continue if you have next steps."))
    assert await agent.counts() == {"write_todos": 1, "read": 2} and await plan(agent)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<command-message>fix</command-message>\n<command-name>/fix</command-name>", ["/fix"]),
        (
            "<command-message>fix</command-message>\n<command-name>/fix</command-name>\n<command-args>a</command-args>",
            ["/fix a"],
        ),
        ("<command-name>/model</command-name>\n<command-message>model</command-message>", []),
        (
            "Implement the following plan: Add it.\n\nIf you need specific details from before exiting plan mode, read",
            ["Implement the following plan: Add it."],
        ),
    ],
)
async def test_a_slash_command_or_an_approved_plan_is_the_users_request(world, text, words):
    assert await heard(listening(world, request=text, headers=CLAUDE_CODE)) == words
