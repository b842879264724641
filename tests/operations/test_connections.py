"""The way to the upstream: TLS, an HTTP proxy, and a client that reads slowly."""

import asyncio
from base64 import b64encode
from contextlib import suppress

import httpx
import pytest
import trustme
from starlette.responses import StreamingResponse

from proxy import create_app
from tests.operations.rigs import CHAT, OPENING, bearer, client_of
from tests.support.provider import StrictProvider


class Secure:
    """The simulated provider, behind a certificate of a private CA."""

    def __init__(self, serve, folder, name="127.0.0.1"):
        authority, certificate = trustme.CA(), folder / "server.pem"
        self.ca_file, self.provider = folder / "ca.pem", StrictProvider()
        authority.cert_pem.write_to_path(self.ca_file)
        authority.issue_cert(name).private_key_and_cert_chain_pem.write_to_path(certificate)
        self.url = serve(self.provider, ssl_certfile=certificate)
        self.port = httpx.URL(self.url).port

    async def ask(self, **top):
        app = create_app({"store": "memory://", "defaults": {"upstream": self.url}, **top})
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://proxy.test") as http:
            response = await http.post(CHAT, json=OPENING, headers=bearer("provider-key"))
        await app.aclose()
        return response


class Tunnel:
    """An HTTP proxy that wants a password, and connects to one port whatever it is asked."""

    def __init__(self, port):
        self.port, self.heads, self.carried = port, [], b""

    async def __call__(self, reader, writer):
        self.heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        if b64encode(b"user:right") not in head:
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\ncontent-length: 0\r\n\r\n")
            writer.close()
            return
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                self.carried += data
                writer.write(data)
        writer.close()


class Socks(Tunnel):
    """The same in SOCKS5. Its `heads` are the names that it was asked for."""

    async def __call__(self, reader, writer):
        await reader.read(64)
        writer.write(b"\x05\x02")
        if await reader.read(64) != b"\x01\x04user\x05right":
            writer.write(b"\x01\x01")
            writer.close()
            return
        writer.write(b"\x01\x00")
        self.heads.append((await reader.read(300))[5:-2])
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        writer.write(b"\x05\x00\x00\x01" + bytes(6))
        await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))


@pytest.fixture
def secure(serve, tmp_path):
    return Secure(serve, tmp_path)


@pytest.fixture
async def tunnel(secure):
    tunnel = Tunnel(secure.port)
    server = await asyncio.start_server(tunnel, "127.0.0.1", 0)
    tunnel.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    yield tunnel
    server.close()


async def test_a_private_ca_is_trusted_only_where_it_is_named(secure):
    refusal = await secure.ask()
    assert refusal.status_code == 502 and "certificate was refused" in refusal.text and "ca_file" in refusal.text
    assert not secure.provider.seen
    assert (await secure.ask(ca_file=secure.ca_file)).headers["x-agentbar-result"] == "skipped; reason=nothing_to_say"


async def test_ssl_cert_file_is_honoured(secure, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(secure.ca_file))
    assert (await secure.ask()).status_code == 200


async def test_a_certificate_for_another_name_is_refused(serve, tmp_path):
    secure = Secure(serve, tmp_path, name="another.test")
    refusal = await secure.ask(ca_file=secure.ca_file)
    assert refusal.status_code == 502 and "mismatch" in refusal.text and not secure.provider.seen


