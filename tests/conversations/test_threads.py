import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends

SUMMARY = "This session is being continued from an earlier one. Two files were read."
PLAN = {"todos": [{"content": "Read", "status": "completed"}, {"content": "Write", "status": "pending"}]}


async def worked(w, dialect="chat", **options):
    agent = w.agent(dialect, id="c1", **options).user("Fix it")
    await agent.step("write_todos", PLAN)
    await agent.step()
    await agent.step()
    return agent


@pytest.mark.parametrize("lanes", [False, True])
async def test_agents_that_share_an_id_keep_their_own_counts(world, lanes):
    w = world()
    main = w.agent(id="c1", metadata={"user_id": "u"}).user("Fix it")
    await main.send(Say(calls=[ToolUse("bash", {})]))
    helpers = [w.agent(id="c1", headers={"x-claude-code-agent-id": name} if lanes else {}) for name in "ab"]
    for number, helper in enumerate(helpers):
        helper.user(f"Subtask {number}")
    for helper in (*helpers, *helpers, helpers[1]):
        await helper.step()
    await main.results("done").send()
    assert [await agent.counts() for agent in (main, *helpers)] == [{"bash": 1}, {"read": 1}, {"read": 2}]
    state = await w.get("conversations/c1")
    assert state["thread"] == main.thread and len(state["threads"]) == 3


async def test_a_title_request_is_not_the_main_thread_and_takes_nothing_from_it(world):
    w = world(mode="append")
    title = w.agent(headers={"x-session-id": "s"}, system="Write a title.", tools=()).user("Fix it")
    agent = w.agent(headers={"x-session-id": "s"}).user("Fix it")
    await title.send(keep=False)
    await agent.step()
    await title.send(keep=False)
    await agent.send()
    assert title.result == "skipped; reason=no_tools"
    assert extends(w.seen[-1], w.seen[1])
    assert (await w.get("conversations/s"))["thread"] == agent.thread != title.thread


async def test_a_branch_with_another_prompt_and_tools_is_a_thread_of_its_own(world):
    agent = await worked(world())
    await agent.send("Fixed.")
    extractor = agent.fork(system="Extract memories.", tools=("remember",)).user("What is worth keeping?")
    await extractor.step("remember")
    await extractor.send()
    await agent.user("Go on").send()
    assert extractor.thread != agent.thread
    assert await extractor.counts() == await agent.counts() | {"remember": 1}


@everywhere
@pytest.mark.parametrize("name", ["c1", None])
async def test_a_sliding_window_keeps_counting(world, dialect, name):
    w = world(mode="append", refresh="always")
    agent = w.agent(dialect, id=name).user("Fix it")
    for number in range(8):
        await agent.step(result=f"page {number}" if dialect == "gemini" else "ok")  # Its ids are not in the chain.
        agent.history[1:] = agent.history[1:][-4:]
    await agent.send()
    assert await agent.counts() == {"read": 8}
    assert w.block.split()[1:3] in (["step", "9"], ["step", "9;"])


async def test_a_rewind_forgets_what_it_undid(world):
    agent = await worked(w := world(mode="append", refresh="always"))
    await agent.send()
    thread = agent.thread
    agent.history = agent.history[:3]
    await agent.step("bash")
    assert w.seen[-1].body == w.seen[1].body
    await agent.send()
    assert await agent.counts() == {"write_todos": 1, "bash": 1} and agent.thread == thread


@everywhere
async def test_the_blocks_that_come_back_are_those_of_the_reply_that_was_kept(world, dialect):
    w = world(mode="append", refresh="always")
    agent = w.agent(dialect, id="c1").user("Fix it")
    await agent.send("First answer.", keep=False)
    first = agent.reply
    w.now += 700
    await agent.send("Second answer.", keep=False)
    agent.keep(first)
    await agent.user("Go on").send()
    assert extends(w.seen[-1], w.seen[0]) and not extends(w.seen[-1], w.seen[1])


async def test_a_reply_that_the_client_edited_falls_back_on_the_newest_answered_attempt(world):
    w = world(mode="append", refresh="always")
    agent = w.agent(id="c1").user("Fix it")
    await agent.send("An answer.", keep=False)
    w.now += 700
    await agent.send(Say("Overloaded", status=529))
    agent.history.append({"role": "assistant", "content": "An answer, trimmed."})
    await agent.user("Go on").send()
    assert extends(w.seen[-1], w.seen[0])


