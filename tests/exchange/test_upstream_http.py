"""Our side of HTTP/1.1 with an upstream, under both event loops, against replies written out byte by byte."""

import asyncio
import gc
import socket
import ssl
import time
from collections import deque
from contextlib import asynccontextmanager, suppress

import httpx
import psutil
import pytest
import trustme

from proxy.transport import connections, round_trip
from proxy.transport.client import RefusalError
from proxy.transport.upstream import Destination, Upstreams
from tests.support.servers import dead_port

OK = b"HTTP/1.1 200 OK\r\ncontent-length: 2\r\n\r\nok"
CHUNKED = b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n"


class Peer:
    """Runs a test against a server that gives each connection to a function."""

    def __init__(self, new_loop, ca_file, context):
        self._new_loop, self._ca_file, self.context = new_loop, ca_file, context
        self.connections = []

    def run(self, answer, test):
        async def main():
            async with self.listening(answer, self.context) as port:
                self.url = f"{'https' if self.context else 'http'}://127.0.0.1:{port}"
                self._upstreams = Upstreams(self._ca_file)
                await asyncio.wait_for(test(), 60)
                self._upstreams.close()

        with asyncio.Runner(loop_factory=self._new_loop) as runner:
            runner.run(main())

    @asynccontextmanager
    async def listening(self, answer, context):
        async def serve(reader, writer):
            self.connections.append(writer)
            with suppress(asyncio.IncompleteReadError, asyncio.CancelledError, OSError):
                await answer(reader, writer)
            writer.close()

        server = await asyncio.start_server(serve, "127.0.0.1", 0, ssl=context)
        yield server.sockets[0].getsockname()[1]
        server.close()

    async def send(self, method="GET", headers=(), body=b"", idle_seconds=30):
        target = Destination(self.url, httpx.URL(f"{self.url}/a?b"), [], [])
        return await self._upstreams.send(method, target, list(headers), body, idle_seconds)

    async def ask(self, *request, **options):
        response = await self.send(*request, **options)
        return response.status, response.headers, await response.read()


