import asyncio

import pytest

from tests.operations.rigs import CHAT, OPENING, PATIENT, HeldStream, bearer, client_of, write_config
from tests.support.agent import PATHS
from tests.support.servers import dead_port


async def statuses(http, count, path=CHAT, **options):
    return [(await http.post(path, json=OPENING, **options)).status_code for _ in range(count)]


@pytest.mark.parametrize("dialect", ["chat", "messages"])
async def test_a_request_past_the_rate_is_told_how_long_to_wait(world, dialect):
    w = world(requests_per_minute=3)
    assert await statuses(w.http, 3) == [200] * 3
    refusal = await w.http.post(PATHS[dialect], json=OPENING)
    assert (refusal.status_code, refusal.headers["retry-after"], len(w.seen)) == (429, "20", 3)
    assert "requests_per_minute = 3" in refusal.json()["error"]["message"]
    w.now += 19
    assert await statuses(w.http, 1) == [429]
    w.now += 1
    assert await statuses(w.http, 2) == [200, 429]


async def test_one_tenants_limit_leaves_another_alone(world):
    w = world(top={"tenants": {"a": {"keys": ["a"]}, "b": {"keys": ["b"]}}}, requests_per_minute=1)
    assert (
        await statuses(w.http, 2, headers=bearer("a")) == await statuses(w.http, 2, headers=bearer("b")) == [200, 429]
    )


async def test_a_lowered_rate_holds_nobody_up_for_more_than_a_minute(world):
    w = world(requests_per_minute=100)
    await statuses(w.http, 10)
    w.reconfigure(requests_per_minute=1)
    assert (await w.http.post(CHAT, json=OPENING)).headers["retry-after"] == "60"


async def test_without_the_store_a_process_keeps_to_the_limit_alone(world):
    w = world(top={"store": f"redis://127.0.0.1:{dead_port()}"}, requests_per_minute=2)
    assert await statuses(w.http, 3) == [200, 200, 429]


async def test_a_burst_over_two_replicas_gets_exactly_the_rate(world, shared_store):
    replicas = [world(top={"store": shared_store, **PATIENT}, requests_per_minute=10) for _ in range(2)]
    answers = await asyncio.gather(*(each.http.post(CHAT, json=OPENING) for each in replicas * 15))
    assert sorted(answer.status_code for answer in answers) == [200] * 10 + [429] * 20


async def test_the_places_of_a_process_that_died_are_given_up(world, shared_store):
    dead, alive = (world(top={"store": shared_store, **PATIENT}, max_concurrent=1) for _ in range(2))
    tenant = dead.runtime.tenants.by_name["default"]
    await tenant.limiter.enter(tenant.settings, 60)
    assert await statuses(alive.http, 1) == [429]
    alive.now += 11
    assert await statuses(alive.http, 2) == [200, 200]


async def test_a_place_that_is_just_being_given_up_is_waited_for(world):
    tenant = world(max_concurrent=1).runtime.tenants.by_name["default"]
    await tenant.limiter.enter(tenant.settings, 60)
    following = asyncio.create_task(tenant.limiter.enter(tenant.settings, 60))
    await asyncio.sleep(0)
    assert not following.done()
    tenant.limiter.running -= 1
    await following
    assert tenant.limiter.running == 1


async def test_two_processes_share_the_concurrent_places(gate, proxy_process, redis_server, tmp_path):
    config = {"store": redis_server.url, **PATIENT, "defaults": {"upstream": gate.url, "max_concurrent": 2}}
    urls = [proxy_process("--config", write_config(tmp_path / "agentbar.toml", config)).url for _ in range(2)]
    kept, dropped = [await HeldStream.through(url) for url in urls]
    for url in urls:
        refusal = await client_of(url).post(CHAT, json=OPENING)
        assert (refusal.status_code, refusal.headers["retry-after"]) == (429, "1")
        assert "max_concurrent = 2" in refusal.text
    await dropped.response.aclose()
    async with asyncio.timeout(60):
        while await statuses(client_of(urls[0]), 1) != [200]:
            pass
    gate.opened.set()
    assert await kept.ends_whole()
