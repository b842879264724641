"""Streams with no Content-Type or a wrong one, and connections that stay silent."""

import json
import socket

import httpx
import pytest

from proxy.dialects import DIALECTS
from proxy.simulator.replies import Say, ToolUse
from proxy.transport import connections, upstream
from proxy.transport.response import Response
from tests.support.agent import everywhere
from tests.support.upstream import RawUpstream


@everywhere
@pytest.mark.parametrize("content_type", ["", "application/json", "text/plain; charset=utf-8", "Text/Event-Stream"])
async def test_usage_is_read_and_our_calls_are_served(world, monkeypatch, dialect, content_type):
    w = world(serve_tools=["todos"])
    answer, script = w.provider.answer, [Say(calls=[ToolUse("rewrite_todo_list", {"todos": []})]), Say("Done.")]
    monkeypatch.setattr(w.provider, "answer", lambda *request: answer(*request)._replace(content_type=content_type))
    w.provider.script = lambda seen: script.pop(0)
    agent = w.agent(dialect, stream=True).user("Go")
    response = await w.http.post(agent.path, json=agent.body())
    reply = json.dumps(next(each for each in DIALECTS if each.name == dialect).reply_in_stream(response.content))
    assert "Done." in reply and "rewrite_todo_list" not in response.text
    assert response.headers["content-type"] == content_type and response.headers["x-accel-buffering"] == "no"
    assert (await w.get("stats"))["cache"]["input_tokens"] == sum(seen.tokens.input for seen in w.seen)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (b"data: {}\n\n", True),
        (b"\xef\xbb\xbf\r\nevent: ping\n\n", True),
        (b": waiting\n\n", True),
        (b'\n\n{"data:": 1}', False),
        (b"[{}]", False),
        (b"database error", False),
        (b"", False),
    ],
)
async def test_a_stream_is_known_wherever_its_head_is_cut_and_no_byte_is_lost(body, expected):
    async def chunks(size):
        for start in range(0, len(body), size):
            yield body[start : start + size]

    for size in (1, 3, 100):
        await (response := Response(200, [], chunks(size))).sniff()
        assert response.is_stream == expected
        assert b"".join([chunk async for chunk in response]) == body


async def test_blank_lines_that_keep_a_whole_reply_alive_are_not_held():
    async def chunks():
        yield b"\n"
        pytest.fail("it waited for more")

    await (response := Response(200, [(b"content-type", b"application/json")], chunks())).sniff()
    assert await anext(response) == b"\n"


async def test_a_connection_to_an_upstream_is_probed_while_it_is_silent(monkeypatch):
    made, options, keep_alive = [], [], connections._keep_alive
    monkeypatch.setattr(
        connections, "_keep_alive", lambda connection: made.append(connection) or keep_alive(connection)
    )

    async def handler(connection):
        idle = getattr(socket, "TCP_KEEPIDLE", None) or socket.TCP_KEEPALIVE
        options.append(made[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE))
        options.append(made[0].getsockopt(socket.IPPROTO_TCP, idle))
        await connection.answer()

    async with RawUpstream() as server:
        server.handler, upstreams = handler, upstream.Upstreams(None)
        target = upstream.Destination(server.url, httpx.URL(server.url), [], [])
        (await upstreams.send("POST", target, [], b"{}", 5)).close()
        upstreams.close()
    assert options[0] and options[1] == 60
