import asyncio
import ssl
import sys
from contextlib import suppress
from unittest.mock import patch

import pytest
import trustme
from redis import Redis

from state_store import Batch, Scope, StoreError, open_store
from tests.support.servers import RedisServer, free_port, wait_for

ONE = Scope("acme", "one")
BATCH = Batch({"a": b"1"}, pointers={"p": "a"})


@pytest.fixture
def server(redis_server):
    with Redis(port=redis_server.port, host="127.0.0.1") as client:
        yield client


@pytest.fixture
async def store(redis_server):
    yield (store := open_store(redis_server.url.replace("redis", "valkey"), 3600))
    await store.close()


@pytest.fixture
def tls_url(server, tmp_path):
    """The same server, behind the certificate of a private CA that is in `ca.pem`."""
    authority, certificate, port = trustme.CA(), tmp_path / "server.pem", free_port()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    server.config_set("tls-cert-file", str(certificate), "tls-key-file", str(certificate), "tls-auth-clients", "no")
    server.config_set("tls-port", port)
    return f"rediss://127.0.0.1:{port}"


async def test_a_burst_over_tls_loads_the_authorities_once(tls_url, tmp_path):
    store = open_store(f"{tls_url}?ssl_ca_certs={tmp_path / 'ca.pem'}", 60)
    with patch("ssl.create_default_context", wraps=ssl.create_default_context) as loading:
        assert all(await asyncio.gather(*(store.write(ONE, BATCH) for _ in range(8))))
    assert await store.scan(ONE, "") == {"a": b"1"}
    assert loading.call_count == 1
    await store.close()


async def test_a_certificate_of_an_unknown_authority_is_refused(tls_url, server):
    store = open_store(tls_url, 60)
    with pytest.raises(StoreError, match="certificate verify failed"):
        await store.write(ONE, BATCH)
    assert server.dbsize() == 0
    await store.close()


async def test_expiry_leaves_no_key(redis_server, server):
    store = open_store(redis_server.url, 0.2)
    assert await store.write(ONE, BATCH)
    await store.close()
    wait_for(lambda: server.dbsize() == 0, "every key to expire")


async def test_a_full_server_takes_no_part_of_a_batch_and_can_still_be_read_and_emptied(store, server):
    await store.write(ONE, BATCH)
    server.config_set("maxmemory", 1)
    with pytest.raises(StoreError, match="maxmemory"):
        await store.write(ONE, Batch({"b": b"2"}, pointers={"q": "b"}))
    assert await store.scan(ONE, "") == {"a": b"1"}
    assert list(await store.find("acme", ["p", "q"])) == ["p"]
    await store.erase(ONE)
    assert server.dbsize() == 0


async def test_the_first_call_after_a_restart_succeeds(store, redis_server):
    await store.write(ONE, BATCH)
    redis_server.kill()
    redis_server.start()
    assert await store.write(ONE, Batch({"b": b"2"}))
    assert await store.scan(ONE, "") == {"a": b"1", "b": b"2"}


class Endpoint:
    """A managed service's address. New connections go to `port`, and open ones stay where they are."""

    def __init__(self, port):
        self.port = port

    async def __call__(self, reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
        with suppress(asyncio.CancelledError):  # The test has ended.
            await asyncio.gather(self._carry(reader, far_writer), self._carry(far_reader, writer))

    async def _carry(self, reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.close()


@pytest.mark.parametrize("first", ["write", "erase", "read"])
async def test_no_call_fails_after_a_failover_that_leaves_connections_open(redis_server, server, tmp_path, first):
    (folder := tmp_path / "promoted").mkdir()
    endpoint, scopes = Endpoint(redis_server.port), [Scope("acme", str(number)) for number in range(12)]
    with RedisServer(folder) as promoted:
        async with await asyncio.start_server(endpoint, "127.0.0.1", 0) as listener:
            store = open_store(f"redis://127.0.0.1:{listener.sockets[0].getsockname()[1]}", 60)
            await asyncio.gather(*(store.write(scope, BATCH) for scope in scopes))
            server.config_set("replica-serve-stale-data", "no" if first == "read" else "yes")
            server.replicaof("127.0.0.1", free_port())
            endpoint.port = promoted.port
            if first == "read":
                assert await store.get(ONE, ["a"]) == {}
            else:
                await (store.write(ONE, BATCH) if first == "write" else store.erase(ONE))
            # Only the demoted server has these, so no connection may still read from it.
            assert await asyncio.gather(*(store.scan(scope, "") for scope in scopes)) == [{}] * 12
            assert all(await asyncio.gather(*(store.write(scope, BATCH) for scope in scopes)))
            await store.close()


async def test_a_url_that_names_a_replica_says_so(store, server):
    server.replicaof("127.0.0.1", free_port())
    with pytest.raises(StoreError, match="replica"):
        await store.write(ONE, BATCH)


async def test_a_password_is_used_and_a_wrong_one_is_named_but_not_shown(redis_server, server):
    server.config_set("requirepass", "right/one")
    right, wrong = (open_store(redis_server.url.replace("//", f"//:{word}@"), 60) for word in ("right%2Fone", "s3cret"))
    assert await right.write(ONE, BATCH)
    with pytest.raises(StoreError, match="password") as refusal:
        await wrong.get(ONE, ["a"])
    assert "s3cret" not in str(refusal.value)
    await right.close()
    await wrong.close()


def test_a_mistyped_option_is_refused_at_once(redis_server):
    with pytest.raises(StoreError, match="option"):
        open_store(f"{redis_server.url}?pasword=s3cret", 60)


def test_a_missing_driver_is_named(monkeypatch):
    monkeypatch.delitem(sys.modules, "state_store.redis", raising=False)
    monkeypatch.setitem(sys.modules, "redis.asyncio", None)
    with pytest.raises(StoreError, match=r"\[redis\] extra"):
        open_store("redis://127.0.0.1:9", 60)
