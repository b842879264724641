"""What the first release stored opens whole, through the migrations, and its conversations go on."""

import json
import shutil
from base64 import b64decode
from pathlib import Path

import pytest
import redis
from msgspec.structs import replace

from proxy.ledger.compression import pack, unpack
from proxy.ledger.records import Outcome
from state_store import Batch, Scope, StoreError
from tests.support.reports import listed
from tests.support.world import prompt_of

FOLDER = Path(__file__).with_name("format_1")
DEFAULTS = {
    "mode": "append",
    "timestamps": True,
    "keep_history": 3,
    "serve_tools": ["todos"],
    "tools": {"bash": {"limit": 3}},
    "slots": {"path": {"from_arguments": {"tool": "read", "path": "path"}}},
    "flows": {
        "edit": {"starts_on": ["read"], "steps": [{"name": "run", "tool": "bash"}, {"name": "end", "tool": "x"}]}
    },
}


@pytest.fixture(params=["sqlite", "redis"])
def old_store(world, request, tmp_path):
    """A world on that store, and what its writer saw."""
    backend = request.param
    saved = json.loads((FOLDER / f"{backend}.json").read_text())
    if backend == "sqlite":
        url = f"sqlite:///{shutil.copy(FOLDER / 'state.db', tmp_path)}"
    else:
        with redis.Redis.from_url(url := request.getfixturevalue("redis_server").url) as client:
            for key, value in saved["keys"].items():
                client.restore(key, 0, b64decode(value))
    w = world(top={"store": url, "store_timeout": "20s"}, provider={"binds_thinking": True}, **DEFAULTS)
    w.now = saved["now"]
    return w, saved


async def test_an_old_store_opens_whole(old_store):
    w, saved = old_store
    assert saved["stats"].items() <= (await w.get("stats")).items()
    for old in saved["conversations"]:
        assert old["state"].items() <= (await w.get(f"conversations/{old['state']['id']}")).items()
        agent = w.agent(old["dialect"], id=old["id"], system="Working directory: /srv")
        agent.history = old["history"]
        await agent.send()
        assert (agent.id, agent.thread, agent.result) == (old["state"]["id"], old["state"]["thread"], "injected")
        assert [list(block) for block in prompt_of(w.seen[-1])[: len(old["prompt"])]] == old["prompt"]
        assert await agent.counts() == {"read": 1, "bash": 3} and "Read é" in w.block


async def test_filters_find_its_conversations_and_leave_their_order(old_store):
    w, _ = old_store
    w.now += 60
    rows = (await w.get("conversations"))["conversations"]
    filters = [({"alert": "open"}, "alerts"), *(({"cause": cause}, "misses") for cause in rows[0]["misses"])]
    assert len(filters) > 1
    for query, field in filters:
        assert set(await listed(w, **query)) == {row["id"] for row in rows if row[field]}
    assert await listed(w, q="ame") == ["named"] and await listed(w, since="30s") == []


async def test_a_start_makes_its_totals_last_as_long_as_new_ones(old_store):
    w, saved = old_store
    await w.runtime.migrations.complete("default")
    w.now += 300 * 86400
    assert (await w.get("stats", since="400d"))["cache"] == saved["stats"]["cache"]


async def test_a_migration_that_was_cut_short_goes_on_and_nothing_is_migrated_twice(old_store, monkeypatch):
    w, saved = old_store
    written = []

    async def start(room):
        await w.restart()
        write = w.runtime.store.write

        async def limited(scope, batch):
            if len(written) >= room:
                raise StoreError("the disk is full")
            written.append(scope)
            return await write(scope, batch)

        monkeypatch.setattr(w.runtime.store, "write", limited)
        await w.runtime.migrations.complete("default")

    with pytest.raises(StoreError):
        await start(room=2)
    for _ in range(2):
        await start(room=100)
        assert len(written) == len(set(written)) == len(saved["conversations"]) + 1  # And one day of totals.


async def test_a_damaged_conversation_keeps_no_other_from_being_found(old_store):
    w, _ = old_store
    await w.runtime.store.write(Scope("default", "other"), Batch(put={"outcome/cut": b"\x01{"}))
    assert "named" in await listed(w, cause="first_request")


@pytest.mark.parametrize(("mode", "treated"), [("observe", 0), ("append", 1)])
async def test_one_that_was_only_observed_does_not_count_as_treated(old_store, mode, treated):
    w, saved = old_store
    w.reconfigure(holdout=0.5)
    store, scope = w.runtime.store, Scope("default", "named")
    for key, stored in (await store.scan(scope, "outcome/")).items():
        outcome = unpack(Outcome, key, stored)
        drawn = replace(outcome, stats=replace(outcome.stats, group="treated", mode=mode))
        await store.write(scope, Batch(put={key: pack(drawn)}))
    assert (await w.get("stats"))["holdout"]["conversations"] == {"treated": treated, "held_out": 0}
    assert (await w.get("conversations/named"))["cache"] == saved["conversations"][0]["state"]["cache"]
