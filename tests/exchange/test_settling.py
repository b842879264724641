"""When an attempt is linked to its reply, and what the next request gets of one that has none."""

import asyncio
import json

import httpx
import pytest

from proxy import create_app
from tests.support.agent import PATHS, everywhere
from tests.support.upstream import SSE, Connection
from tests.support.world import ADMIN, TOKEN

CHAT = PATHS["chat"]
NAMED = {"x-conversation-id": "c1"}
APPENDING = {"mode": "append", "refresh": "always"}
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
GO_ON = [{"role": "assistant", "content": "Hel"}, {"role": "user", "content": "Go on"}]
FOLLOW_UP = ASK | {"messages": ASK["messages"] + GO_ON}
LAST_EVENTS = {"chat": b"[DONE]", "responses": b"response.completed", "messages": b"message_stop"}


def ends_the_reply(dialect, message):
    """Gemini has no last event: its clients read to the end of the body."""
    if dialect == "gemini":
        return "body" in message and not message.get("more_body")
    return LAST_EVENTS[dialect] in message.get("body", b"")


def messages_sent(upstream):
    return [json.loads(connection.body)["messages"] for connection in upstream.received]


@everywhere
@pytest.mark.parametrize("serve_tools", [[], ["todos"]], ids=["relayed", "merged"])
async def test_a_stream_is_on_record_before_its_last_event_leaves(world, serve, dialect, serve_tools):
    w, on_record = world(), []
    defaults = {"upstream": serve(w.provider), "serve_tools": serve_tools}
    app = create_app({"store": "memory://", "admin_token": TOKEN, "defaults": defaults})
    admin = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://proxy.test", headers=ADMIN)

    async def watched(scope, receive, send):
        async def look_and_send(message):
            if ends_the_reply(dialect, message):
                on_record.extend((await admin.get("/admin/conversations/c1/steps")).json()["steps"])
            await send(message)

        await app(scope, receive, look_and_send)

    async with httpx.AsyncClient(base_url=serve(watched, lifespan="on"), timeout=30) as client:
        agent = w.agent(dialect, stream=True).user("Hi")
        await client.post(agent.path, json=agent.body(), headers=NAMED)
    assert [step["status"] for step in on_record] == [200]


async def test_a_client_that_goes_on_from_an_unfinished_stream_gets_its_block_back(connect, upstream):
    went_on = asyncio.Event()

    async def stalling(connection):
        await connection.start(200, SSE)
        await connection.chunk(b'data: {"choices": [{"index": 0, "delta": {"content": "Hel"}}]}\n\n')
        await went_on.wait()

    upstream.handler, client = stalling, connect(defaults=APPENDING)
    async with client.stream("POST", CHAT, json=ASK | {"stream": True}, headers=NAMED):
        upstream.handler = Connection.answer
        await client.post(CHAT, json=FOLLOW_UP, headers=NAMED)
    went_on.set()
    first, second = messages_sent(upstream)
    assert "<agent_status>" in json.dumps(first) and second[: len(first)] == first


async def test_a_reply_from_elsewhere_does_not_get_the_block_of_an_attempt_that_failed(connect, upstream):
    upstream.handler, client = lambda c: c.answer({"error": "overloaded"}, 529), connect(defaults=APPENDING)
    await client.post(CHAT, json=ASK, headers=NAMED)
    upstream.handler = Connection.answer
    await client.post(CHAT, json=FOLLOW_UP, headers=NAMED)  # The client has fallen back on another provider.
    first, second = messages_sent(upstream)
    assert "<agent_status>" in json.dumps(first) and second[:2] == FOLLOW_UP["messages"][:2]
