import pytest

from proxy.ledger.compression import seal, unseal
from state_store import FORMAT_VERSION, Batch, NewerFormatError, Scope, StoreError
from tests.support.world import blocks_in

SCOPE = Scope("default", "c1")
NEWER = bytes([FORMAT_VERSION + 1]) + b"what a later version writes"


def test_a_record_is_read_only_in_a_known_format():
    assert unseal("head", seal(b"{}")) == b"{}"
    with pytest.raises(NewerFormatError, match=f"'head' has store format {FORMAT_VERSION + 1}"):
        unseal("head", NEWER)
    with pytest.raises(StoreError, match="'head' is damaged"):
        unseal("head", b"")


@pytest.mark.parametrize("backend", ["memory", "sqlite", "redis"])
@pytest.mark.parametrize("spoiled", ["head", "facts", "attempt/"])
async def test_the_proxy_names_a_newer_record_answers_without_it_and_leaves_it(
    world, request, tmp_path, caplog, backend, spoiled
):
    urls = {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/state.db"}
    w = world(
        top={"store": urls.get(backend) or request.getfixturevalue("redis_server").url, "store_timeout": 60},
        refresh="always",
    )
    agent, store = w.agent(id="c1").user("Fix it"), w.runtime.store
    await agent.step()
    await store.write(SCOPE, Batch(put=dict.fromkeys(await store.scan(SCOPE, spoiled) or [spoiled], NEWER)))
    before = await store.scan(SCOPE, "")

    await agent.step()
    assert "newer_format" in agent.result
    assert "tools: read 1" in blocks_in(w.seen[-1])[0]
    assert f"store format {FORMAT_VERSION + 1}" in caplog.text
    read = await w.admin("GET", "conversations/c1")
    assert read.status_code == 503 and "upgrade agentbar" in read.text
    if spoiled != "attempt/":
        assert (await w.admin("PATCH", "conversations/c1", json={"goal": "Other"})).status_code == 503
    await w.runtime.ledger_cache.catch_up()
    assert await store.scan(SCOPE, "") == before
