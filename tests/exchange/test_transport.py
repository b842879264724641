"""HTTP, over real sockets."""

import asyncio
import gzip
import json

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount

from proxy import create_app
from proxy.wire.compression import decompress, zstd
from proxy.wire.sse import frame
from tests.support.agent import PATHS
from tests.support.servers import dead_port
from tests.support.upstream import COMPLETION, SSE
from tests.support.world import ADMIN, TOKEN

CHAT = PATHS["chat"]
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
NAMED = {"x-conversation-id": "c1"}
DONE = b"data: [DONE]\n\n"


def delta(**fields):
    return frame({"id": "r1", "choices": [{"index": 0, "delta": fields}]})


@pytest.mark.parametrize(
    ("base", "path", "target"),
    [
        ("", "/v1/chat/completions", "/v1/chat/completions"),
        ("/v1/", "/chat/completions?a=%2F&b", "/v1/chat/completions?a=%2F&b"),
        ("/api/paas/v4", "/v1/chat/completions", "/api/paas/v4/chat/completions"),
        (
            "/openai?api-version=1",
            "/v1/deployments/d/chat/completions",
            "/openai/deployments/d/chat/completions?api-version=1",
        ),
        ("/v1", "/v1/messages?beta=true", "/v1/messages?beta=true"),
        ("/anthropic", "/v1/v1/messages", "/anthropic/v1/messages"),
        ("", "/.//v1/chat/completions", "/v1/chat/completions"),
        ("", "/t/default/v1/chat/completions", "/v1/chat/completions"),
    ],
)
async def test_urls(connect, upstream, base, path, target):
    response = await connect(base).post(path, json=ASK, headers=NAMED)
    assert (
        upstream.received[0].target == f"POST {target}"
        and response.headers["x-agentbar-result"] == "skipped; reason=nothing_to_say"
    )


async def test_headers_and_status_pass_both_ways_but_not_hop_by_hop_ones_or_ours(connect, upstream):
    theirs = [("retry-after", "7"), ("x-ratelimit-remaining", "0"), ("set-cookie", "a=1"), ("set-cookie", "b=2")]
    upstream.handler = lambda c: c.answer({"error": "slow down"}, 429, [*theirs, ("keep-alive", "timeout=5")])
    client = connect()
    passed = {"authorization": "Bearer key", "anthropic-beta": "unheard-of", "x-trace": "1"}
    held_back = {"x-agentbar-mode": "replace", "x-hop": "1", "te": "trailers", "proxy-authorization": "x", **NAMED}
    response = await client.post(CHAT, json=ASK, headers=passed | held_back | {"connection": "keep-alive, X-Hop"})
    assert passed.items() <= upstream.received[0].headers.items()
    assert held_back.keys().isdisjoint(upstream.received[0].headers)
    assert (response.status_code, response.json()) == (429, {"error": "slow down"})
    assert set(theirs) <= set(response.headers.multi_items()) and "keep-alive" not in response.headers
    client.cookies.clear()
    await client.post(CHAT, json=ASK)
    assert "cookie" not in upstream.received[1].headers


async def test_other_routes_are_relayed_untouched_and_uploads_are_not_capped(connect, upstream):
    async def upload():
        for _ in range(50):
            yield b"x" * 1000

    client = connect(max_body="1KB")
    await client.post("/v1/embeddings", content=b'{"input":  "a"}', headers={"content-type": "application/json"})
    await client.post("/v1/files", content=upload())
    await client.post("/v1/files", content=b"y" * 5000)
    response = await client.delete("/v1/responses/a%2Fb?x=1")
    assert [each.body for each in upstream.received] == [b'{"input":  "a"}', b"x" * 50_000, b"y" * 5000, b""]
    assert upstream.received[-1].target == "DELETE /v1/responses/a%2Fb?x=1" and response.json() == COMPLETION


async def test_a_websocket_upgrade_gets_426_and_an_offer_of_http2_is_ignored(connect, upstream):
    client = connect()
    response = await client.get("/v1/responses", headers={"connection": "upgrade", "upgrade": "websocket"})
    assert response.status_code == 426 and not upstream.received
    offer = {"connection": "Upgrade, HTTP2-Settings", "upgrade": "h2c", "http2-settings": "AAMAAABk"}
    await client.post(CHAT, json=ASK, headers=offer)  # As Java's client sends every request.
    assert json.loads(upstream.received[0].body) == ASK


