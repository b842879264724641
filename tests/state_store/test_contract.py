"""What every backend must do alike."""

import asyncio
import time
from itertools import count

import pytest

from state_store import Batch, Filter, Scope, Swap, Target, matching, open_store, select

ONE, TWO, THEIRS = Scope("acme", "one"), Scope("acme", "two"), Scope("globex", "one")
HOUR = 3600
AWKWARD = ["a b", "100%", "a_b", "*", "[x]", "back\\slash", "{tag}:x", "'; --", "会话🦀"]


class Backend:
    def __init__(self, url):
        self.url, self.stores, self._skipped, self._ticks = url, [], 0, count()

    def open(self, retention=HOUR, **by_kind):
        """As another process would. Memory has only one."""
        if not (self.url == "memory://" and self.stores):
            self.stores.append(open_store(self.url, retention, self._clock, by_kind))
        return self.stores[-1]

    async def let_pass(self, seconds):
        if self.url.startswith("redis"):
            await asyncio.sleep(seconds)  # The server expires keys by its own clock.
        else:
            self._skipped += seconds

    def _clock(self):
        return time.time() + self._skipped + next(self._ticks) / 1e4


@pytest.fixture(params=["memory", "sqlite", "redis"])
async def backend(request, tmp_path):
    urls = {"memory": "memory://", "sqlite": f"sqlite:///{tmp_path}/state.db"}
    yield (backend := Backend(urls.get(request.param) or request.getfixturevalue("redis_server").url))
    for store in backend.stores:
        await store.close()


@pytest.fixture
async def store(backend):
    return backend.open()


async def test_what_was_never_written_is_absent(store):
    assert await store.get(ONE, ["a"]) == await store.get(ONE, []) == await store.scan(ONE, "") == {}
    assert await store.find("acme", ["p"]) == await store.find("acme", []) == {}
    assert await store.recent("acme", 10) == []
    await store.erase(ONE)


async def test_any_bytes_come_back_as_they_were(store):
    values = {"empty": b"", "every": bytes(range(256)), "large": b"x" * (2 << 20)}
    assert await store.write(ONE, Batch(values))
    assert await store.get(ONE, [*values, "absent"]) == values


async def test_add_keeps_the_first_value_and_put_the_last(store):
    for value in (b"first", b"last"):
        await store.write(ONE, Batch(add={"added": value}, put={"put": value}))
    assert await store.scan(ONE, "") == {"added": b"first", "put": b"last"}


async def test_a_swap_needs_the_value_that_it_expects(store):
    steps = [(b"", False), (None, True), (None, False), (b"other", False), (b"", True)]
    for expected, wins in steps:
        assert await store.write(ONE, Batch(swap=Swap("head", expected, b""))) is wins


async def test_a_lost_swap_does_not_hold_the_rest_back(store):
    assert not await store.write(ONE, Batch({"a": b"1"}, {"b": b"2"}, {"p": "a"}, Swap("head", b"old", b"new")))
    assert await store.scan(ONE, "") == {"a": b"1", "b": b"2"}
    assert await store.find("acme", ["p"]) == {"p": Target("one", "a")}


async def test_of_racing_writers_exactly_one_wins(backend):
    values = [b"%d" % number for number in range(8)]
    writes = [backend.open().write(ONE, Batch({"a": value}, swap=Swap("head", None, value))) for value in values]
    won = await asyncio.gather(*writes)
    assert won.count(True) == 1
    assert await backend.open().scan(ONE, "") == dict.fromkeys(["a", "head"], values[won.index(True)])


async def test_racing_increments_lose_none(backend):
    async def increment(store):
        done = 0
        while done < 10:
            before = (await store.get(ONE, ["n"])).get("n")
            await asyncio.sleep(0)
            done += await store.write(ONE, Batch(swap=Swap("n", before, b"%d" % (int(before or 0) + 1))))

    await asyncio.gather(*(increment(backend.open()) for _ in range(5)))
    assert await backend.open().get(ONE, ["n"]) == {"n": b"50"}


async def test_names_and_prefixes_are_taken_literally(store):
    for name in AWKWARD:
        await store.write(Scope("acme", name), Batch({f"{key}/1": name.encode() for key in AWKWARD}, {}, {name: name}))
    for name in AWKWARD:
        assert await store.scan(Scope("acme", name), name) == {f"{name}/1": name.encode()}
    assert await store.find("acme", AWKWARD) == {name: Target(name, name) for name in AWKWARD}
    assert await store.recent("acme", 100) == AWKWARD[::-1]


