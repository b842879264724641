"""What an earlier version stored opens whole, and its conversations go on."""

import json
import shutil
from base64 import b64decode

import pytest
import redis

from proxy.accounting.totals import carry_over
from state_store import FORMAT_VERSION
from tests.stored_format.fixture import DEFAULTS, FOLDER
from tests.support.reports import listed
from tests.support.world import prompt_of


@pytest.fixture(params=[(version, each) for version in range(1, FORMAT_VERSION + 1) for each in ("sqlite", "redis")])
def old_store(world, request, tmp_path):
    """A world on that store, and what its writer saw."""
    version, backend = request.param
    saved = json.loads((FOLDER / f"format_{version}" / f"{backend}.json").read_text())
    if backend == "sqlite":
        url = f"sqlite:///{shutil.copy(FOLDER / f'format_{version}' / 'state.db', tmp_path)}"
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


async def test_its_totals_come_to_last_as_long_as_new_ones(old_store):
    w, saved = old_store
    for _ in range(2):
        await carry_over(w.runtime.store, "default")
        assert saved["stats"].items() <= (await w.get("stats")).items()
    w.now += 300 * 86400
    assert (await w.get("stats", since="400d"))["cache"] == saved["stats"]["cache"]
