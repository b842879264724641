"""Requests that resemble an earlier one, and whether they inherit from it."""

import pytest

from proxy.simulator.replies import Say
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends

SUMMARY = {"role": "user", "content": "This session is being continued from an earlier one."}
SUMMARISE = "Your task is to create a detailed summary of the conversation so far."


async def worked(agent, *tools):
    for name in tools:
        await agent.step(name)
    return agent


@pytest.mark.parametrize(("minutes", "is_the_same"), [(59, True), (61, False)])
async def test_without_an_id_an_opening_with_another_reply_is_a_strangers_after_an_hour(world, minutes, is_the_same):
    w = world(mode="append", constraints=["Be brief"])
    first = w.agent().user("Hello")
    await first.send("How can I help?")
    w.now += minutes * 60
    second = w.agent().user("Hello")
    second.history.append({"role": "assistant", "content": "Good morning."})
    await second.user("Where is my order?").send()
    assert (second.id == first.id) == is_the_same
    assert extends(w.seen[1], w.seen[0]) == is_the_same


async def test_without_an_id_an_opening_that_holds_the_reply_it_got_goes_on_after_an_hour(world):
    w = world(mode="append")
    agent = w.agent().user("Hello")
    await agent.send("How can I help?")
    conversation = agent.id
    w.now += 61 * 60
    await agent.user("Where is my order?").send()
    assert agent.id == conversation and extends(w.seen[1], w.seen[0])


@pytest.mark.parametrize(("minutes", "is_a_retry"), [(9, True), (11, False)])
async def test_without_an_id_a_history_first_seen_midway_is_a_retry_for_ten_minutes(world, minutes, is_a_retry):
    agent = await worked(world().agent().user("Fix it"), "read")
    agent.world = w = world()
    await agent.send(keep=False)
    conversation = agent.id
    w.now += minutes * 60
    await agent.send(keep=False)
    assert (agent.id == conversation) == is_a_retry
    assert await agent.counts() == {"read": 1}


@everywhere
async def test_a_sub_agent_that_inherits_the_history_does_not_take_the_thread(world, dialect):
    w = world(mode="append", refresh="always")
    main = await worked(w.agent(dialect, id="c1").user("Fix it"), "read")
    await main.send("I will ask a helper.")
    helper = main.fork(headers=main.headers | {"x-claude-code-agent-id": "a"}).user("Run the tests")
    await helper.step("bash")
    assert extends(w.seen[-1], w.seen[-2])
    await helper.send()
    assert helper.thread != main.thread == (await w.get("conversations/c1"))["thread"]
    assert [await agent.counts() for agent in (main, helper)] == [{"read": 1}, {"read": 1, "bash": 1}]


@everywhere
async def test_the_same_short_reply_after_other_turns_carries_nothing_over(world, dialect):
    w = world()
    agent = await worked(w.agent(dialect, id="c1").user("Fix it"), "read", "read")
    await agent.send("Done.")
    other = await worked(world().agent(dialect, id="c1").user("Run the tests"), "bash")
    await other.send("Done.")
    other.world = w
    await other.user("Go on").send()
    assert other.thread != agent.thread
    assert await other.counts() == {"bash": 1} and (await other.state())["goal"] == "Run the tests"


@everywhere
async def test_a_retry_after_a_compaction_is_no_rewind_to_the_turn_that_survived(world, dialect):
    w = world()
    agent = await worked(w.agent(dialect, id="c1").user("Fix it"), "read", "bash", "bash")
    await agent.fork().user(SUMMARISE).send("A summary.")
    agent.history = [SUMMARY, *agent.history[1:3]]
    await agent.send(keep=False)
    w.now += 5
    await agent.send(keep=False)
    assert await agent.counts() == {"read": 1, "bash": 2} and w.seen[-1].body == w.seen[-2].body


