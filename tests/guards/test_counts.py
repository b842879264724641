"""A limit's count is exact: over a tenant, past every cap, between agents, and for calls that never ran."""

import json

import pytest

from injectors.calls import rule_key
from injectors.guards import Count
from injectors.text import short_digest
from proxy.ledger.compression import pack
from proxy.simulator.replies import Say, ToolUse
from state_store import Batch, Scope, StoreError
from tests.guards.desk import CANCELLING, ONE_CALL, calling, failing, got, start
from tests.guards.test_places import ONCE_A_SHOP, TWO_CALLS, on_the_server
from tests.support.agent import everywhere
from tests.support.stored import texts_in

DAY = 86400
DECLINED = "Tool execution was not approved."
SHOP_A, SHOP_B = ("phone", {"shop": "shop A"}), ("phone", {"shop": "shop B"})
named_and_not = pytest.mark.parametrize("conversation", ["c1", None])
in_both_scopes = pytest.mark.parametrize("scope", ["conversation", "tenant"])


def limited(scope="tenant", limit=1):
    return {"enforce": ["limits"], "tools": {"phone": {"limit": limit, "per": "shop", "scope": scope}}}


async def released(agent, *calls, keep=True):
    assert (await agent.send(calling(*calls), "No.", keep=keep)).status_code == 200
    return [(call.name, call.value) for call in agent.reader.calls_in(agent.reply)]


@everywhere
@pytest.mark.parametrize("ids", [("c1", "c2"), (None, None)])
@pytest.mark.parametrize("is_answered", [False, True])
async def test_a_tenants_limit_counts_over_its_conversations(world, dialect, ids, is_answered):
    first = start(w := world(**limited()), dialect, id=ids[0])
    assert await released(first, SHOP_A) == [SHOP_A]
    if is_answered:
        await first.results("rang").send()
    assert await released(start(w, dialect, id=ids[1]).user("Again"), SHOP_A, SHOP_B) == [SHOP_B]


@everywhere
@pytest.mark.parametrize("call_id", [None, "call_0", "a_long_id_that_recurs"])
async def test_each_call_counts_once_over_a_tenant_whatever_its_id(world, dialect, call_id):
    w, calls = world(**limited(limit=3)), []
    for ticket in range(5):
        agent = start(w, dialect, id=f"c{ticket}", headers={"x-agentbar-thread": "main"})
        await agent.send(Say(calls=[ToolUse(*SHOP_A, call_id)]), "No.")
        calls += got(agent)
        await (agent.results("rang") if agent.calls else agent.user("Why?")).send()
    assert calls == ["phone"] * 3


async def test_a_whole_number_is_one_value_however_it_is_written(world):
    calls = [("phone", {"shop": shop}) for shop in (7, 7.0, "7", 7.5)]
    assert await released(start(world(**limited())), *calls) == [calls[0], calls[3]]


@named_and_not
async def test_a_retry_gets_a_tenants_call_again_or_frees_it(world, conversation):
    await (agent := start(w := world(**limited()), id=conversation)).step("email")
    for call in (SHOP_A, SHOP_A, SHOP_B):
        assert await released(agent, call, keep=False) == [call]
    assert await released(start(w, id="c2"), SHOP_A, SHOP_B) == [SHOP_A]


async def test_a_tenants_count_outlasts_erasure_and_retention_and_holds_no_words(world, tmp_path):
    w = world(top={"store": f"sqlite:///{tmp_path}/state.db", "retention": "1h", "stats_retention": "1d"}, **limited())
    await (first := start(w, id="ticket-1")).step(*SHOP_A)
    await first.send(calling(SHOP_B))
    assert (await w.admin("DELETE", "conversations/ticket-1")).is_success
    store = w.runtime.store
    kept = [await store.scan(Scope("default/limits", name), "") for name in await store.recent("default/limits", 9)]
    assert len(kept) == 2 and "shop" not in str(kept) and "ticket" not in str(kept)
    for days, calls in [(399, []), (2, [SHOP_A, SHOP_B])]:
        w.now += days * DAY
        await store.maintain()
        assert await released(start(w, id=f"after-{days}"), SHOP_A, SHOP_B) == calls


