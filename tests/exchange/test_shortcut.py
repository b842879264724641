"""Events that go from socket to socket, past the relay's task. Each piece here arrives by itself."""

import asyncio
import json
import socket
import ssl

import httpx
import pytest
import trustme

from proxy.dialects.streams import Withheld
from proxy.server.protocol import Protocol
from proxy.simulator.replies import Say, ToolUse
from proxy.transport.round_trip import MAX_UNREAD, RoundTrip
from proxy.wire.sse import data_of, frame
from tests.guards.desk import CANCELLING, start
from tests.support.agent import PATHS, everywhere
from tests.support.upstream import SSE
from tests.support.world import ADMIN

WORDS = " ".join(f"word{number}" for number in range(MAX_UNREAD * 2))
ASK = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "Hi"}]}
ENDING = [frame({"choices": [{"delta": {}, "finish_reason": "stop"}]}), b"data: [DONE]\n\n"]


def said(text):
    return frame({"id": "r", "choices": [{"index": 0, "delta": {"content": text}}]})


def framed(*events):
    return [b"%x\r\n%b\r\n" % (len(event), event) for event in events]


OPENING = [said(f"{number} ") for number in range(20)]


class Wire:
    """Writes an upstream's bytes in step with the proxy's reading, and notes what takes the shortcut."""

    def __init__(self, monkeypatch):
        self.taken, self._arrived = [], 0
        receive, send = RoundTrip.data_received, Protocol.send_at_once

        def counting(trip, data):
            receive(trip, data)
            self._arrived += 1

        def noting(protocol, chunk):
            self.taken.append(chunk)
            return send(protocol, chunk)

        monkeypatch.setattr(RoundTrip, "data_received", counting)
        monkeypatch.setattr(Protocol, "send_at_once", noting)

    async def write(self, writer, pieces):
        for piece in pieces:
            before = self._arrived
            writer.write(piece)
            for _ in range(200):  # What comes after the proxy has left never arrives.
                await asyncio.sleep(0.001)
                if self._arrived > before:
                    break

    def handler(self, pieces, ending=b"0\r\n\r\n"):
        async def answer(connection):
            await connection.start(200, SSE)
            await self.write(connection.writer, pieces)
            connection.writer.write(ending)

        return answer


@pytest.fixture
def wire(monkeypatch):
    return Wire(monkeypatch)


async def received(client, body=ASK):
    """The reply as far as it came, and whether it ended well."""
    data = b""
    try:
        async with client.stream("POST", PATHS["chat"], json=body) as response:
            async for chunk in response.aiter_raw():
                data += chunk
    except httpx.TransportError:
        return data, False
    return data, True


def events_of(world, dialect, say):
    agent = start(w := world(), dialect, stream=True)
    w.provider.script = lambda seen: say
    body = agent.body() | ({"stream_options": {"include_usage": True}} if dialect == "chat" else {})
    return agent, body, w.provider.answer(agent.path, {}, json.dumps(body).encode()).chunks


@everywhere
@pytest.mark.parametrize("defaults", [{}, CANCELLING | {"prune": "auto"}], ids=["default", "guarded"])
async def test_words_take_it_and_are_still_read(world, connect, upstream, wire, dialect, defaults):
    agent, body, events = events_of(world, dialect, Say(WORDS, [ToolUse("read", {"path": "a"})], "Hm.", "signed"))
    upstream.handler, client = wire.handler(framed(*events)), connect(defaults=defaults | {"keep_history": 2})
    response = await client.post(agent.path, json=body, headers={"x-conversation-id": "c"})
    assert response.content == b"".join(events) and wire.taken
    assert WORDS in (await client.get("/admin/conversations/c", headers=ADMIN)).text


@everywhere
async def test_an_event_of_words_alone_means_nothing_to_a_guard_or_a_merger(world, dialect):
    agent, _, events = events_of(
        world, dialect, Say("Some words.", [ToolUse("read", {"a": 1}), ToolUse("write", {})], "Hm.")
    )
    watcher, merger, words = agent.reader.watcher(), agent.reader.merger(Withheld()), 0

    def calls():
        return [(watcher.call(number), watcher.whole_call(number)) for number in range(watcher.call_count)]

    for sent in events:
        before, event = calls(), watcher.see_data(data_of(sent))
        passed = merger.pass_on(event, sent, watcher)
        if not agent.reader.beyond_words.search(sent):
            words += 1
            assert (passed, calls(), watcher.ended) == (sent, before, False)
    assert 0 < words < len(events)


CANCEL = {"index": 0, "id": "c", "function": {"name": "cancel_booking", "arguments": '{"booking": "Z9"'}}
BEGUN = frame({"choices": [{"delta": {"tool_calls": [CANCEL]}}]})