@everywhere
async def test_a_retry_is_not_the_compaction_that_another_agent_has_announced(world, dialect):
    w = world()
    main = await worked(w.agent(dialect, id="c1").user("Fix it"), "read", "read")
    helper = await worked(w.agent(dialect, id="c1").user("Run the tests"), "bash")
    await main.send(keep=False)
    thread, sent = main.thread, w.seen[-1]
    await helper.fork().user(SUMMARISE).send("A summary.")
    await main.send(keep=False)
    assert main.thread == thread != helper.thread
    assert await main.counts() == {"read": 2} and w.seen[-1].body == sent.body


@everywhere
async def test_a_user_who_drops_a_summary_and_edits_the_last_request_has_compacted_nothing(world, dialect):
    w = world(mode="append", refresh="always")
    agent = await worked(w.agent(dialect, id="c1").user("Fix it"), "read")
    await agent.send("Fixed.")
    edited, shared = agent.fork(), w.seen[-1]
    await agent.user("Run the tests").step("bash")
    await agent.fork().user(SUMMARISE).send("A summary.")
    await edited.user("Explain the fix").send()
    assert extends(w.seen[-1], shared)
    assert await edited.counts() == {"read": 1} and edited.thread == agent.thread


LONG_SUMMARY = "Two files were read, and the parser is next."


@everywhere
@pytest.mark.parametrize("reply", [Say("Overloaded", status=529), Say(LONG_SUMMARY)], ids=["failed", "dropped"])
@pytest.mark.parametrize("opening", ["Fix it", SUMMARY["content"]], ids=["first window", "later window"])
@pytest.mark.parametrize(("steps", "words"), [(1, ""), (2, ""), (1, "Stop"), (2, "Stop")])
async def test_a_rewind_after_a_summary_that_is_not_used_keeps_its_blocks(world, dialect, reply, opening, steps, words):
    w = world(mode="append", refresh="always")
    agent = await worked(w.agent(dialect, id="c1").user(opening), *["read"] * steps)
    rewound, shared = agent.fork(), w.seen[-1]
    await worked(agent, "bash", "bash", "bash")
    await agent.fork().user(SUMMARISE).send(reply)
    await (rewound.user(words) if words else rewound).send()
    assert extends(w.seen[-1], shared) and len(blocks_in(w.seen[-1])) > steps
    assert await rewound.counts() == {"read": steps} and rewound.thread == agent.thread


@pytest.mark.parametrize("opening", ["Fix it", "Do something else"])
async def test_a_new_start_after_a_summary_that_failed_carries_no_counts_over(world, opening):
    w = world()
    agent = await worked(w.agent(id="c1").user("Fix it"), "read", "bash", "bash")
    await agent.fork().user(SUMMARISE).send(Say("Overloaded", status=529))
    await (again := w.agent(id="c1").user(opening)).send()
    assert await again.counts() == {}


@everywhere
@pytest.mark.parametrize("summary", [SUMMARY["content"], f"Notes: {LONG_SUMMARY}"], ids=["known form", "quoted"])
async def test_a_summary_that_follows_the_first_turns_is_no_rewind_to_them(world, dialect, summary):
    agent = await worked(world().agent(dialect, id="c1").user("Fix it"), "read")
    compacted = agent.fork()
    await worked(agent, "bash", "bash", "bash")
    await agent.fork().user(SUMMARISE).send(LONG_SUMMARY)
    await compacted.user(summary).send()
    assert (await compacted.counts())["bash"] == 3


@everywhere
async def test_a_fork_keeps_its_blocks_when_the_conversation_it_came_from_is_deleted(world, dialect, tmp_path):
    w = world(mode="append", refresh="always", top={"store": f"sqlite:///{tmp_path}/state.db"})
    agent = await worked(w.agent(dialect, id="c1").user("Fix it"), "read", "read")
    fork = await worked(agent.fork(headers={"x-conversation-id": "c2"}), "bash")
    assert (await w.admin("DELETE", "conversations/c1")).status_code == 204
    await w.restart()
    await fork.send()
    assert extends(w.seen[-1], w.seen[-2]) and len(blocks_in(w.seen[-1])) == 4