@pytest.mark.parametrize("tool", [{"limit": 1}, {"per": "shop"}])
def test_a_scope_needs_a_limit_and_its_argument(world, tool):
    with pytest.raises(ValueError, match="needs `limit` and `per`"):
        world(tools={"phone": tool | {"scope": "tenant"}})


@everywhere
@pytest.mark.parametrize("differ_in", ["system", "tools"])
async def test_other_agents_with_the_same_task_are_no_retries(world, dialect, differ_in):
    w = world(**ONE_CALL)
    agents = [start(w, dialect, **{differ_in: {"system": n, "tools": ("phone", n)}[differ_in]}) for n in "abcd"]
    assert [len(await released(agent, "phone", keep=False)) for agent in agents] == [1, 0, 0, 0]
    assert len(await released(agents[0], "phone")) == 1


async def test_other_agents_do_not_make_a_late_rerun_a_retry(world):
    w, calls = world(**ONE_CALL), []
    for name in "abcaa":
        calls += await released(start(w, system=name), "phone")
        w.now += 10
    assert len(calls) == 1


@named_and_not
@pytest.mark.parametrize("has_seen_them", [False, True])
@pytest.mark.parametrize("moves", [False, True])
async def test_a_limit_forgets_none_of_many_calls(world, conversation, has_seen_them, moves):
    agent = start(world(**ONCE_A_SHOP) if has_seen_them else world(), id=conversation)
    assert len(await released(agent, SHOP_A, *(("phone", {"shop": n}) for n in range(230)))) == 231
    agent.world = agent.world if has_seen_them else world(**ONCE_A_SHOP)
    await agent.results(*["rang"] * 231).step("email")
    agent = agent.fork(system="You escalate.", tools=("phone",)) if moves else agent
    assert await released(agent, SHOP_A, SHOP_B) == [SHOP_B]


@everywhere
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(("scope", "other"), [("conversation", "c1"), ("tenant", "c2")])
async def test_of_many_calls_only_those_without_a_place_are_refused(world, dialect, stream, scope, other):
    w, calls = world(**limited(scope)), [("phone", {"shop": n}) for n in range(70)]
    first, second = start(w, dialect, stream=stream), start(w, dialect, stream=stream, id=other, system="You escalate.")
    assert await released(first, *calls[3::11]) == calls[3::11]
    assert await released(second, *calls, calls[40]) == [call for call in calls if call not in calls[3::11]]
    assert await released(start(w, dialect, id=other, system="You check."), *calls) == []


@pytest.mark.parametrize("stream", [False, True])
async def test_many_calls_take_their_places_in_a_few_writes(world, monkeypatch, stream):
    w, writes = world(**ONCE_A_SHOP), []
    write = w.runtime.store.write
    monkeypatch.setattr(w.runtime.store, "write", lambda *each: writes.append(each) or write(*each))
    assert len(await released(start(w, stream=stream), *(("phone", {"shop": n}) for n in range(300)))) == 300
    assert len(writes) < 100


@pytest.mark.parametrize("fault", ["a rival comes first", "its answer is lost"])
async def test_a_batch_that_is_written_in_vain_keeps_no_place(world, monkeypatch, fault):
    w, batches, calls = world(**ONCE_A_SHOP), [], [("phone", {"shop": n}) for n in range(3)]
    write = w.runtime.store.write

    async def racing(where, batch):
        if batches or not (w.seen and batch.swap and batch.swap.key == "task"):
            return await write(where, batch)
        batches.append(batch)
        if fault == "a rival comes first":  # With a call that the task has forgotten.
            await write(where, Batch({f"count/{short_digest('phone')}{rule_key('1')}": pack(Count(calls=["theirs"]))}))
            return await write(where, batch)
        await write(where, batch)
        raise StoreError("timed out")

    monkeypatch.setattr(w.runtime.store, "write", racing)
    assert await released(start(w), *calls) == (calls[::2] if fault == "a rival comes first" else calls)
    await w.runtime.ledger_cache.catch_up()
    assert batches and await released(start(w, system="You escalate."), *calls) == []