@pytest.mark.parametrize("asks", [{}, {"stream_options": {"include_usage": True}}])
async def test_each_event_arrives_before_the_next_is_sent_and_usage_only_if_asked_for(connect, upstream, asks):
    got_it = asyncio.Event()
    events = [b": ping\n", delta(content="a", unknown=1), delta(content="b")]
    usage = frame({"choices": [], "usage": {"prompt_tokens": 9, "prompt_tokens_details": {"cached_tokens": 3}}})

    async def handler(connection):
        await connection.start(200, SSE)
        for event in events:
            await connection.chunk(event)
            await got_it.wait()
            got_it.clear()
        for last in (usage, DONE, b""):
            await connection.chunk(last)

    upstream.handler, client, received = handler, connect(), []
    async with client.stream("POST", CHAT, json=ASK | {"stream": True} | asks, headers=NAMED) as response:
        async for chunk in response.aiter_raw():
            received.append(chunk)
            got_it.set()
    assert received[:3] == events and b"".join(received[3:]) == (usage if asks else b"") + DONE
    assert response.headers["x-accel-buffering"] == "no"
    assert upstream.received[0].headers["accept-encoding"] == "identity"
    assert (await client.get("/admin/conversations/c1", headers=ADMIN)).json()["cache"]["read_tokens"] == 3


async def test_cjk_sent_a_byte_at_a_time_is_exact_for_the_client_and_the_tracker(connect, upstream):
    call = {"index": 0, "id": "a", "function": {"name": "読む", "arguments": '{"q": "你好🦀"}'}}
    sent = delta(content="你好🦀") + delta(tool_calls=[call]) + DONE

    async def handler(connection):
        await connection.start(200, SSE)
        for piece in [*(sent[at : at + 1] for at in range(len(sent))), b""]:
            await connection.chunk(piece)
            await asyncio.sleep(0.001)

    upstream.handler, client = handler, connect(defaults={"keep_history": 1})
    assert (await client.post(CHAT, json=ASK | {"stream": True}, headers=NAMED)).content == sent
    (said,) = (await client.get("/admin/conversations/c1", headers=ADMIN)).json()["history"]
    assert (said["content"], said["calls"]) == ("你好🦀", [{"name": "読む", "arguments": '{"q": "你好🦀"}'}])


@pytest.mark.parametrize("status", [200, 400, 404])
async def test_a_gzipped_reply_is_decoded_once(connect, upstream, status):
    reply = COMPLETION | {"usage": {"prompt_tokens": 9}}
    upstream.handler = lambda c: c.answer(
        gzip.compress(json.dumps(reply).encode()), status, [("content-encoding", "gzip")]
    )
    client = connect()
    response = await client.post(CHAT, json=ASK, headers=NAMED)
    assert (response.status_code, response.json()) == (status, reply)
    counted = (await client.get("/admin/stats", headers=ADMIN)).json()["cache"]
    assert (counted["input_tokens"], counted["hit_rate"]) == (9 if status == 200 else None, None)


@pytest.mark.parametrize("path", [CHAT, PATHS["messages"], "/v1/audio/speech"])
async def test_a_cut_stream_stays_visibly_cut(connect, upstream, path):
    async def handler(connection):
        await connection.start(200, SSE)
        await connection.chunk(frame({"type": "message_start", "message": {}}))

    upstream.handler = handler
    with pytest.raises(httpx.RemoteProtocolError):
        await connect().post(path, json=ASK | {"stream": True})