@pytest.mark.parametrize(
    "events",
    [
        [BEGUN, said("Z9 is next"), said("Z9 again")],
        [BEGUN.replace(b"tool_calls", rb"tool\u005fcalls")],
        [BEGUN[:30], BEGUN[30:]],
        [BEGUN[:36], BEGUN[36:]],
    ],
    ids=["words behind a held call", "an escaped key", "a split key", "a split after the key"],
)
async def test_nothing_goes_round_a_guard_that_holds_a_call(connect, upstream, wire, events):
    upstream.handler = wire.handler(framed(*OPENING, *events), ending=b"")
    tools = [{"type": "function", "function": {"name": "cancel_booking"}}]
    data, _ = await received(connect(defaults=CANCELLING), ASK | {"tools": tools})
    assert data == b"".join(OPENING) and wire.taken


async def test_bytes_that_only_look_like_a_chunk_arrive_whole(connect, upstream, wire):
    inner = framed(said("a"), said("b"), said("c"))
    (outer,) = framed(b": " + b"".join(inner) + b"\n\n")
    at = outer.index(inner[0])
    pieces = [*framed(*OPENING), outer[:at], *inner, outer[at + len(b"".join(inner)) :], *framed(*ENDING)]
    upstream.handler = wire.handler(pieces)
    assert await received(connect()) == (b"".join([*OPENING, b": ", *inner, b"\n\n", *ENDING]), True)


async def test_a_body_that_is_not_chunked_keeps_what_looks_like_framing(connect, upstream, wire):
    pieces = [b"data: {}\n\n", *framed(*OPENING), b"\n", *ENDING]

    async def answer(connection):
        connection.writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
        await wire.write(connection.writer, pieces)

    upstream.handler = answer
    assert await received(connect()) == (b"".join(pieces), True)


async def test_a_cut_stream_stays_cut(connect, upstream, wire):
    upstream.handler = wire.handler(framed(*OPENING), ending=b"")
    assert await received(connect()) == (b"".join(OPENING), False) and wire.taken


async def opened(client, *bodies):
    """A connection with little room for a reply, on which these requests have been sent at once."""
    (bare := socket.socket()).setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    bare.connect((client.base_url.host, client.base_url.port))
    reader, writer = await asyncio.open_connection(sock=bare, limit=4096)
    head = b"POST %b HTTP/1.1\r\nhost: x\r\ncontent-type: application/json\r\n" % PATHS["chat"].encode()
    for body in (json.dumps(each).encode() for each in bodies):
        writer.write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), body))
    return reader, writer


async def chunked_body(reader):
    await reader.readuntil(b"\r\n\r\n")
    body = b""
    while size := int(await reader.readline(), 16):
        body += (await reader.readexactly(size + 2))[:-2]
    await reader.readline()
    return body


async def test_it_ends_when_the_client_falls_behind(connect, upstream, wire, monkeypatch):
    send, taken_while_behind = Protocol.send_at_once, asyncio.get_running_loop().create_future()

    def noting(protocol, chunk):
        protocol.transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4096)
        is_behind, was_taken = protocol.flow.write_paused, send(protocol, chunk)
        if is_behind and not taken_while_behind.done():
            taken_while_behind.get_loop().call_soon_threadsafe(taken_while_behind.set_result, was_taken)
        return was_taken

    monkeypatch.setattr(Protocol, "send_at_once", noting)
    events = [*(said(f"{number} " * 1000) for number in range(60)), *ENDING]
    upstream.handler = wire.handler(framed(*events))
    reader, writer = await opened(connect(), ASK)
    assert not await asyncio.wait_for(taken_while_behind, 30)
    assert await chunked_body(reader) == b"".join(events)
    writer.close()


async def test_pipelined_requests_each_get_their_whole_stream(connect, upstream, wire):
    upstream.handler = wire.handler(framed(*OPENING, *ENDING))
    reader, writer = await opened(connect(), ASK, ASK)
    assert [await chunked_body(reader) for _ in range(2)] == [b"".join([*OPENING, *ENDING])] * 2
    writer.close()


async def test_over_tls_the_connection_serves_the_next_request(connect, wire, tmp_path):
    authority, context, connections = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def answer_twice(reader, writer):
        connections.append(writer)
        for _ in range(2):
            head = (await reader.readuntil(b"\r\n\r\n")).lower()
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n")
            await wire.write(writer, framed(*OPENING, *ENDING, b""))
        writer.close()

    async with await asyncio.start_server(answer_twice, "127.0.0.1", 0, ssl=context) as server:
        url = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        client = connect(ca_file=str(tmp_path / "ca.pem"), defaults={"upstream": url})
        for _ in range(2):
            wire.taken.clear()
            assert await received(client) == (b"".join([*OPENING, *ENDING]), True) and wire.taken
    assert len(connections) == 1