async def test_a_call_that_is_counted_while_the_task_still_reserves_it_takes_one_place(world, monkeypatch):
    first = start(w := world(**limited("conversation", 2)))
    await first.send(calling(SHOP_A))
    write = w.runtime.store.write

    async def failing_the_task(where, batch):
        if batch.swap and batch.swap.key == "task":
            raise StoreError("timed out")
        return await write(where, batch)

    with monkeypatch.context() as patch:
        patch.setattr(w.runtime.store, "write", failing_the_task)
        await first.results("rang").send()
    assert await released(start(w, system="You escalate."), SHOP_A, SHOP_A) == [SHOP_A]


async def test_what_a_request_stores_does_not_grow_with_the_calls_before_it(world):
    agent, sizes = start(w := world(**ONCE_A_SHOP)), []
    for batch in range(1, 6):
        await agent.send(calling(*(("phone", {"shop": batch * 1000 + n}) for n in range(210))))
        await agent.results(*["rang"] * 210).send()
        agent.user("Go on")
        texts = await texts_in(w.runtime.store, Scope("default", "c1"))
        sizes.append(max(len(text) for key, text in texts.items() if key.startswith("attempt/")))
    assert sizes[-1] < sizes[2] * 1.05


@pytest.mark.parametrize("order", [list, reversed])
async def test_each_of_many_results_goes_to_its_own_call(world, order):
    agent = start(world(**CANCELLING))
    await agent.send(calling(*(("get_booking", {"booking": n}) for n in range(300))))
    agent.results(*(json.dumps({"insured": n == 0}) for n in range(300)))
    agent.history[-300:] = order(agent.history[-300:])
    calls = [("cancel_booking", {"booking": n}) for n in (0, 43, 299)]
    assert await released(agent, *calls) == calls[:1]


@named_and_not
@pytest.mark.parametrize("is_held", [False, True])
@pytest.mark.parametrize("rules", [ONE_CALL, ONCE_A_SHOP, limited()], ids=["plain", "per", "tenant"])
async def test_a_call_that_a_person_declined_does_not_count(world, conversation, is_held, rules):
    agent, counts = start(world(**rules), "responses", id=conversation), []
    for result in (DECLINED, DECLINED, "Error: no answer", "rang"):
        counts.append(len(await released(agent, SHOP_A)))
        (on_the_server(agent) if is_held else agent).results(*[result] * len(agent.calls))
    assert counts == [1, 1, 1, 0]


async def test_a_decline_in_one_branch_frees_no_call_that_ran_in_another(world):
    await (agent := start(world(**ONE_CALL))).send(calling("phone"))
    twin = agent.fork()
    await agent.results("rang").send()
    assert await released(twin.results(DECLINED), "phone") == []


@pytest.mark.parametrize(("scope", "record"), [("conversation", "task"), ("tenant", "task"), ("tenant", "count")])
@pytest.mark.parametrize("lands", ["at once", "after it is given back"])
async def test_a_write_that_the_store_took_too_late_keeps_no_place(world, monkeypatch, scope, lands, record):
    w, late = world(**limited(scope)), []
    write = w.runtime.store.write

    async def timing_out(where, batch):
        if late or not (w.seen and batch.swap and batch.swap.key.startswith(record)):
            return await write(where, batch)
        late.extend([where, batch])
        if lands == "at once":
            await write(where, batch)
        raise StoreError("timed out")

    monkeypatch.setattr(w.runtime.store, "write", timing_out)
    assert await released(start(w), SHOP_A) == []
    await w.runtime.ledger_cache.catch_up()
    await write(*late)
    assert await released(start(w).user("Try again"), SHOP_A, SHOP_A) == [SHOP_A]


