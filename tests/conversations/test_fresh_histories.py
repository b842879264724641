"""A fresh history under a known id takes over a thread only on evidence."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends


async def finished(w, dialect="chat", **options):
    agent = w.agent(dialect, **options).user("Refund Alice's order.")
    for _ in range(7):
        await agent.step()
    await agent.send("Done.")
    return agent


@everywhere
async def test_a_second_worker_under_one_id_inherits_nothing(world, dialect):
    first = await finished(w := world(refresh="always"), dialect, id="batch")
    second = w.agent(dialect, id="batch").user("Done. Now change Bob's address.")
    await second.send()
    assert second.thread != first.thread and "Alice" not in w.block and await second.counts() == {}
    assert (await w.get("conversations/batch"))["thread"] == second.thread


@pytest.mark.parametrize("as_role", ["assistant", "user"])
async def test_a_summariser_that_was_given_the_history_as_text_is_evidence(world, as_role):
    agent = await finished(w := world(), id="c1")
    summary = "七个文件已经读过，退款还没有完成，下一步是核对订单的金额和状态。"  # noqa: RUF001
    await w.agent(id="c1", system="Condense it.", tools=()).user("[User]: Refund it.").send(summary)
    thread, agent.history = agent.thread, [{"role": "user", "content": "Where were we?"}]
    agent.history.append({"role": as_role, "content": summary})
    await agent.user("Go on.").send()
    assert agent.thread == thread and await agent.counts() == {"read": 7}


async def test_another_threads_summariser_does_not_capture_a_rewind(world):
    main = await finished(w := world(), id="c1")
    helper = w.agent(id="c1").user("Run the tests")
    await helper.step("bash")
    await helper.fork().user("CRITICAL: Respond with TEXT ONLY.").send()
    thread, main.history = main.thread, main.history[:3]
    await main.send()
    assert main.thread == thread and await main.counts() == {"read": 1}


@pytest.mark.parametrize("opening", ["This session is being continued from another.", "Refund Alice's order."])
@pytest.mark.parametrize("key", ["ann", "bo"])
async def test_under_a_clients_session_nothing_passes_to_another_key(world, opening, key):
    first = await finished(w := world(), headers={"x-session-id": "s", "authorization": "Bearer ann"})
    second = w.agent(headers={"x-session-id": "s", "authorization": f"Bearer {key}"}).user(opening)
    await second.send()
    assert (second.thread == first.thread) == (key == "ann")


async def test_a_key_that_is_renewed_keeps_its_thread(world):
    agent = await finished(world(), headers={"x-session-id": "s", "authorization": "Bearer old"})
    thread, agent.headers["authorization"] = agent.thread, "Bearer new"
    await agent.user("Go on").send()
    assert agent.thread == thread and await agent.counts() == {"read": 7}


async def test_a_named_thread_is_taken_over_and_never_shared(world):
    w = world(refresh="always")
    first, second = [await finished(w, id="c1", headers={"x-agentbar-thread": name}) for name in ("a", "b")]
    assert (first.thread, second.thread) == ("a", "b")
    first.history = []
    await first.user("Now change the address.").step("bash")
    for _ in range(6):
        await first.step("bash")
    assert await first.counts() == {"read": 7, "bash": 6} and await second.counts() == {"read": 7}
    assert "change the address" in w.block


@everywhere
@pytest.mark.parametrize("name", ["c1", None])
async def test_a_message_that_ends_each_request_and_then_goes_hides_no_loop(world, dialect, name):
    w, threads = world(), set()
    agent = w.agent(dialect, id=name).user("Fix it")
    for number in range(8):
        await agent.user(f"<memory>Tabs, at step {number}</memory>").send(
            Say(calls=[ToolUse("read", {}, f"call_{number}")]), keep=False
        )
        threads.add((agent.id, agent.thread))
        agent.history.pop()
        agent.keep(agent.reply)
        agent.results("Error: no such file")
    state = await agent.state()
    assert len(threads) == 1 and state["tools"]["read"] == {"calls": 7, "failures": 7}
    assert "failing" in [alert["kind"] for alert in state["alerts"]] and "Tabs" not in w.block


async def test_two_messages_of_the_user_that_both_stay_are_both_the_users(world):
    w = world(mode="append", refresh="always")
    agent = w.agent().user("Fix it").user("And be quick")
    for _ in range(7):
        await agent.step()
    assert "be quick" in blocks_in(w.seen[-1])[-1] and extends(w.seen[-1], w.seen[0])


async def test_a_summary_goes_to_the_worker_whose_reply_it_quotes(world):
    first = await finished(w := world(), id="c1")
    await first.user("And?").send("The refund is prepared, and waits for the bank.")
    await w.agent(id="c1").user("Change Bob's address.").step("bash")
    first.history = []
    await first.user("This session is being continued. The refund is prepared, and waits for the bank.").send()
    assert await first.counts() == {"read": 7}
