"""Input that would hold up every other request, and what must not come back out."""

import asyncio
import gc
import gzip
import json
import subprocess

import httpx
import pytest

from proxy.config.loading import ConfigError
from proxy.config.reloading import Reloader
from proxy.history.history import History
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.compression import zstd
from tests.support.provider import StrictProvider
from tests.support.servers import COMMAND, accepts, free_port, scratch_variables, wait_for

CHAT = "/v1/chat/completions"
ASK = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
NAMED = {"x-conversation-id": "c1"}


@pytest.mark.parametrize(
    "fields",
    [
        lambda: {"messages": [{}] * 300_000},
        lambda: {"messages": ASK["messages"] * 20_001},
        lambda: {"messages": [{"role": "user", "content": [0] * 50_000}]},
        lambda: {"tools": [{}] * 11_000},
        lambda: {"unknown": ["a"] * 600_000},
    ],
    ids=["values", "items", "parts", "tools", "strings"],
)
async def test_more_pieces_than_a_model_could_take_are_relayed_unread(connect, upstream, fields):
    body = gzip.compress(json.dumps(ASK | fields()).encode())
    response = await connect().post(CHAT, content=body, headers={"content-encoding": "gzip", **NAMED})
    assert response.headers["x-agentbar-result"] == "skipped; reason=too_complex" and upstream.received[0].body == body


async def test_commas_in_text_are_no_complexity(connect):
    table = {"messages": [{"role": "user", "content": '1,"2",3\n' * 200_000}]}
    assert (await connect().post(CHAT, json=ASK | table, headers=NAMED)).headers[
        "x-agentbar-result"
    ] == "skipped; reason=nothing_to_say"


async def test_endless_headers_are_cut_off(connect, upstream):
    _, writer = await asyncio.open_connection("127.0.0.1", connect().base_url.port)
    writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nx-long: ")
    with pytest.raises(ConnectionError):
        for _ in range(400):
            writer.write(b"a" * 100_000)
            await writer.drain()
    writer.close()


async def test_a_body_that_stops_gets_408_and_frees_its_place(connect):
    client = connect(idle_timeout="1s", defaults={"max_concurrent": 1})
    reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
    writer.write(b"POST /v1/chat/completions HTTP/1.1\r\nhost: x\r\ncontent-length: 99\r\n\r\n{")
    assert b" 408 " in await reader.readline()
    assert (await client.post(CHAT, json=ASK)).status_code == 200
    writer.close()


async def test_a_long_reply_header_passes(connect, upstream):
    upstream.handler = lambda connection: connection.answer(headers=[("x-long", "a" * 20_000)])
    assert len((await connect().post(CHAT, json=ASK)).headers["x-long"]) == 20_000


def test_a_log_that_nobody_reads_stops_no_request(serve, tmp_path):
    command = [*COMMAND, "serve", "--upstream", serve(StrictProvider()), "--port", str(port := free_port())]
    with subprocess.Popen(command, env=scratch_variables(tmp_path), stderr=subprocess.PIPE) as process:
        try:
            wait_for(lambda: accepts(port))
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=30) as client:
                assert {client.post(CHAT, json=ASK).status_code for _ in range(400)} == {200}
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("lent", [{"upstream_key": "lent-key"}, {"headers": {"Authorization": "Bearer lent-key"}}])
@pytest.mark.parametrize(("path", "status"), [(CHAT, 401), (CHAT, 400), ("/v1/embeddings", 401)])
async def test_a_lent_key_is_guarded_and_masked_in_errors(connect, upstream, lent, path, status):
    def quoting(connection):
        body = zstd.compress(json.dumps({"error": connection.headers["authorization"]}).encode())
        return connection.answer(body, status, [("content-encoding", "zstd")])

    upstream.handler, ours = quoting, {"x-api-key": "ours"}
    client = connect(tenants={"a": {"keys": ["ours"], **lent}, "open": {}})
    response = await client.post(path, json=ASK, headers=ours)
    assert (response.status_code, response.json()) == (status, {"error": "Bearer [redacted]"})
    assert (await client.get("/v1/files", headers=ours)).status_code == 403
    assert (await client.post(f"/t/open{CHAT}", json=ASK, headers=ours)).status_code == 401
    assert not any("ours" in each.headers.values() for each in upstream.received)


async def test_a_route_is_found_however_the_model_is_named_and_inherits_the_keys_header(connect, upstream):
    route = {"models": "emb-*", "upstream": f"{upstream.url}/other"}
    tenant = {"keys": ["ours"], "upstream_key": "lent", "upstream_key_header": "api-key", "routes": [route]}
    client, body = connect(defaults=tenant), b'{"model": "emb-1"}'
    client.headers["api-key"] = "ours"
    await client.post("/v1/embeddings", content=gzip.compress(body), headers={"content-encoding": "gzip"})
    await client.post(CHAT, content=body)
    await client.get("/v1/models/emb-1")
    assert [("/other/" in each.target, each.headers["api-key"]) for each in upstream.received] == [(True, "lent")] * 3


def test_an_emptied_config_file_does_not_open_the_proxy(tmp_path):
    (file := tmp_path / "agentbar.toml").write_text('[tenants.a]\nkeys = ["ours"]')
    reloader = Reloader(file, {"upstream": "http://upstream.test"})
    file.write_text("")
    with pytest.raises(ConfigError, match="open the proxy to all"):
        reloader.reload()
    assert list(reloader.settings.tenants) == ["a"]


async def test_a_placeholder_key_garbles_no_error(connect, upstream):
    upstream.handler = lambda connection: connection.answer({"error": "context_length_exceeded"}, 404)
    client = connect(defaults={"keys": ["ours"], "upstream_key": "x"})
    response = await client.post(CHAT, json=ASK, headers={"api-key": "ours"})
    assert response.json() == {"error": "context_length_exceeded"}


def histories():
    return sum(type(each) is History for each in gc.get_objects())


@pytest.mark.parametrize("defaults", [{}, {"budget": {"steps": 3}}], ids=["answered", "refused in the end"])
async def test_no_request_waits_for_the_garbage_collector(world, defaults):
    """A worker collects seldom, and each request that is left holds its whole body."""
    agent = world(**defaults).agent(id="c").user("Go")
    gc.collect()
    gc.disable()
    before = histories()
    try:
        for number in range(6):
            if (await agent.send(Say(calls=[ToolUse("read", {"path": f"{number}.py"})]))).is_success:
                agent.results(*["Error: no such file"] * len(agent.calls))
        await asyncio.sleep(0)
        assert histories() == before
    finally:
        gc.enable()


@pytest.mark.parametrize("is_compressed", [False, True])
async def test_an_error_that_must_be_masked_is_read_up_to_a_megabyte(connect, upstream, is_compressed):
    page = b"lent-key " * (1 << 20)
    body, headers = (zstd.compress(page), [("content-encoding", "zstd")]) if is_compressed else (page, [])
    upstream.handler = lambda connection: connection.answer(body, 401, headers)
    client = connect(tenants={"a": {"keys": ["ours"], "upstream_key": "lent-key"}})
    response = await client.post(CHAT, json=ASK, headers={"x-api-key": "ours"})
    assert response.status_code == 401 and len(response.content) < len(page) // 2
    assert b"lent-key" not in response.content
