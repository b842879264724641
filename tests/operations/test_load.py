"""Load makes the proxy slower, never wrong. Nothing here asserts a time."""

import asyncio
import time

import pytest

from proxy.ledger.deadlines import Deadlines
from proxy.ledger.ledger import Ledger
from proxy.simulator.replies import Say, ToolUse
from state_store import StoreError
from tests.operations.rigs import CHAT, OPENING, PATIENT
from tests.support.agent import everywhere
from tests.support.world import blocks_in, extends

APPENDING = {"mode": "append", "refresh": "always"}


def counting(monkeypatch, holder, method):
    calls, original = [], getattr(holder, method)
    monkeypatch.setattr(holder, method, lambda *given, **named: calls.append(given) or original(*given, **named))
    return calls


def failing(monkeypatch, w, *methods):
    async def fail(*_):
        raise StoreError("down")

    for method in methods:
        monkeypatch.setattr(w.runtime.store, method, fail)


async def test_our_own_work_does_not_count_against_the_stores_deadline():
    async def answers_once_we_are_free():
        for _ in range(6):
            until = time.process_time() + 0.05
            while time.process_time() < until:
                pass
            await asyncio.sleep(0.001)
        return "answer"

    assert await Deadlines().run(answers_once_we_are_free, 0.1) == "answer"


async def test_a_queue_does_not_wait_in_turns_for_a_silent_store():
    deadlines, started = Deadlines(), []

    async def never():
        started.append(True)
        await asyncio.Event().wait()

    results = await asyncio.gather(*(deadlines.run(never, 0.01) for _ in range(500)), return_exceptions=True)
    assert all(isinstance(each, StoreError) for each in results) and len(started) == 64


async def test_sub_agents_under_one_id_never_race_for_the_head(world, redis_server, monkeypatch):
    w = world(top={"store": redis_server.url, **PATIENT})
    agents = [w.agent(id="c1", headers={"x-claude-code-agent-id": str(n)}).user(f"Task {n}") for n in range(50)]
    writes = counting(monkeypatch, w.runtime.store, "write")
    await asyncio.gather(*(agent.send() for agent in agents))
    assert len([batch for _, batch in writes if batch.swap]) <= 2 * len(agents)
    assert len((await w.get("conversations/c1"))["threads"]) == 50


async def test_a_burst_on_redis_gets_exactly_the_rate_in_few_writes(world, redis_server, monkeypatch):
    w = world(top={"store": redis_server.url, **PATIENT}, requests_per_minute=100)
    writes = counting(monkeypatch, w.runtime.store, "write")
    answers = await asyncio.gather(*(w.http.post(CHAT, json=OPENING) for _ in range(300)))
    assert sum(answer.status_code == 200 for answer in answers) == 100
    assert len([scope for scope, _ in writes if scope.name == "load"]) <= 3


async def test_a_request_that_leaves_the_queue_holds_no_place(world, redis_server):
    tenant = world(top={"store": redis_server.url}, max_concurrent=5).runtime.tenants.by_name["default"]
    entering = [asyncio.create_task(tenant.limiter.enter(tenant.settings, 60)) for _ in range(4)]
    await asyncio.sleep(0)
    entering[1].cancel()
    await entering[0]
    entering[2].cancel()
    await entering[3]
    assert tenant.limiter.running == 2


async def test_a_cold_replica_reads_a_long_thread_in_few_round_trips(world, redis_server, monkeypatch):
    warm, cold = (world(top={"store": redis_server.url, **PATIENT}, **APPENDING) for _ in range(2))
    agent = warm.agent(id="c1").user("Fix it")
    for _ in range(200):
        await agent.step()
    commands, agent.world = counting(monkeypatch, cold.runtime.store._redis, "execute_command"), cold
    await agent.send()
    assert extends(cold.seen[-1], warm.seen[-1]) and len(commands) <= 9


async def test_a_part_of_the_kept_blocks_is_never_taken_for_the_whole(world, shared_store, monkeypatch):
    first, second = (world(top={"store": shared_store, **PATIENT}, **APPENDING) for _ in range(2))
    agent = first.agent(id="c1").user("Fix it")
    for agent.world in (*[first] * 4, *[second] * 3):
        await agent.step()
    last_whole = second.seen[-1]
    second.runtime.ledger_cache.kept = type(second.runtime.ledger_cache.kept)(1 << 20)  # Other traffic took its place.
    with monkeypatch.context() as outage:
        failing(outage, second, "find", "get", "scan", "write")
        await agent.send(keep=False)
    assert 0 < len(blocks_in(second.seen[-1])) < 7
    await agent.send()
    assert extends(second.seen[-1], last_whole) and len(blocks_in(second.seen[-1])) == 8