@pytest.mark.parametrize("path", [CHAT, "/v1/embeddings"])
@pytest.mark.parametrize("when", ["before the first byte", "mid-stream", "unstreamed"])
async def test_a_client_that_hangs_up_ends_the_upstream_call(connect, upstream, path, when):
    reached, closed = asyncio.Event(), asyncio.Event()

    async def handler(connection):
        if when == "mid-stream":
            await connection.start(200, SSE)
            await connection.chunk(delta(content="a"))
        reached.set()
        await connection.reader.read()  # The upstream says no more, so only the hang-up can end this.
        closed.set()

    upstream.handler = handler
    request = asyncio.create_task(connect().post(path, json=ASK | {"stream": when != "unstreamed"}))
    await reached.wait()
    await asyncio.sleep(0.05)
    request.cancel()
    assert await asyncio.wait_for(closed.wait(), 20)


async def test_a_pause_longer_than_httpxs_default_timeout_is_waited_out(connect, upstream):
    async def handler(connection):
        await asyncio.sleep(5.5)
        await connection.answer()

    upstream.handler = handler
    assert (await connect().post(CHAT, json=ASK)).json() == COMPLETION


async def test_the_timeout_is_for_silence_and_not_for_the_whole_reply(connect, upstream):
    async def handler(connection):
        await connection.start(200, SSE)
        for piece in [b": ping\n\n"] * 25 + [DONE, b""]:
            await connection.chunk(piece)
            await asyncio.sleep(0.1)

    upstream.handler = handler
    assert (await connect(idle_timeout="2s").post(CHAT, json=ASK | {"stream": True})).content.endswith(DONE)


@pytest.mark.parametrize("dialect", PATHS)
async def test_our_own_errors_come_in_the_dialects_envelope_with_the_cause(connect, upstream, dialect):
    upstream.handler = lambda connection: connection.reader.read()
    unreachable = connect(defaults={"upstream": f"http://127.0.0.1:{dead_port()}?region=north-wing"})
    small = connect(idle_timeout="100ms", max_body="1KB")
    bomb = {"content": gzip.compress(b" " * 500_000), "headers": {"content-encoding": "gzip"}}
    for client, request, status, cause in [
        (unreachable, {"json": ASK}, 502, "connection refused"),
        (small, {"json": ASK}, 504, "idle_timeout"),
        (small, {"content": b" " * 5_000_000}, 413, "max_body, 1024 bytes"),
        (small, bomb, 413, "max_body, 1024 bytes"),
    ]:
        response = await client.post(PATHS[dialect], **request)
        assert response.status_code == status and cause in response.json()["error"]["message"]
        assert (response.json().get("type") == "error") == (dialect == "messages") and "north-wing" not in response.text


async def test_the_app_can_be_mounted_inside_another(serve, upstream):
    app = create_app({"store": "memory://", "admin_token": TOKEN, "defaults": {"upstream": upstream.url}})
    async with httpx.AsyncClient(base_url=serve(Starlette(routes=[Mount("/llm", app)])) + "/llm") as client:
        await client.post(CHAT, json=ASK, headers=NAMED)
        assert (await client.get("/admin/conversations/c1", headers=ADMIN)).json()["step"] == 2
        assert (await client.get("/healthz")).status_code == 200
    assert upstream.received[0].target == "POST /v1/chat/completions"


async def test_a_head_that_offers_http2_may_come_a_byte_at_a_time(connect, upstream):
    reader, writer = await asyncio.open_connection("127.0.0.1", connect().base_url.port)
    body = json.dumps(ASK).encode()
    head = b"POST /v1/chat/completions HTTP/1.1\r\nHost: x\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n"
    for byte in head + b"Content-Length: %d\r\n\r\n" % len(body):
        writer.write(bytes([byte]))
        await asyncio.sleep(0.001)
    writer.write(body)
    assert b" 200 " in await reader.readline() and upstream.received[0].body == body
    writer.close()


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstd.compress)])
async def test_a_stream_that_is_compressed_against_our_wish_stays_readable(connect, upstream, encoding, compress):
    async def handler(connection):
        await connection.start(200, SSE | {"content-encoding": encoding})
        for piece in (compress(delta(content="a") + DONE), b""):
            await connection.chunk(piece)

    upstream.handler = handler
    async with connect().stream("POST", CHAT, json=ASK | {"stream": True}) as response:
        data = b"".join([chunk async for chunk in response.aiter_raw()])
    assert decompress(data, response.headers.get("content-encoding", ""), 1000) == delta(content="a") + DONE
