"""Upstreams that break off, compress oddly or drop idle connections, and clients of HTTP/1.0."""

import asyncio
import gzip
import json
import socket
import struct
import zlib
from contextlib import suppress

import brotli
import httpx
import pytest

from proxy.transport import round_trip
from proxy.wire.compression import zstd
from proxy.wire.sse import frame
from tests.support.agent import PATHS
from tests.support.upstream import COMPLETION, SSE
from tests.support.world import ADMIN

CHAT = PATHS["chat"]
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
STREAM = ASK | {"stream": True}
WORDS = [frame({"id": "r", "choices": [{"index": 0, "delta": {"content": f"w{number} "}}]}) for number in range(3)]
EVENTS = [*WORDS, frame({"choices": [{"delta": {}, "finish_reason": "stop"}]}), b"data: [DONE]\n\n"]


def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


def stored_raw(events):
    compressor = zlib.compressobj(0, wbits=-15)
    return (
        b"".join(compressor.compress(each) + compressor.flush(zlib.Z_SYNC_FLUSH) for each in events)
        + compressor.flush()
    )


def streaming(pieces, headers=None):
    async def handler(connection):
        await connection.start(200, SSE | (headers or {}))
        for piece in pieces:
            await connection.chunk(piece)
            await asyncio.sleep(0.002)

    return handler


@pytest.mark.parametrize("path", [CHAT, "/v1/audio/speech"])
@pytest.mark.parametrize("kind", ["text/event-stream", "application/json"])
@pytest.mark.parametrize("fault", ["a malformed chunk", "a reset of an unchunked body"])
async def test_a_reply_that_breaks_off_is_cut_at_once(connect, upstream, path, kind, fault):
    has_begun, start = asyncio.Event(), WORDS[0] if "stream" in kind else b'{"id": "r", '

    async def handler(connection):
        if fault == "a malformed chunk":
            await connection.start(200, {"content-type": kind})
            await connection.chunk(start)
            await has_begun.wait()
            connection.writer.write(b"HTTP/1.1 502 Bad Gateway\r\n\r\n")
            await connection.reader.read()
        else:
            connection.writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: %b\r\n\r\n%b" % (kind.encode(), start))
            await has_begun.wait()
            reset(connection.writer)

    upstream.handler = handler
    with pytest.raises(httpx.RemoteProtocolError):
        async with connect().stream("POST", path, json=ASK | {"stream": "stream" in kind}) as response:
            async for _ in response.aiter_raw():
                has_begun.set()


@pytest.mark.parametrize("size", [7, 10_000])
@pytest.mark.parametrize(
    ("encoding", "data"),
    [
        ("gzip", b"".join(gzip.compress(event, mtime=0) + b"\0\0" for event in EVENTS)),
        ("zstd", b"".join(map(zstd.compress, EVENTS))),
        ("br", brotli.compress(b"".join(EVENTS))),
        ("deflate", zlib.compress(b"".join(EVENTS))),
        ("deflate", zlib.compress(b"".join(EVENTS), wbits=-15)),
        ("deflate", stored_raw(EVENTS)),
    ],
    ids=["gzip", "zstd", "br", "deflate", "raw deflate", "raw deflate that stores"],
)
async def test_a_compressed_stream_arrives_whole_and_is_read(connect, upstream, encoding, data, size):
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    upstream.handler = streaming([*pieces, b""], {"content-encoding": encoding})
    client = connect(defaults={"keep_history": 1})
    assert (await client.post(CHAT, json=STREAM, headers={"x-conversation-id": "c"})).content == b"".join(EVENTS)
    assert "w0 w1 w2" in (await client.get("/admin/conversations/c", headers=ADMIN)).text


@pytest.mark.parametrize("ending", [gzip.compress(WORDS[1])[:20], b"not gzip"], ids=["half a member", "damage"])
async def test_a_compressed_stream_that_does_not_end_is_cut(connect, upstream, ending):
    upstream.handler = streaming([gzip.compress(WORDS[0]), ending, b""], {"content-encoding": "gzip"})
    with pytest.raises(httpx.RemoteProtocolError):
        await connect().post(CHAT, json=STREAM)


async def over_http_1_0(client, body):
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    data = json.dumps(body).encode()
    writer.write(b"POST %b HTTP/1.0\r\ncontent-length: %d\r\n\r\n%b" % (CHAT.encode(), len(data), data))
    try:
        return (await reader.read()).split(b"\r\n\r\n", 1)
    finally:
        writer.close()


async def test_http_1_0_gets_no_chunks_and_a_reset_for_a_cut(connect, upstream):
    client = connect()
    assert json.loads((await over_http_1_0(client, ASK))[1]) == COMPLETION
    upstream.handler = streaming([*EVENTS, b""])
    head, body = await over_http_1_0(client, STREAM)
    assert b"chunked" not in head and body == b"".join(EVENTS)
    upstream.handler = streaming(WORDS)
    with pytest.raises(ConnectionResetError):
        await over_http_1_0(client, STREAM)


class OneAnswerEach:
    """Answers the first request of a connection, and ends it in some way when a second one comes."""

    def __init__(self, end):
        self.end, self.answered = end, []

    async def __call__(self, reader, writer):
        with suppress(asyncio.IncompleteReadError, asyncio.CancelledError):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            self.answered.append(await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0])))
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\r\n{}")
            await reader.readexactly(1)
            await self.end(writer)
        writer.close()


async def statuses(connect, server, path, body):
    async with await asyncio.start_server(server, "127.0.0.1", 0) as listener:
        client = connect(defaults={"upstream": f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}/v1"})
        return [(await client.post(path, content=body)).status_code for _ in range(2)]


@pytest.mark.parametrize("size", [10, 2_000_000])
@pytest.mark.parametrize("path", [CHAT, "/v1/files"])
@pytest.mark.parametrize("resets", [False, True])
async def test_a_request_that_meets_a_closing_connection_is_answered(connect, monkeypatch, path, size, resets):
    async def end(writer):
        if resets:
            reset(writer)

    monkeypatch.setattr(round_trip, "_RESEND_SECONDS", 60)
    body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "x" * size}]}).encode()
    assert await statuses(connect, server := OneAnswerEach(end), path, body) == [200, 200]
    assert len(server.answered) == 2 and all(b"x" * size in each for each in server.answered)


@pytest.mark.parametrize("sign", ["time has passed", "a reply has begun"])
async def test_a_request_that_the_upstream_may_have_worked_on_is_not_sent_again(connect, monkeypatch, sign):
    async def end(writer):
        if sign == "a reply has begun":
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-")
        await asyncio.sleep(0.5)

    monkeypatch.setattr(round_trip, "_RESEND_SECONDS", 0 if sign == "time has passed" else 60)
    assert await statuses(connect, server := OneAnswerEach(end), CHAT, json.dumps(ASK)) == [200, 502]
    assert len(server.answered) == 1


async def test_a_request_that_fails_on_a_new_connection_is_not_sent_again(connect, upstream):
    upstream.handler = lambda connection: asyncio.sleep(0)
    assert (await connect().post(CHAT, json=ASK)).status_code == 502 and len(upstream.received) == 1


@pytest.mark.parametrize(("path", "is_pooled"), [("/v1/batches", False), ("/v1/threads/runs", False), (CHAT, True)])
async def test_a_post_that_starts_a_job_risks_no_pooled_connection(connect, path, is_pooled):
    async def end(writer):
        reused.append(writer)

    reused = []
    await statuses(connect, OneAnswerEach(end), path, json.dumps(ASK))
    assert bool(reused) == is_pooled