@everywhere
async def test_a_reply_that_the_client_threw_away_leaves_its_block_in_place(world, dialect):
    w = world(mode="append", refresh="always")
    agent = await worked(w, dialect)
    await agent.send("No call here.", keep=False)
    complaint = "Tool call error:\n\n<error>No tool calls found</error>"
    if dialect == "messages":
        agent.history[-1]["content"].append({"type": "text", "text": complaint})
    else:
        agent.user(complaint)
    await agent.send()
    assert extends(w.seen[-1], w.seen[-2])
    assert await agent.counts() == {"write_todos": 1, "read": 2}


async def test_reminders_that_the_client_drops_move_no_block(world):
    w = world(mode="append", refresh="always")
    agent = w.agent().user("<system-reminder>It is Friday.</system-reminder>Fix it")
    await agent.step(call_id="call_0")
    await agent.user("<system-reminder>Todos are open.</system-reminder>").step(call_id="call_1")
    sent, conversation = blocks_in(w.seen[-1]), agent.id
    agent.history = [{"role": "user", "content": "Fix it"}, *agent.history[1:3], *agent.history[4:]]
    await agent.send()
    assert blocks_in(w.seen[-1])[:2] == sent and agent.id == conversation


@everywhere
@pytest.mark.parametrize("announced_by", ["summariser", "window", "summary", "a quote"])
async def test_counts_plan_and_goal_outlast_a_compaction(world, dialect, announced_by):
    w = world(mode="append", refresh="always")
    agent = await worked(w, dialect, headers={"x-codex-window-id": "w:0"})
    thread = agent.thread
    if announced_by == "summariser":
        summariser = agent.fork().user("You are performing a CONTEXT CHECKPOINT COMPACTION. Summarise.")
        await summariser.send("Two files were read.")
        assert summariser.result == "skipped; reason=summariser" and extends(w.seen[-1], w.seen[-2])
    else:
        await agent.send("Two files were read,\nand the parser is next.")
    agent.headers["x-codex-window-id"] = "w:1" if announced_by == "window" else "w:0"
    agent.history = []
    if announced_by == "window":
        agent.user("Fix it")  # Exactly like a rewind to the start.
    else:
        agent.user(SUMMARY if announced_by == "summary" else "Notes: Two files were read, and the parser is next.")
    await agent.send(keep=False)
    for _ in range(7):
        await agent.step("bash")
    state = await agent.state()
    assert await agent.counts() == {"write_todos": 1, "read": 2, "bash": 6} and agent.thread == thread
    assert state["goal"] == "Fix it" and [item["status"] for item in state["todos"]] == ["completed", "pending"]
    assert "latest_request" not in w.block


@everywhere
@pytest.mark.parametrize("survivors", [slice(-2, None), slice(1, 3)])
async def test_calls_that_survive_a_compaction_are_not_counted_again(world, dialect, survivors):
    agent = await worked(world(), dialect)
    await agent.fork().user("CRITICAL: Respond with TEXT ONLY. Summarise.").send()
    agent.history = [{"role": "user", "content": SUMMARY}, *agent.history[survivors]]
    await agent.step("bash")
    await agent.send()
    assert await agent.counts() == {"write_todos": 1, "read": 2, "bash": 1}


async def test_a_fresh_history_while_a_tool_is_awaited_carries_nothing_over(world):
    w = world()
    agent = await worked(w)
    other = w.agent(id="c1").user("Something else")
    await other.send()
    assert other.thread != agent.thread and await other.counts() == {}


async def test_a_summary_seen_without_its_past_gives_no_step_and_says_so(world):
    w = world(refresh="always")
    agent = w.agent().user(SUMMARY)
    await agent.step()
    await agent.send()
    assert "this step" in w.block and "earlier calls unseen" in w.block
    assert (await agent.state())["goal"] is None


async def test_threads_are_capped_and_the_main_one_stays(world):
    w = world()
    agent = await worked(w)
    for number in range(70):
        w.now += 1
        await w.agent(id="c1", headers={"x-claude-code-agent-id": str(number)}).user("Help").send()
    state = await w.get("conversations/c1")
    assert len(state["threads"]) == 64 and state["thread"] == agent.thread