@named_and_not
@pytest.mark.parametrize("key", ["phone", "ph*"])
async def test_the_tools_that_one_key_names_share_its_count(world, conversation, key):
    names = ("phone", "mcp__north__phone", "mcp__south__phone")
    agent = start(world(enforce=["limits"], tools={key: TWO_CALLS["tools"]["phone"]}), id=conversation, tools=names)
    await agent.step(names[1])
    assert await released(agent, names[2], names[0]) == [(names[2], {})]


@everywhere
async def test_what_one_agent_has_checked_holds_for_the_next_until_a_later_result_undoes_it(world, dialect):
    w, booking = world(**CANCELLING), {"booking": "B7"}
    checker = start(w, dialect, system="You check.", tools=("get_booking",))
    clerk = w.agent(dialect, id="c1", system="You cancel.", tools=("cancel_booking",))
    for result, count in [('{"insured": true}', 1), ("Error: gone", 0), ('{"insured": true}', 1), ("{}", 0)]:
        await checker.step("get_booking", booking, result)
        await checker.send()
        checker.user("Again")
        assert len(await released(clerk.user("Cancel B7"), ("cancel_booking", booking))) == count
        clerk.results(*["done"] * count) if count else None
        assert await released(start(w, dialect, id="c2"), ("cancel_booking", booking)) == []


async def test_another_agents_reply_from_an_outage_frees_no_place(world):
    await start(w := world(**ONE_CALL)).send(calling("phone"))
    with failing(w, "down"):
        await (other := start(w, system="You escalate.")).step("email")
    assert await released(other, "phone") == []


@named_and_not
@pytest.mark.parametrize("outage", [[0], [2], [1, 2]])
async def test_a_held_history_keeps_its_limits_through_an_outage(world, conversation, outage):
    agent, phoned = start(w := world(**ONCE_A_SHOP), "responses", id=conversation), 0
    for step in range(3):
        with failing(w, step in outage and "down"):
            phoned += len(await released(agent, SHOP_A, "email")) - 1
        on_the_server(agent).results(*["ok"] * len(agent.calls))
    assert phoned == 1 and await released(agent, SHOP_A, SHOP_B) == [SHOP_B]


async def test_so_does_a_named_one_whose_turn_no_process_remembers(world, tmp_path):
    rules = {"enforce": ["limits", "requires"], "tools": ONCE_A_SHOP["tools"] | CANCELLING["tools"]}
    w, other = (world(top={"store": f"sqlite:///{tmp_path}/state.db"}, **rules) for _ in range(2))
    agent, lookup = start(w, "responses"), ("get_booking", {"booking": "B7"})
    await agent.send(calling(SHOP_A, lookup))
    await on_the_server(agent).results("rang", '{"insured": true}').send(calling(lookup))
    agent.world = other
    with failing(other, "down"):
        await on_the_server(agent).results('{"insured": false}').send()
    agent.world = w
    for calls in ([SHOP_B], []):
        assert (
            await released(
                on_the_server(agent).results(*["rang"] * len(agent.calls)).user("Go on"),
                SHOP_A,
                SHOP_B,
                ("cancel_booking", lookup[1]),
            )
            == calls
        )


async def test_hidden_turns_that_never_came_through_us_still_stop_limited_calls(world):
    agent = start(world(**ONE_CALL), "responses", previous_response_id="resp_from_elsewhere")
    for _ in range(2):
        assert await released(agent, "phone") == []
        on_the_server(agent).user("Go on")


@named_and_not
async def test_a_script_that_a_person_declined_does_not_count(world, conversation):
    agent, counts = start(world(**ONCE_A_SHOP), "responses", id=conversation, tools=("exec",)), []
    for result in (DECLINED, "Script completed", ""):
        counts.append(len(await released(agent, ("exec", 'await tools.phone({shop: "A"})'))))
        agent.results(*[result] * len(agent.calls))
    assert counts == [1, 1, 0]
