from state_store import Batch, Scope
from state_store.memory import MemoryStore
from state_store.protocol import Retention


async def test_past_its_cap_the_scopes_written_longest_ago_go_with_their_pointers():
    store, names = MemoryStore(Retention(3600), lambda: 0, max_bytes=50_000), [f"c{number}" for number in range(1000)]
    for name in names:
        await store.write(Scope("acme", name), Batch({"a": b"x" * 1000}, pointers={name: "a"}))
        await store.write(Scope("acme", "busy"), Batch(put={"a": b"x" * 1000}))
    busy, *left = await store.recent("acme", 1000)
    assert busy == "busy" and 10 < len(left) < 50
    assert left[::-1] == names[-len(left) :] == list(await store.find("acme", names))
