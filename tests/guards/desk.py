"""The rules and the shorthand that the tests of guards share."""

import asyncio
import json
from contextlib import contextmanager
from unittest.mock import AsyncMock, patch

import pytest

from proxy.app import App
from proxy.simulator.provider import Answer
from proxy.simulator.replies import Say, ToolUse
from state_store import StoreError
from tests.support.world import TOKEN

TOOLS = ("phone", "email", "get_booking", "cancel_booking")
A_DOLLAR_A_TOKEN = {"any-model": {"input": 0, "output": 1_000_000}}  # The reply "Ok" is one token.
ONE_CALL = {"enforce": ["limits"], "tools": {"phone": {"limit": 1}}}
INSURED = {"tool": "get_booking", "same": "booking", "result": "insured", "otherwise": "only insured ones can go"}
CANCELLING = {"enforce": ["requires"], "tools": {"cancel_booking": {"requires": [INSURED]}}}
ASKING = {"rules": [{"name": "large", "on": "refund", "when": "args.amount > `100`", "ask": True}]}
REFUND = {"order": "A1", "amount": 120}


def calling(*calls, **say):
    """Each call is a name, or a name and its arguments."""
    return Say(calls=[ToolUse(call, {}) if isinstance(call, str) else ToolUse(*call) for call in calls], **say)


def start(w, dialect="chat", **options):
    return w.agent(dialect, **{"id": "c1", "tools": TOOLS} | options).user("Go")


def got(agent):
    return [call.name for call in agent.calls]


def refusals(seen):
    return [block.text for block in seen.blocks if block.kind == "result" and "Refused:" in block.text]


async def even_if_cut(w, agent):
    """The bytes that a client gets for the agent's next request, whether or not the reply is brought to its end."""
    path, _, query = agent.path.partition("?")
    headers = [(name.encode(), value.encode()) for name, value in agent.headers.items()]
    scope = {"type": "http", "method": "POST", "path": path, "raw_path": path.encode(), "headers": headers}
    messages, received = asyncio.Queue(), []
    messages.put_nowait({"type": "http.request", "body": json.dumps(agent.body()).encode()})

    async def send(message):
        received.append(message.get("body", b""))

    await App(w.runtime, TOKEN)(scope | {"query_string": query.encode()}, messages.get, send)
    return b"".join(received)


@contextmanager
def outage(w, failing=("write", "get", "find", "scan")):
    with patch.multiple(w.runtime.store, **dict.fromkeys(failing, AsyncMock(side_effect=StoreError("down")))):
        yield


async def waiting(w):
    return (await w.get("approvals"))["approvals"]


async def decide(w, id, approved):
    return await w.admin("POST", f"approvals/{id}", json={"approved": approved})


@contextmanager
def failing(replica, fault):
    """The store is down for a whole request, or its writes time out once the model has been asked."""
    store = replica.runtime.store
    write = store.write

    async def down(*_):
        raise StoreError("down")

    async def timing_out(*arguments):
        if not replica.seen:
            return await write(*arguments)
        if fault == "late writes":
            await write(*arguments)
        raise StoreError("timed out")

    with pytest.MonkeyPatch.context() as patch:
        for name in ("get", "scan", "find", "write") if fault == "down" else ("write",) if fault else ():
            patch.setattr(store, name, down if fault == "down" else timing_out)
        yield


async def embed(w, monkeypatch, reply, model="m", **headers):
    with monkeypatch.context() as patch:
        patch.setattr(w.provider, "answer", lambda *_: Answer(200, "application/json", [json.dumps(reply).encode()]))
        return await w.http.post("/v1/embeddings", json={"model": model, "input": "Hi"}, headers=headers)
