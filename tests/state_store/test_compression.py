"""An attempt is stored as what has changed since an earlier one, and still reads whole in any process."""

import pytest

from proxy.ledger.compression import base_key, compress, unpack, unseal
from proxy.ledger.records import Head
from state_store import Batch, Scope, StoreError
from tests.support.stored import everything_in, texts_in
from tests.support.world import extends

SCOPE = Scope("default", "c1")


@pytest.fixture(params=["sqlite", "redis"])
def w(world, request, tmp_path):
    url = f"sqlite:///{tmp_path}/state.db" if request.param == "sqlite" else request.getfixturevalue("redis_server").url
    return world(top={"store": url, "store_timeout": "20s"}, mode="append", refresh="always")


async def edit(agent, numbers):
    for number in numbers:
        await agent.step("Edit", {"file_path": f"/srv/app/module_{number}.py", "old_string": "a", "new_string": "b"})


async def test_a_long_run_stores_a_fraction_of_its_states(w):
    await edit(w.agent(id="c1", tools=("Edit",)).user("Rename it"), range(40))
    records, texts = await w.runtime.store.scan(SCOPE, "attempt/"), await texts_in(w.runtime.store, SCOPE)
    assert sum(map(len, records.values())) < sum(len(texts[key]) for key in records) / 3
    bases = {base_key(record) for record in records.values()} - {""}
    assert len(bases) == 3 and not any(base_key(records[key]) for key in bases)


async def test_a_new_process_goes_on_from_any_step(w):
    agent, branches = w.agent(id="c1", tools=("Edit",)).user("Rename it"), []
    for number in range(20):
        await edit(agent, [number])
        branches.append((agent.fork(), w.seen[-1]))
    for calls, (branch, before) in enumerate(branches, 1):
        await w.restart()
        await branch.send()
        assert extends(w.seen[-1], before) and f"Edit {calls}" in w.block
    assert all(step["block"] for step in (await w.get("conversations/c1/steps"))["steps"])


async def test_a_step_whose_base_an_erasure_has_changed_is_passed_over(w):
    await edit(agent := w.agent(id="c1", tools=("Edit",)).user("Rename it"), range(10))
    (base,) = set(map(base_key, (await w.runtime.store.scan(SCOPE, "attempt/")).values())) - {""}
    text = (await texts_in(w.runtime.store, SCOPE))[base]
    await w.runtime.store.write(SCOPE, Batch(put={base: compress(text.replace(b"Rename it", b"Erased"))}))
    await w.restart()
    await agent.send()
    assert agent.result == "injected" and "Edit 10" in w.block


@pytest.mark.parametrize("erased", ["c1", "first"])
async def test_a_base_that_is_erased_while_a_step_is_written_costs_no_later_step(w, monkeypatch, erased):
    await w.agent(id="first", tools=()).user("Name the customer").send("It is Zhang.")
    agent = w.agent(id="c1", tools=("Edit",), headers={"x-agentbar-parent": "first"}).user("Rename it")
    await edit(agent, range(8))
    write = w.runtime.store.write

    async def just_afterwards(scope, batch):
        monkeypatch.undo()
        assert (await w.admin("DELETE", f"conversations/{erased}")).status_code == 204
        return await write(scope, batch)

    monkeypatch.setattr(w.runtime.store, "write", just_afterwards)
    await edit(agent, range(8, 12))
    before = w.seen[-1]
    assert ("Zhang" in w.block) == (erased != "first")
    await w.restart()
    assert await agent.counts() == {"Edit": 11}
    await agent.send()
    assert extends(w.seen[-1], before) and "Edit 12" in w.block


async def test_a_damaged_step_is_named_and_the_one_before_stands_in(w, caplog):
    await edit(agent := w.agent(id="c1", tools=("Edit",)).user("Rename it"), range(10))
    key = f"attempt/{unpack(Head, 'head', (await w.runtime.store.get(SCOPE, ['head']))['head']).main().attempt}"
    await w.runtime.store.write(SCOPE, Batch(put={key: (await w.runtime.store.get(SCOPE, [key]))[key][:-3]}))
    assert await agent.counts() == {"Edit": 8} and caplog.records[0].fields == {"record": key}
    await agent.send()
    assert agent.result == "injected" and "Edit 10" in w.block


async def damage(w, keys):
    records = await w.runtime.store.get(SCOPE, keys)
    await w.runtime.store.write(SCOPE, Batch(put={key: record[:-3] for key, record in records.items()}))
    await w.restart()


async def test_a_damaged_base_gives_no_empty_state(w):
    await edit(w.agent(id="c1", tools=("Edit",)).user("Rename it"), range(10))
    await damage(w, list(map(base_key, (await w.runtime.store.scan(SCOPE, "attempt/")).values())))
    response = await w.admin("GET", "conversations/c1")
    assert response.status_code == 503 and "damaged" in response.text


@pytest.mark.parametrize("kind", ["bases", "attempt/", "outcome/", "kept/"])
async def test_the_history_makes_up_for_damaged_steps(w, caplog, kind):
    await edit(agent := w.agent(id="c1", tools=("Edit",)).user("Rename it"), range(10))
    bases = set(map(base_key, (await w.runtime.store.scan(SCOPE, "attempt/")).values())) - {""}
    await damage(w, keys := list(bases if kind == "bases" else await w.runtime.store.scan(SCOPE, kind)))
    await edit(agent, [10])
    assert agent.result == "injected" and "Edit 10" in w.block
    assert any(getattr(each, "fields", {}).get("record") in keys for each in caplog.records)
    await agent.send()
    assert extends(w.seen[-1], w.seen[-2]) and await agent.counts() == {"Edit": 11}


@pytest.mark.parametrize("kind", ["attempt/", "outcome/", "kept/"])
async def test_an_heirs_damaged_steps_go_with_its_ancestor(w, kind):
    await w.agent(id="first", tools=()).user("Name the customer").send("It is Zhang.")
    await edit(w.agent(id="c1", tools=("Edit",), headers={"x-agentbar-parent": "first"}).user("Rename it"), range(3))
    await damage(w, list(await w.runtime.store.scan(SCOPE, kind)))
    assert (await w.admin("DELETE", "conversations/first")).status_code == 204
    assert not await w.runtime.store.scan(SCOPE, kind) and "Zhang" not in await everything_in(w.runtime.store)


async def test_an_erasure_reaches_a_hand_off_in_a_base(w):
    await w.agent(id="first", tools=()).user("Name the customer").send("It is Zhang.")
    heir = w.agent(id="c1", tools=("Edit",), headers={"x-agentbar-parent": "first"}).user("Rename it")
    await edit(heir, range(20))
    assert "Zhang" in await everything_in(w.runtime.store)
    assert (await w.admin("DELETE", "conversations/first")).status_code == 204
    await edit(heir, [20])
    assert "Zhang" not in await everything_in(w.runtime.store) and "Edit 20" in w.block


def test_a_compressed_record_that_is_cut_or_changed_is_named():
    record = compress(b'{"said":"so"}' * 50)
    assert unseal("kept/1", record) == b'{"said":"so"}' * 50
    for damaged in (record[:-3], record[:-1] + bytes([record[-1] ^ 1]), record[:2], record[:1]):
        with pytest.raises(StoreError, match="'kept/1' is damaged"):
            unseal("kept/1", damaged)
