"""Slots, flows, the served plan and limited calls belong to the conversation that the app has named."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from state_store import Batch, Scope, StoreError
from tests.support.agent import everywhere

SHOP = {
    "serve_tools": ["slots", "todos"],
    "slots": {"order": {"from_arguments": {"tool": "get_order", "path": "id"}}, "pin": {"secret": True}, "note": {}},
    "flows": {
        "refund": {
            "starts_on": ["get_order"],
            "steps": [{"name": "check", "tool": "get_order"}, {"name": "pay", "tool": "refund"}],
        }
    },
    "tools": {"refund": {"limit": 3, "per": "id"}},
}


def run(w, words, dialect="chat", **options):
    return w.agent(dialect, **{"id": "ticket"} | options, tools=("get_order", "refund")).user(words)


def setting(**slots):
    return Say(calls=[ToolUse("set_slots", slots)])


@everywhere
@pytest.mark.parametrize("next_words", ["Is it done?", "Refund order 7"])
async def test_a_run_that_dies_awaiting_a_call_leaves_word_of_it(world, dialect, next_words):
    first = run(w := world(**SHOP), "Refund order 7", dialect)
    await first.step("get_order", {"id": 7})
    await first.send(Say(calls=[ToolUse("refund", {"id": 7})]))
    second = run(w, next_words, dialect)
    await second.step("get_order", {"id": 7})
    await second.send(Say(calls=[ToolUse("refund", {"id": 7})]))
    assert 'unknown: refund {"id": 7} was called' in w.block and 'refund for "7": 2 more allowed' in w.block
    assert "step 2 of 2: pay" in w.block
    await second.results('{"success": true}').send()
    assert "unknown" not in w.block and 'refund for "7": 1 more allowed' in w.block


async def test_a_retry_leaves_no_word_of_the_reply_that_it_replaces(world):
    agent = run(w := world(**SHOP), "Refund order 7")
    for _ in range(2):
        await agent.send(Say(calls=[ToolUse("refund", {"id": 7})]), keep=False)
    assert w.seen[0].body == w.seen[1].body


@pytest.mark.parametrize("call_id", ["call_0", None])
async def test_a_limit_counts_every_run_once(world, call_id):
    w = world(**SHOP)
    for number in range(2):
        agent = run(w, f"Try {number}")
        await agent.step("refund", {"id": 7}, call_id=call_id)
        await agent.send(keep=False)
        await agent.send()
    await run(w, "And now?").send()
    assert (await w.get("conversations/ticket"))["limits"] == [
        {"tool": "refund", "value": "7", "used": 2, "allowed": 3}
    ]


async def test_threads_that_run_at_once_do_not_undo_each_other(world):
    w = world(**SHOP)
    first, second = run(w, "Take the note"), run(w, "Find the order")
    await second.step("get_order", {"id": 7})
    sending = w.provider.handle_async_request

    async def after_the_other_has_moved(request):
        del w.provider.handle_async_request
        script = w.provider.script
        await second.send()
        w.provider.script = script
        return await sending(request)

    w.provider.handle_async_request = after_the_other_has_moved
    await first.send(setting(note="urgent"), "Noted.")
    for agent in (first, second):
        await agent.user("Go on").send()
        assert 'note = "urgent"' in w.block and 'order = "7"' in w.block


async def test_the_served_plan_and_secrets_are_shared_and_a_clients_own_plan_is_not(world):
    w, plan = world(**SHOP), {"todos": [{"content": "Call back", "status": "pending"}]}
    await run(w, "Plan it").send(Say(calls=[ToolUse("rewrite_todo_list", plan)]), setting(pin="swordfish"), "Planned.")
    second = run(w, "Go on")
    await second.step("write_todos", {"todos": [{"content": "Guess swordfish", "status": "pending"}]})
    assert "Call back" in w.block
    await second.send()
    assert "Guess [redacted]" in w.block
    await run(w, "Where are we?").send()
    assert "Call back" in w.block and "Guess" not in w.block


async def test_a_clients_session_shares_no_task(world):
    w, session = world(**SHOP, refresh="always"), {"id": None, "headers": {"x-session-id": "s"}}
    await run(w, "Take the note", **session).send(setting(note="urgent"), "Noted.")
    await run(w, "Hello", **session).send()
    assert "urgent" not in w.block


async def test_a_conversation_without_a_task_record_has_it_in_its_latest_thread(world):
    await run(w := world(**SHOP), "Hello there", system="Sort requests.").send()
    await run(w, "Take the note").send(setting(note="urgent"), "Noted.")
    store, scope = w.runtime.store, Scope("default", "ticket")
    records = {key: value for key, value in (await store.scan(scope, "")).items() if key != "task"}
    await store.erase(scope)
    await store.write(scope, Batch(records))
    await run(w, "Hello").send()
    assert 'note = "urgent"' in w.block


async def test_a_run_that_dies_at_its_first_call_and_is_run_again_is_warned(world):
    w = world(**SHOP)
    await run(w, "Refund order 7").send(setting(note="broken"), Say(calls=[ToolUse("refund", {"id": 7})]))
    w.now += 60
    await run(w, "Refund order 7").send()
    assert "unknown: refund" in w.block and "2 more allowed" in w.block and 'note = "broken"' in w.block


async def test_a_rewind_undoes_nothing_that_another_thread_has_set(world):
    first = run(w := world(**SHOP), "Find the order")
    await first.send("Which?")
    await run(w, "Take the note").send(setting(note="urgent"), "Noted.")
    await first.user("Number 7").step("get_order", {"id": 7})
    await first.send()
    del first.history[2:]
    await first.user("No, wait").send()
    assert 'note = "urgent"' in w.block


async def test_a_call_that_another_agent_answers_is_counted_once(world):
    agent = run(w := world(**SHOP), "Refund order 7")
    await agent.step("refund", {"id": 7})
    agent.system, agent.tools = "Say goodbye.", ("close",)
    await agent.send()
    assert "unknown" not in w.block and "2 more allowed" in w.block


async def test_what_a_reply_changed_is_written_once_the_store_is_back(world, monkeypatch):
    w = world(**SHOP)
    answer = w.provider.answer

    async def fail(*_):
        raise StoreError("down")

    monkeypatch.setattr(
        w.provider, "answer", lambda *request: monkeypatch.setattr(w.runtime.store, "write", fail) or answer(*request)
    )
    await run(w, "Refund order 7").send(setting(note="broken"), Say(calls=[ToolUse("refund", {"id": 7})]))
    monkeypatch.undo()
    await run(w, "Is it done?").send()
    assert "unknown: refund" in w.block and 'note = "broken"' in w.block


async def test_a_yes_stays_with_its_order_while_another_thread_opens_the_next(world):
    steps = [
        {"name": "check", "tool": "get_order"},
        {"name": "ask", "needs": ["note"]},
        {"name": "pay", "tool": "refund"},
    ]
    w = world(**SHOP | {"flows": {"refund": {"starts_on": ["get_order"], "key": "order", "steps": steps}}})
    first, second = run(w, "Refund 7"), run(w, "Refund 8")
    await first.step("get_order", {"id": 7})
    await second.step("get_order", {"id": 8})
    sending = w.provider.handle_async_request

    async def after_the_other_has_moved(request):
        del w.provider.handle_async_request
        script = w.provider.script
        await second.send()
        w.provider.script = script
        return await sending(request)

    w.provider.handle_async_request = after_the_other_has_moved
    await first.send(setting(note="yes"), "Noted.")
    flows = (await w.get("conversations/ticket"))["flows"]
    assert {each["key"]: each["step"] for each in flows} == {7: "pay", 8: "ask"}