async def test_thousands_of_records_are_read_at_once(store):
    records = {f"kept/{number}": b"%d" % number for number in range(3000)}
    await store.write(ONE, Batch(records | {"keptx": b""}, pointers=dict.fromkeys(records, "x")))
    assert await store.scan(ONE, "kept/") == await store.get(ONE, list(records)) == records
    assert (await store.find("acme", list(records))).keys() == records.keys()


async def test_tenants_share_no_record_pointer_or_listing(store):
    await store.write(ONE, Batch({"a": b"ours"}, pointers={"p": "ours"}))
    assert await store.scan(THEIRS, "") == await store.find("globex", ["p"]) == {}
    assert await store.recent("globex", 10) == []
    await store.write(THEIRS, Batch({"a": b"theirs"}, pointers={"p": "theirs"}))
    await store.erase(THEIRS)
    assert await store.get(ONE, ["a"]) == {"a": b"ours"}
    assert await store.find("acme", ["p"]) == {"p": Target("one", "ours")}


async def test_recent_is_paged_by_the_latest_write(store):
    for name in "abcda":
        await store.write(Scope("acme", name), Batch({"a": b""}))
    assert [await store.recent("acme", 3, offset) for offset in (0, 3, 6)] == [["a", "d", "c"], ["b"], []]


async def test_erasing_removes_a_scope_with_the_pointers_that_still_lead_to_it(store):
    await store.write(ONE, Batch({"a": b"1"}, pointers={"own": "1", "moved": "1"}))
    await store.write(TWO, Batch({"a": b"2"}, pointers={"moved": "2"}))
    await store.erase(ONE)
    assert await store.recent("acme", 10) == ["two"]
    await store.write(ONE, Batch({"b": b"3"}))
    assert await store.scan(ONE, "") == {"b": b"3"}
    assert await store.find("acme", ["own", "moved"]) == {"moved": Target("two", "2")}


async def test_a_pointer_that_names_its_scope_is_found_moved_and_erased_like_any_other(store):
    await store.write(ONE, Batch({"a": b"1"}, pointers={"one\np": "old", "q": "shared"}))
    await store.write(ONE, Batch(pointers={"one\np": "new"}))
    found = await store.find("acme", ["one\nmissing", "q", "two\nr", "one\np"])
    assert found == {"one\np": Target("one", "new"), "q": Target("one", "shared")}
    assert await store.scan(ONE, "") == {"a": b"1"} and await store.find("globex", ["one\np"]) == {}
    await store.erase(ONE)
    assert await store.find("acme", ["one\np"]) == {}


@pytest.mark.parametrize("swept", [False, True])
async def test_what_has_expired_is_gone_and_a_new_write_does_not_revive_it(backend, swept):
    brief = backend.open(retention=0.3)
    await brief.write(ONE, Batch({"a": b"1"}, pointers={"p": "a"}))
    await backend.let_pass(0.31)
    if swept:
        await brief.maintain()
    assert await brief.get(ONE, ["a"]) == await brief.scan(ONE, "") == await brief.find("acme", ["p"]) == {}
    assert await brief.recent("acme", 10) == []
    await brief.write(ONE, Batch({"b": b"2"}))
    assert await brief.get(ONE, ["a"]) == await brief.find("acme", ["p"]) == {}


async def test_a_write_renews_its_whole_scope_with_the_pointers_and_no_other(backend):
    store = backend.open(retention=3)
    await store.write(ONE, Batch({"a": b"1"}, pointers={"p": "a"}))
    await store.write(TWO, Batch({"a": b"2"}, pointers={"q": "a"}))
    for _ in range(14):
        await backend.let_pass(0.25)
        await store.write(ONE, Batch(put={"b": b""}))
    await store.maintain()
    assert (await store.get(ONE, ["a"]), await store.get(TWO, ["a"])) == ({"a": b"1"}, {})
    assert await store.find("acme", ["p", "q"]) == {"p": Target("one", "a")}
    assert await store.recent("acme", 10) == ["one"]