async def test_https_proxy_carries_the_request_and_cannot_read_it(secure, tunnel, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:right@{tunnel.address}")
    assert (await secure.ask()).status_code == 502
    assert (await secure.ask(ca_file=secure.ca_file)).status_code == 200
    assert [head.split()[:2] for head in tunnel.heads] == [[b"CONNECT", b"127.0.0.1:%d" % secure.port]] * 2
    assert b"provider-key" not in b"".join(tunnel.heads) + tunnel.carried
    assert "proxy-authorization" not in secure.provider.seen[0].headers


async def test_a_refusal_by_the_http_proxy_is_named_without_its_password(secure, tunnel, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:mistyped@{tunnel.address}")
    refusal = await secure.ask(ca_file=secure.ca_file)
    assert refusal.status_code == 502 and "HTTP proxy answered 407" in refusal.text and "mistyped" not in refusal.text


async def test_all_proxy_is_the_way_out_where_the_scheme_has_no_variable(secure, tunnel, monkeypatch):
    monkeypatch.setenv("ALL_PROXY", f"http://user:right@{tunnel.address}")
    assert (await secure.ask(ca_file=secure.ca_file)).status_code == 200 and len(tunnel.heads) == 1
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:right@{tunnel.address}")
    assert (await secure.ask(ca_file=secure.ca_file)).status_code == 200 and len(tunnel.heads) == 2


@pytest.mark.parametrize(("variable", "scheme"), [("all_proxy", "socks5"), ("HTTPS_PROXY", "socks5h")])
async def test_a_socks_proxy_carries_the_request_and_resolves_the_name(serve, tmp_path, monkeypatch, variable, scheme):
    secure = Secure(serve, tmp_path, name="localhost")
    secure.url, socks = f"https://localhost:{secure.port}", Socks(secure.port)
    async with await asyncio.start_server(socks, "127.0.0.1", 0) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        monkeypatch.setenv(variable, f"{scheme}://user:right@{address}")
        assert (await secure.ask(ca_file=secure.ca_file)).status_code == 200
        assert socks.heads == [b"localhost"] and b"provider-key" not in socks.carried
        assert "certificate was refused" in (await secure.ask()).text
        monkeypatch.setenv(variable, f"{scheme}://user:mistyped@{address}")
        refusal = await secure.ask(ca_file=secure.ca_file)
    assert refusal.status_code == 502 and "SOCKS proxy" in refusal.text and "mistyped" not in refusal.text


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("socks4://user:s3cret@127.0.0.1:1", "ALL_PROXY must be"),
        ("http://user:s3cret@127.0.0.1:port", "ALL_PROXY must be"),
        ("socks5://user:s3cret@{tunnel}", "SOCKS proxy"),
    ],
)
async def test_a_way_out_that_cannot_be_taken_is_named_and_not_gone_round(secure, monkeypatch, url, cause):
    async with await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0) as server:
        monkeypatch.setenv("ALL_PROXY", url.format(tunnel=f"127.0.0.1:{server.sockets[0].getsockname()[1]}"))
        refusal = await secure.ask(ca_file=secure.ca_file)
    assert refusal.status_code == 502 and cause in refusal.text and "s3cret" not in refusal.text
    assert not secure.provider.seen


@pytest.mark.parametrize("entry", ["127.0.0.1", "127.0.0.0/8", "*.0.0.1"])
async def test_no_proxy_is_honoured(secure, tunnel, monkeypatch, entry):
    monkeypatch.setenv("HTTPS_PROXY", f"http://user:right@{tunnel.address}")
    monkeypatch.setenv("NO_PROXY", f"another.test,{entry}")
    assert (await secure.ask(ca_file=secure.ca_file)).status_code == 200
    assert not tunnel.heads


async def test_a_slow_reader_slows_its_own_upstream_and_nothing_else(serve, proxy_process):
    event = b'data: {"choices": [{"index": 0, "delta": {}}], "padding": "%s"}\n\n' % (b"x" * 65536)
    total, sent, provider = 1500, [], StrictProvider()  # Several times what the sockets on the way can hold.

    async def flood():
        for number in range(total):
            sent.append(number)
            yield event

    async def upstream(scope, receive, send):
        floods = scope["query_string"] == b"flood"
        app = StreamingResponse(flood(), media_type="text/event-stream") if floods else provider
        await app(scope, receive, send)

    proxy = proxy_process("--upstream", serve(upstream), "--store", "memory://")
    http = client_of(proxy.url)
    async with http.stream("POST", f"{CHAT}?flood", json=OPENING | {"stream": True}) as slow:
        progress = []
        while len(progress) < 20 or progress[-20] != progress[-1]:
            assert (await http.post(CHAT, json=OPENING)).status_code == 200
            progress.append(len(sent))
        assert len(sent) < total / 2
        assert sum([len(chunk) async for chunk in slow.aiter_raw()]) == total * len(event)