async def test_an_attempt_that_landed_late_and_was_never_sent_gives_back_no_block(world, shared_store, monkeypatch):
    first, second = (world(top={"store": shared_store, **PATIENT}, **APPENDING) for _ in range(2))
    agent, write = first.agent(id="c1").user("Fix it"), first.runtime.store.write
    await agent.step()

    async def landing_too_late(scope, batch):
        await write(scope, batch)
        raise StoreError("too slow")

    with monkeypatch.context() as outage:
        outage.setattr(first.runtime.store, "write", landing_too_late)
        await agent.step()

    async def once_the_other_has_caught_up(ledger, entry):
        await first.runtime.ledger_cache.catch_up()
        return await looking_again(ledger, entry)

    looking_again, agent.world = Ledger.outcome_by_now, second
    monkeypatch.setattr(Ledger, "outcome_by_now", once_the_other_has_caught_up)
    await agent.send()
    assert extends(second.seen[-1], first.seen[-1]) and len(blocks_in(second.seen[-1])) == 2


@pytest.mark.parametrize("reads", [1, 2])
@pytest.mark.parametrize("name", ["c1", None])
async def test_an_outcome_that_lands_between_two_reads_loses_no_block(world, shared_store, monkeypatch, name, reads):
    first, second = (world(top={"store": shared_store, **PATIENT}, **APPENDING) for _ in range(2))
    agent, write, find = first.agent(id=name).user("Fix it"), first.runtime.store.write, second.runtime.store.find
    await agent.step()

    async def down_by_the_reply(scope, batch):
        if batch.only_if:
            raise StoreError("down")
        return await write(scope, batch)

    with monkeypatch.context() as outage:
        outage.setattr(first.runtime.store, "write", down_by_the_reply)
        await agent.step()

    async def as_the_other_catches_up(*asked):
        found = await find(*asked)
        if len(finds) == reads:
            await first.runtime.ledger_cache.catch_up()
        return found

    monkeypatch.setattr(second.runtime.store, "find", as_the_other_catches_up)
    finds, agent.world = counting(monkeypatch, second.runtime.store, "find"), second
    await agent.send()
    assert extends(second.seen[-1], first.seen[-1]) and len(blocks_in(second.seen[-1])) == 3


ERRORS = {
    "chat": b'data: {"error": {"message": "busy"}}\n\ndata: [DONE]\n\n',
    "responses": b'data: {"type": "response.failed", "response": {"status": "failed", "error": {"code": "busy"}}}\n\n',
    "messages": b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n',
    "gemini": b'data: {"error": {"code": 503, "message": "busy", "status": "UNAVAILABLE"}}\r\n\r\n',
}


def ending_in_an_error(w, monkeypatch, dialect):
    answer = w.provider.answer

    def broken(*request):
        whole = answer(*request)
        ends = (b"[DONE]", b"message_stop", b"response.completed")
        return whole._replace(chunks=[*(c for c in whole.chunks if not any(e in c for e in ends)), ERRORS[dialect]])

    monkeypatch.setattr(w.provider, "answer", broken)


@everywhere
@pytest.mark.parametrize("kept", ["the edited answer", "what came before the error"])
async def test_an_error_inside_a_200_is_no_answer(world, monkeypatch, dialect, kept):
    w = world(**APPENDING)
    agent = w.agent(dialect, id="c1", stream=True).user("Fix it")
    await agent.send("An answer.", keep=False)
    w.now += 700
    with monkeypatch.context() as patch:
        ending_in_an_error(w, patch, dialect)
        await agent.send(Say(calls=[ToolUse("read", {})]), keep=kept != "the edited answer")
    state = await agent.state()
    assert (state["step"], state["pending"], (await w.get("stats"))["errors"]) == (1, [], 1)
    if kept == "the edited answer":
        agent.history.append({"role": "assistant", "content": "An answer, trimmed."})
        await agent.user("Go on").send()
    else:
        await agent.results("alpha").send()
    assert extends(w.seen[-1], w.seen[0 if kept == "the edited answer" else 1])