@pytest.fixture(params=["asyncio", "asyncio, TLS", "uvloop", "uvloop, TLS"])
def peer(request, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1", "provider.test").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    loops = pytest.importorskip(request.param.partition(",")[0])
    return Peer(loops.new_event_loop, tmp_path / "ca.pem", context if "TLS" in request.param else None)


def replying(*pieces, closes=False):
    async def answer(reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(0)
            if closes:
                return

    return answer


def resolve(monkeypatch, *ports):
    """Gives every name these addresses on loopback."""

    async def look_up(url):
        return deque((socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", port)) for port in ports)

    monkeypatch.setattr(connections, "_look_up", look_up)


@pytest.mark.parametrize(
    ("reply", "is_reused"),
    [
        (OK, True),
        (b"HTTP/1.1 103 Early Hints\r\nlink: x\r\n\r\nHTTP/1.1 100 Continue\r\n\r\n" + OK, True),
        (CHUNKED + b"1;a=b\r\no\r\n1 \r\nk\r\n0\r\nlink: x\r\n\r\n", True),
        (b"HTTP/1.1 200 OK\ncontent-length: 2\n\nok", True),
        (b"HTTP/1.1 200 OK\r\nconnection: upgrade\r\nupgrade: h2\r\ncontent-length: 2\r\n\r\nok", True),
        (b"HTTP/1.0 200 OK\r\n\r\nok", False),
    ],
    ids=["plain", "interim replies", "extensions and trailers", "bare line feeds", "an offer", "ended by a close"],
)
def test_a_reply_is_read_however_it_is_framed_and_cut(peer, reply, is_reused):
    async def test():
        for _ in range(2):
            status, headers, body = await peer.ask()
            assert (status, body) == (200, b"ok") and b"link" not in dict(headers)

    peer.run(replying(*(reply[at : at + 3] for at in range(0, len(reply), 3)), closes=not is_reused), test)
    assert len(peer.connections) == (1 if is_reused else 2)


@pytest.mark.parametrize("reply", [OK[:-1], CHUNKED + b"2\r\nok\r\n"], ids=["short of its length", "no last chunk"])
def test_a_body_that_ends_early_is_an_error(peer, reply):
    async def test():
        with pytest.raises(ConnectionError):
            await peer.ask()

    peer.run(replying(reply, closes=True), test)


@pytest.mark.parametrize(
    "reply", [b"SSH-2.0-x\r\n", b"HTTP/1.1 200 OK\r\nx: " + b"x" * (2 << 20)], ids=["SSH", "endless"]
)
def test_what_is_no_head_is_refused(peer, reply):
    async def test():
        with pytest.raises(RefusalError, match="did not speak HTTP"):
            await peer.ask()

    peer.run(replying(reply), test)


def test_a_trailer_without_end_cuts_the_reply(peer):
    async def test():
        with pytest.raises(OSError, match="not HTTP"):
            await peer.ask()

    peer.run(replying(CHUNKED + b"2\r\nok\r\n0\r\nx: " + b"x" * (2 << 20)), test)


@pytest.mark.parametrize("head", [b"content-length: 200000\r\n", b""], ids=["with a length", "ended by a close"])
def test_a_reader_that_is_behind_loses_nothing_when_the_upstream_closes(peer, head):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        for piece in (b"HTTP/1.1 200 OK\r\n%b\r\n" % head, bytes(190_000), bytes(10_000)):
            writer.write(piece)
            await asyncio.sleep(0.02)
        with socket.socket(fileno=socket.dup(writer.get_extra_info("socket").fileno())) as tcp:
            tcp.shutdown(socket.SHUT_WR)  # Without TLS's own farewell, as many servers do.
        await reader.read()

    async def test():
        response = await peer.send()
        await asyncio.sleep(0.2)
        assert len(await response.read()) == 200_000

    peer.run(answer, test)


def test_a_timer_that_goes_off_a_moment_early_does_not_begin_the_wait_anew(peer, monkeypatch):
    """uvloop's timers count in milliseconds. Here the clock stands just short of the time-out for two looks."""
    looks, check = [], round_trip.RoundTrip._check_for_silence

    def look(trip):
        looks.append(trip)
        trip._heard_at = time.monotonic() - (31 if len(looks) > 2 else 29.9999)
        check(trip)

    async def test():
        with pytest.raises(RefusalError, match="sent nothing"):
            await asyncio.wait_for(peer.ask(), 20)

    monkeypatch.setattr(round_trip, "_RESEND_SECONDS", 0.01)
    monkeypatch.setattr(round_trip.RoundTrip, "_check_for_silence", look)
    peer.run(replying(), test)


def test_a_reply_to_head_has_no_body(peer):
    async def test():
        for _ in range(2):
            assert await peer.ask("HEAD") == (200, [(b"content-length", b"2")], b"")

    peer.run(replying(OK[:-2]), test)


@pytest.mark.parametrize("comes_later", [False, True])
def test_a_reply_that_nobody_asked_for_goes_to_no_later_request(peer, comes_later):
    stray = OK.replace(b"ok", b"no")

    async def test():
        assert (await peer.ask())[2] == b"ok"
        if comes_later:
            peer.connections[0].write(stray)
        while not peer.connections[0].is_closing():
            await asyncio.sleep(0.01)
        assert (await peer.ask())[2] == b"ok"

    peer.run(replying(OK if comes_later else OK + stray), test)


def test_the_head_goes_as_it_was_given(peer):
    heads = []

    async def answer(reader, writer):
        heads.append(await reader.readuntil(b"\r\n\r\n"))
        writer.write(OK)

    async def test():
        await peer.ask("POST", [(b"x-name", "Zoë".encode("latin-1")), (b"x-name", b"")])
        with pytest.raises(ValueError, match="line break"):
            await peer.ask("POST", [(b"x-name", b"a\r\nb: c")])

    peer.run(answer, test)
    host = peer.url.partition("//")[2].encode()
    assert heads == [
        b"POST /a?b HTTP/1.1\r\nhost: %b\r\nx-name: Zo\xeb\r\nx-name: \r\ncontent-length: 0\r\n\r\n" % host
    ]


@pytest.mark.parametrize(("given", "sent"), [([], b"provider.test"), ([(b"host", b"inner.test")], b"inner.test")])
def test_one_host_is_named_and_without_a_last_dot(peer, monkeypatch, given, sent):
    async def echo(reader, writer):
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n" + await reader.readuntil(b"\r\n\r\n"))

    async def test():
        resolve(monkeypatch, httpx.URL(peer.url).port)
        peer.url = f"{httpx.URL(peer.url).scheme}://provider.test."
        assert (await peer.ask(headers=given))[2] == b"GET /a?b HTTP/1.1\r\nhost: %b\r\n\r\n" % sent

    monkeypatch.setattr(connections, "_proxy_for", lambda url: None)
    peer.run(echo, test)


def test_new_connections_are_spread_over_the_addresses_of_a_name(peer, monkeypatch):
    async def test():
        async with peer.listening(replying(OK.replace(b"ok", b"no")), peer.context) as other:
            resolve(monkeypatch, httpx.URL(peer.url).port, other)
            replies = await asyncio.gather(*(peer.ask() for _ in range(4)))
        assert sorted(body for *_, body in replies) == [b"no", b"no", b"ok", b"ok"]

    monkeypatch.setattr(connections, "_NEXT_ADDRESS_SECONDS", 30)
    peer.run(replying(OK), test)


def test_an_address_that_refuses_or_drops_the_handshake_is_passed_over(peer, monkeypatch):
    async def drop(reader, writer):
        writer.transport.abort()

    async def test():
        async with peer.listening(drop, None) as dropping:
            resolve(monkeypatch, dead_port(), *([dropping] if peer.context else []), httpx.URL(peer.url).port)
            assert (await peer.ask())[2] == b"ok"

    peer.run(replying(OK), test)


def test_upstreams_at_one_origin_share_connections(peer):
    async def test():
        for _ in range(2):
            peer.url += "/deployment"
            await peer.ask()

    peer.run(replying(OK), test)
    assert len(peer.connections) == 1


def test_a_long_body_goes_on_after_the_reply_has_begun_and_a_long_reply_comes_back(peer):
    body = bytes(range(256)) * 40_000

    async def echo(reader, writer):
        while await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % len(body))
            writer.write(await reader.readexactly(len(body)))

    async def test():
        for _ in range(2):
            assert (await peer.ask("POST", body=body))[2] == body

    peer.run(echo, test)
    assert len(peer.connections) == 1


def test_a_request_cancelled_at_any_turn_of_the_loop_closes_its_own_socket_and_no_other(peer):
    async def test():
        for turns in range(25):
            asking = asyncio.create_task(peer.ask())
            for _ in range(turns):
                await asyncio.sleep(0)
            asking.cancel()
            await asyncio.wait([asking])
            with socket.socket() as bystander:
                del asking
                gc.collect(1)
                bystander.getsockname()
        port = httpx.URL(peer.url).port
        while any(each.raddr and each.raddr.port == port for each in psutil.Process().net_connections()):
            await asyncio.sleep(0.01)

    peer.run(replying(), test)


def test_a_connection_that_nothing_uses_is_closed(peer, monkeypatch):
    async def test():
        await peer.ask()
        while not peer.connections[0].is_closing():
            await asyncio.sleep(0.01)

    monkeypatch.setattr(connections, "_POOLED_SECONDS", 0.01)
    peer.run(replying(OK), test)


@pytest.mark.parametrize("status", [403, 407, 502])
def test_a_proxy_that_refuses_a_tunnel_and_stays_on_the_line_gets_no_request(peer, monkeypatch, status):
    heads = []

    async def refuse(reader, writer):
        while head := await reader.readuntil(b"\r\n\r\n"):
            heads.append(head)
            writer.write(b"HTTP/1.1 %d No\r\ncontent-length: 0\r\n\r\n" % status)

    async def test():
        way_out, peer.url = httpx.Proxy(peer.url), "https://provider.test"
        monkeypatch.setattr(connections, "_proxy_for", lambda url: way_out)
        for _ in range(2):
            with pytest.raises(RefusalError, match=f"proxy answered {status}"):
                await peer.ask(headers=[(b"authorization", b"key")])

    peer.run(refuse, test)
    assert [head.split()[0] for head in heads] == [b"CONNECT"] * 2


def test_a_proxy_forwards_a_plain_request_and_tunnels_a_secure_one(peer, monkeypatch):
    heads = []

    async def carry(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def proxy(reader, writer):
        heads.append(head := await reader.readuntil(b"\r\n\r\n"))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", httpx.URL(peer.url).port)
        writer.write(b"HTTP/1.0 200 Established\r\n\r\n") if peer.context else far_writer.write(head)
        await asyncio.gather(carry(reader, far_writer), carry(far_reader, writer))

    async def test():
        async with peer.listening(proxy, peer.context) as port:
            way_out = httpx.Proxy(f"{peer.url.partition(':')[0]}://u:p@127.0.0.1:{port}")
            monkeypatch.setattr(connections, "_proxy_for", lambda url: way_out)  # Plain loopback would go direct.
            assert (await peer.ask())[2] == b"ok"

    peer.run(replying(OK), test)
    line = f"CONNECT {peer.url.partition('//')[2]} " if peer.context else f"GET {peer.url}/a?b "
    assert heads[0].startswith(line.encode()) and b"proxy-authorization: Basic dTpw\r\n" in heads[0]


@pytest.mark.parametrize("value", [b"a\0b", b"a\x01b\x7f"])
def test_control_characters_in_a_header_become_spaces(peer, value):
    async def test():
        assert await peer.ask() == (200, [(b"x-a", b"a b"), (b"content-length", b"2")], b"ok")

    peer.run(replying(OK.replace(b"OK\r\n", b"OK\r\nx-a: %b\r\n" % value)), test)
