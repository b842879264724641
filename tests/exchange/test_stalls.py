"""Every kind of stall ends, and gives back what it held."""

import asyncio
import json

import httpx
import psutil
import pytest

from proxy.transport.upstream import Destination, Upstreams
from tests.operations.rigs import write_config
from tests.support.upstream import SSE, Connection, RawUpstream

CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
LONG = json.dumps(ASK | {"padding": "x" * (30 << 20)}).encode()  # More than the sockets on the way hold.
PATIENCE_SECONDS = 60  # Only so that a broken test ends.


def request(path, body):
    return b"POST %b HTTP/1.1\r\nhost: x\r\ncontent-length: %d\r\n\r\n%b" % (path.encode(), len(body), body)


@pytest.fixture
def start(proxy_process, tmp_path):
    def start(url):
        config = {"store": "memory://", "idle_timeout": "1s", "defaults": {"upstream": url, "max_concurrent": 1}}
        return proxy_process("--config", write_config(tmp_path / "agentbar.toml", config))

    return start


async def until_disconnected(proxy, port):
    def is_connected():
        connections = psutil.Process(proxy.process.pid).net_connections()
        return any(each.raddr and each.raddr.port == port for each in connections)

    async with asyncio.timeout(PATIENCE_SECONDS):
        while is_connected():
            await asyncio.sleep(0.05)


async def test_an_upstream_that_stops_reading_gets_504_and_is_dropped(start):
    deaf = []
    server = await asyncio.start_server(lambda reader, writer: deaf.append(writer), "127.0.0.1", 0)
    port = server.sockets[0].getsockname()[1]
    proxy = start(f"http://127.0.0.1:{port}")
    async with httpx.AsyncClient(base_url=proxy.url, timeout=PATIENCE_SECONDS) as http:
        for path, kind in [(CHAT, "application/json"), ("/v1/other", "application/json"), ("/v1/files", "audio/wav")]:
            response = await http.post(path, content=LONG, headers={"content-type": kind})
            assert response.status_code == 504 and "stopped reading" in response.text
            await until_disconnected(proxy, port)
    server.close()
    for writer in deaf:
        writer.close()


@pytest.mark.parametrize("path", [CHAT, "/v1/other"])
async def test_a_client_that_stops_reading_is_dropped_and_frees_its_place(start, upstream, path):
    ended = asyncio.Event()

    async def flood(connection):
        await connection.start(headers=SSE)
        try:
            while True:
                await connection.chunk(b'data: {"padding": "%b"}\n\n' % (b"x" * 60_000))
        finally:
            ended.set()

    proxy, upstream.handler = start(upstream.url), flood
    _, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
    writer.write(request(path, json.dumps(ASK).encode()))
    await asyncio.wait_for(ended.wait(), PATIENCE_SECONDS)
    await until_disconnected(proxy, writer.get_extra_info("sockname")[1])
    upstream.handler = Connection.answer
    async with httpx.AsyncClient(base_url=proxy.url, timeout=PATIENCE_SECONDS) as http:
        assert (await http.post(CHAT, json=ASK)).status_code == 200
    writer.close()


async def test_a_connection_without_a_whole_head_is_closed(start, upstream):
    async def ends(*sent):
        reader, writer = await asyncio.open_connection("127.0.0.1", proxy.port)
        for piece in sent[:-1]:
            writer.write(piece)
            await reader.readuntil(b"\r\n\r\n")
        writer.write(sent[-1])
        await asyncio.wait_for(reader.read(), PATIENCE_SECONDS)
        writer.close()

    proxy, half = start(upstream.url), b"POST /v1/chat/completions HTTP/1.1\r\n"
    whole, unread = b"GET /healthz HTTP/1.1\r\nhost: x\r\n\r\n", request("/healthz", b"12345")[:-5]
    await asyncio.gather(ends(b""), ends(half), ends(whole, half), ends(unread, b"1"))


async def test_an_upload_that_stops_gets_408(connect):
    reader, writer = await asyncio.open_connection("127.0.0.1", connect(idle_timeout="1s").base_url.port)
    writer.write(request("/v1/files", b"12345")[:-1])
    assert b" 408 " in await reader.readline()
    writer.close()


async def test_a_stream_that_breaks_off_in_a_malformed_chunk_ends():
    has_begun = asyncio.Event()

    async def handler(connection):
        await connection.start(200, SSE)
        await connection.chunk(b"data: {}\n\n")
        await has_begun.wait()
        connection.writer.write(b"zz\r\nx\r\n")

    async with RawUpstream() as server:
        server.handler, upstreams = handler, Upstreams(None)
        response = await upstreams.send("POST", Destination(server.url, httpx.URL(server.url), [], []), [], b"{}", 1)
        await anext(response)
        has_begun.set()
        with pytest.raises(OSError, match="not HTTP"):
            await asyncio.wait_for(anext(response), 30)
        response.close()
        upstreams.close()