async def test_a_conditional_write_brings_no_scope_back(store):
    scope, late = Scope("t", "c"), Batch({"late": b"1"}, pointers={"p": "v"}, only_if="first")
    assert not await store.write(scope, late)
    assert await store.recent("t", 9) == [] and await store.find("t", ["p"]) == {}
    await store.write(scope, Batch({"first": b"1"}))
    assert await store.write(scope, late) and await store.get(scope, ["late"]) == {"late": b"1"}


async def tagged(store, *tags, **more):
    return (await select(store, "acme", Filter(tags, **more), 100)).names


async def test_tags_and_parts_of_names_select_exactly(store):
    for name in AWKWARD:
        await store.write(Scope("acme", name), Batch({"a": b"1"}, tags={"all": True, name: True, f"{name}x": True}))
    await store.write(THEIRS, Batch({"a": b"1"}, tags={"all": True}))
    assert await tagged(store, "all") == AWKWARD[::-1]
    for name in AWKWARD:
        assert await tagged(store, name) == await tagged(store, "all", name) == [name]
        assert await tagged(store, part=name[-2:]) == await tagged(store, "all", part=name[-2:]) == [name]
    assert await tagged(store, *AWKWARD[:2]) == [] and await tagged(store, prefix="b") == ["back\\slash"]
    assert await store.scan(Scope("acme", "*"), "") == {"a": b"1"}
    assert await store.tenants() == ["acme", "globex"]


async def test_a_tag_goes_when_it_is_taken_away_and_with_its_scope(backend):
    store = backend.open(0.6)
    for name in ("cleared", "erased", "expired", "renewed"):
        await store.write(Scope("acme", name), Batch({"a": b"1"}, tags={"t": True}))
    await store.write(Scope("acme", "cleared"), Batch(tags={"t": False}))
    await store.erase(Scope("acme", "erased"))
    for _ in range(5):
        await backend.let_pass(0.2)
        for name in ("cleared", "erased", "renewed"):
            await store.write(Scope("acme", name), Batch({"a": b"1"}))
    await store.write(Scope("acme", "expired"), Batch({"a": b"1"}))
    assert await tagged(store, "t") == ["renewed"]


async def test_many_matches_are_counted_and_paged(store):
    names = [f"c{number}" for number in range(3100)]
    for number, name in enumerate(names):
        await store.write(Scope("acme", name), Batch({"a": b"1"}, tags={"all": True, "odd": bool(number % 2)}))
    assert await select(store, "acme", Filter(["all"]), 2, 1) == (["c3098", "c3097"], 3100)
    assert await select(store, "acme", Filter(["all", "odd"], part="c30"), 1) == (["c3099"], 55)
    since = (await matching(store, "acme", Filter()))["c3097"]
    for tags in ([], ["all"]):
        assert await select(store, "acme", Filter(tags, since=since), 5, 1) == (["c3098", "c3097"], 3)
        assert await select(store, "acme", Filter(tags, since=since), 5, 3) == ([], 3)
    await store.write(ONE, Batch(dict.fromkeys(names, b"1")))
    assert (await store.scan(ONE, "c")).keys() == set(names)


async def test_a_write_that_keeps_the_age_neither_makes_nor_renews_a_scope(backend):
    store = backend.open(0.6)
    assert not await store.write(ONE, Batch({"a": b"1"}, keeps_age=True))
    await store.write(ONE, Batch({"a": b"1", "b": b"2"}))
    await backend.let_pass(0.3)
    assert await store.write(ONE, Batch(put={"c": b"3"}, remove=["a", "absent"], tags={"t": True}, keeps_age=True))
    assert await store.scan(ONE, "") == {"b": b"2", "c": b"3"} and await tagged(store, "t") == ["one"]
    await backend.let_pass(0.35)
    assert await store.scan(ONE, "") == {} and await tagged(store, "t") == []


async def test_a_kind_of_tenant_can_have_a_retention_of_its_own(backend):
    store, totals = backend.open(0.1, totals=0.8), Scope("acme/totals", "day")
    for scope in (totals, ONE):
        await store.write(scope, Batch({"a": b"1"}))
    for left in ({"a": b"1"}, {}):
        await backend.let_pass(0.2 if left else 0.7)
        await store.maintain()
        assert (await store.scan(ONE, ""), await store.scan(totals, "")) == ({}, left)
    assert await store.tenants() == []
