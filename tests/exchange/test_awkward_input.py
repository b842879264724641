"""Ordinary but awkward bodies get a block, and what cannot be read goes on as it came."""

import gzip
import json
import tracemalloc
import zlib

import brotli
import pytest

from proxy.simulator.replies import Say, ToolUse
from proxy.wire.compression import TooLargeError, decompress, zstd
from tests.support.agent import DIALECTS, PATHS
from tests.support.world import ADMIN

CHAT = PATHS["chat"]
NAMED = {"x-conversation-id": "c1"}
COMPRESSORS = {"gzip": gzip.compress, "zstd": zstd.compress, "br": brotli.compress, "deflate": zlib.compress}


def history(arguments='"{}"', result='"ok"', extra="1"):
    call = f'{{"id":"a","function":{{"name":"read","arguments":{arguments}}},"x":{extra}}}'
    return (
        f'{{"model":"m","unknown":{extra},"messages":[{{"role":"user","content":"Go","y":{extra}}},'
        f'{{"role":"assistant","content":null,"tool_calls":[{call}]}},'
        f'{{"role":"tool","tool_call_id":"a","content":{result},"z":{extra}}}]}}'
    )


@pytest.mark.parametrize("placement", ["user", "inline"])
@pytest.mark.parametrize(
    "awkward",
    [
        {"result": r'"Error: cut here \ud83d"', "arguments": r'"{\"q\": \"\\ud800 \udc00\"}"'},
        {"extra": r'{"\ud83d": "\ud83d"}'},
        {"extra": "123456789012345678901234567890123456789"},
        {"extra": "[1.10, 1e400, -0.0]"},
        {"extra": "NaN"},
        {"extra": "[" * 400 + "]" * 400},
        {"result": "null"},
        {"result": '[{"type":"text","text":"ok"},{"type":"image_url","image_url":{"url":"x"}}]'},
        {"result": "[]"},
        {"arguments": '"not { json"'},
        {"arguments": '{"already": "parsed"}'},
        {"arguments": json.dumps("[" * 5000)},
    ],
    ids=lambda awkward: str(awkward)[:40],
)
async def test_awkward_values_get_a_block_and_arrive_unchanged(connect, upstream, tmp_path, awkward, placement):
    client = connect(
        store=f"sqlite:///{tmp_path}/state.db",
        defaults={"placement": placement, "keep_history": 3, "refresh": "always"},
    )
    response = await client.post(CHAT, content=history(**awkward), headers=NAMED)
    sent = upstream.received[0].body.decode()
    assert response.headers["x-agentbar-result"] == "injected" and "tools: read 1" in sent
    assert sent.count(awkward.get("extra", "1")) >= 4 and awkward.get("arguments", "") in sent
    if placement == "user":
        assert sent.startswith(history(**awkward)[:-2])
    assert (await client.get("/admin/conversations/c1", headers=ADMIN)).json()["tools"]["read"]["calls"] == 1


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_lone_surrogate_in_a_request_and_a_plan_is_stored_and_shown(world, dialect):
    w = world(mode="append")
    agent = w.agent(dialect, id="c1").user("Fix \ud83d")
    await agent.send(Say(calls=[ToolUse("write_todos", {"todos": [{"content": "Read \ud800", "status": "pending"}]})]))
    await agent.results("ok \udc00").send()
    assert '"Read \ufffd"' in w.block and (await agent.state())["goal"] == "Fix \ufffd"


@pytest.mark.parametrize("encoding", [*COMPRESSORS, "bom"])
async def test_compressed_bodies_and_a_bom_get_a_block(connect, upstream, encoding):
    body, headers = b"\xef\xbb\xbf" + history().encode(), {}
    if encoding in COMPRESSORS:
        body, headers = COMPRESSORS[encoding](history().encode()), {"content-encoding": encoding}
    await connect(defaults={"refresh": "always"}).post(CHAT, content=body, headers=headers)
    assert "content-encoding" not in upstream.received[0].headers
    assert "tools: read 1" in json.loads(upstream.received[0].body)["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (b"", {}),
        (b"{not json", {}),
        (b"[]", {}),
        (b'{"messages": "hello"}', {}),
        (b"\xff\xfe{\x00}\x00", {}),
        (b'{"messages": ' + b"[" * 100_000, {}),
        (history(extra="[" * 5000 + "]" * 5000).encode(), {}),
        (b"not gzip", {"content-encoding": "gzip"}),
        (gzip.compress(history().encode())[:-12], {"content-encoding": "gzip"}),
        (history().encode(), {"content-encoding": "unheard-of"}),
    ],
    ids=range(10),
)
async def test_what_cannot_be_read_is_relayed_as_it_came(connect, upstream, body, headers):
    response = await connect().post(CHAT, content=body, headers=headers)
    assert upstream.received[0].body == body and headers.items() <= upstream.received[0].headers.items()
    assert (response.status_code, response.headers["x-agentbar-result"]) == (200, "skipped; reason=unreadable")


@pytest.mark.parametrize("encoding", COMPRESSORS)
def test_a_bomb_is_stopped_at_the_limit(encoding):
    bomb = brotli.compress(bytes(40 << 20), quality=1) if encoding == "br" else COMPRESSORS[encoding](bytes(40 << 20))
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError):
            decompress(bomb, encoding, 1 << 20)
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("call_id", ["call_0", ""])
async def test_reused_and_empty_call_ids_are_paired_by_position(world, dialect, call_id):
    agent = world().agent(dialect).user("Go")
    await agent.step("read", call_id=call_id)
    await agent.send(Say(calls=[ToolUse("read", {}, call_id), ToolUse("bash", {}, call_id)]))
    await agent.results("ok", "Error: no").send(keep=False)
    await agent.send()
    assert (await agent.state())["tools"] == {"read": {"calls": 2, "failures": 0}, "bash": {"calls": 1, "failures": 1}}


async def test_a_string_input_and_unknown_items_and_blocks_pass_through(world):
    w = world(provider={"strict": False}, constraints=["Be brief"], placement="user")
    await w.http.post(PATHS["responses"], json={"model": "m", "input": "Hi"}, headers=NAMED)
    assert [block.text for block in w.seen[-1].blocks] == ["Hi", w.block]
    w.reconfigure(upstream="https://api.openai.com")  # Never dialled: the simulated provider is the transport.
    await w.http.post(PATHS["responses"], json={"model": "gpt-5.1", "input": "Hi"})
    assert w.seen[-1].body["input"] == "Hi" and "prompt_cache_key" in w.seen[-1].body
    novel = {"type": "novelty", "payload": [1, {"a": None}]}
    thinking = {"type": "thinking", "thinking": "", "signature": "s"}
    for dialect, items in {
        "responses": [novel],
        "messages": [{"role": "assistant", "content": [thinking, novel]}, {"role": "user", "content": "More"}],
    }.items():
        agent = w.agent(dialect).user("Go")
        agent.history += items
        await agent.send()
        assert agent.result == "injected" and w.seen[-1].items[1] == items[0]


async def test_a_fault_of_ours_relays_the_request_as_it_came(world, monkeypatch):
    w = world()
    w.runtime.fails_open = True
    monkeypatch.setattr("proxy.planning.plan.decide", lambda *_: 1 / 0)
    agent = w.agent().user("Go")
    await agent.send(keep=False)
    assert w.seen[-1].body == agent.body() and agent.result == "skipped; reason=internal_error"
