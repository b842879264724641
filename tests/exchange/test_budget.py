"""The budget for request bytes in flight, over real sockets."""

import asyncio
import gzip
import json
from types import SimpleNamespace

import httpx
import pytest

from proxy.app import App
from proxy.config.settings import Settings
from proxy.runtime import Runtime
from proxy.transport import budget as budgets
from proxy.transport.budget import LEAST_BYTES, Bounds, MemoryBudget, NoRoomError
from tests.support.upstream import SSE

CHAT = "/v1/chat/completions"
JSON = {"content-type": "application/json"}
MB = 1 << 20


def body_of(size, **fields):
    return json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}], **fields}).encode()


async def chunked(body):
    for start in range(0, len(body), 50_000):
        yield body[start : start + 50_000]


async def until(condition):
    async with asyncio.timeout(60):  # Only so that a broken test ends.
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
async def start(serve, upstream):
    """Starts the proxy, in front of an upstream that answers once `opened` is set."""
    opened, http = asyncio.Event(), httpx.AsyncClient(timeout=60)

    async def held(connection):
        await opened.wait()
        await connection.answer()

    def start(**top):
        runtime = Runtime(Settings.model_validate({"store": "memory://", "defaults": {"upstream": upstream.url}} | top))
        http.base_url, upstream.handler = serve(App(runtime), lifespan="on"), held

        def post(content, path=CHAT, headers=JSON):
            return asyncio.create_task(http.post(path, content=content, headers=headers))

        return SimpleNamespace(budget=runtime.budget, http=http, opened=opened, post=post)

    yield start
    opened.set()
    await http.aclose()


async def head_only(proxy, length, more=b""):
    reader, writer = await asyncio.open_connection("127.0.0.1", proxy.http.base_url.port)
    writer.write(b"POST %b HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n%b\r\n" % (CHAT.encode(), length, more))
    return reader, writer


KINDS = {
    "plain": lambda proxy, body: proxy.post(body),
    "chunked": lambda proxy, body: proxy.post(chunked(body)),
    "compressed": lambda proxy, body: proxy.post(gzip.compress(body), headers={"content-encoding": "gzip"}),
    "relayed": lambda proxy, body: proxy.post(body, "/v1/embeddings"),
    "upload": lambda proxy, body: proxy.post(body, "/v1/files", {"content-type": "audio/wav"}),
}


@pytest.mark.parametrize("kind", KINDS)
async def test_every_kind_of_body_counts_and_waits_its_turn(start, upstream, kind):
    proxy = start(max_in_flight="1MB", max_body="500KB")
    asked = [KINDS[kind](proxy, body_of(400_000)) for _ in range(6)]
    await until(lambda: upstream.received and len(upstream.received) + proxy.budget.queued == 6)
    assert len(upstream.received) <= 2
    proxy.opened.set()
    assert [each.status_code for each in await asyncio.gather(*asked)] == [200] * 6
    await until(lambda: proxy.budget.held == 0)


@pytest.mark.parametrize("kind", KINDS)
async def test_bodies_larger_than_the_budget_pass_alone(start, kind):
    proxy = start(max_in_flight="256KB")
    proxy.opened.set()
    replies = await asyncio.gather(*(KINDS[kind](proxy, body_of(MB)) for _ in range(3)))
    assert [each.status_code for each in replies] == [200] * 3


async def test_a_small_request_does_not_overtake_a_large_one(start, upstream):
    proxy, asked = start(max_in_flight="1MB"), []
    for size in (600_000, 1_000_000, 10):
        asked.append(proxy.post(body_of(size), f"{CHAT}?{size}"))
        await until(lambda: len(upstream.received) == 1 and proxy.budget.queued == len(asked) - 1)
    proxy.opened.set()
    await asyncio.gather(*asked)
    assert [each.target.partition("?")[2] for each in upstream.received] == ["600000", "1000000", "10"]


@pytest.mark.parametrize("bound", [{"max_queued": 0}, {"queue_timeout": "50ms"}], ids=lambda each: next(iter(each)))
async def test_past_a_bound_a_request_gets_503_and_nothing_is_sent(start, upstream, bound):
    proxy = start(max_in_flight=2 * LEAST_BYTES, **bound)
    asked = [proxy.post(body_of(10)) for _ in range(2)]
    await until(lambda: len(upstream.received) == 2)
    refused = await proxy.post(body_of(8 * MB), "/v1/messages", {"connection": "close"})
    assert (refused.status_code, refused.json()["type"]) == (503, "error") and refused.headers["retry-after"]
    assert next(iter(bound)) in refused.text
    reader, writer = await head_only(proxy, 100, b"expect: 100-continue\r\n")
    assert b" 503 " in await reader.readline() and len(upstream.received) == 2
    writer.close()
    proxy.opened.set()
    await asyncio.gather(*asked)
    assert (await proxy.post(body_of(10))).status_code == 200


@pytest.mark.parametrize("path", [CHAT, "/v1/other"])
async def test_a_stream_that_has_begun_holds_no_share(start, upstream, path):
    async def begun(connection):
        await connection.start(headers=SSE)
        await connection.chunk(b"data: {}\n\n")
        await proxy.opened.wait()

    proxy = start()
    upstream.handler = begun
    async with proxy.http.stream("POST", path, content=body_of(MB, stream=True), headers=JSON):
        assert proxy.budget.held == 0


async def test_a_client_that_goes_gives_back_its_share(start, upstream):
    proxy = start()
    asked = proxy.post(body_of(MB))
    await until(lambda: upstream.received)
    asked.cancel()
    await until(lambda: proxy.budget.held == 0)


async def test_a_slow_upload_makes_way_and_still_ends(start, monkeypatch):
    monkeypatch.setattr(budgets, "_REVIEW_SECONDS", 0.05)
    proxy, body = start(max_in_flight="1MB"), body_of(MB)
    proxy.opened.set()
    reader, writer = await head_only(proxy, len(body))
    await until(lambda: proxy.budget.held)
    assert (await proxy.post(body_of(10))).status_code == 200
    writer.write(body)
    assert b" 200 " in await reader.readline()
    writer.close()


async def test_a_slow_upload_that_fills_the_budget_is_evicted(start, monkeypatch):
    monkeypatch.setattr(budgets, "_REVIEW_SECONDS", 0.05)
    proxy, body = start(max_in_flight="1MB"), body_of(MB)
    proxy.opened.set()
    reader, writer = await head_only(proxy, len(body))
    writer.write(body[:-1])
    await until(lambda: proxy.budget.held)
    assert (await proxy.post(body_of(10))).status_code == 200
    assert b" 503 " in await reader.readline()
    writer.close()


async def test_one_that_leaves_the_queue_lets_the_next_in():
    budget = MemoryBudget(Bounds(MB, 2, 60))
    await budget.share().hold(MB // 2)
    large, small = (asyncio.create_task(budget.share().hold(size)) for size in (MB, 1))
    await until(lambda: budget.queued == 2)
    with pytest.raises(NoRoomError):
        await budget.share().hold(1)
    large.cancel()
    await small
    assert (budget.held, budget.queued) == (MB // 2 + LEAST_BYTES, 0)


async def test_bodies_that_all_need_more_do_not_wait_for_each_other():
    budget, peaks = MemoryBudget(Bounds(MB, 100, 60)), []

    async def grow(share):
        for size in range(0, MB + 1, LEAST_BYTES):
            await share.hold(size)
            peaks.append(budget.held)
            await asyncio.sleep(0)
        share.give_back()

    await asyncio.gather(*(grow(budget.share()) for _ in range(40)))
    assert max(peaks) <= 2 * MB and budget.held == 0
