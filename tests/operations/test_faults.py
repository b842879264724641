"""The store fails under a running proxy, and comes back."""

import signal
import sqlite3
from contextlib import closing, contextmanager

import psutil
import pytest
from redis import Redis

from tests.operations.rigs import PATIENT, hang_up, metric, remote, write_config
from tests.support.agent import Agent
from tests.support.provider import StrictProvider
from tests.support.servers import wait_for
from tests.support.world import blocks_in, extends

BINDING = {"model": "claude-opus-5-5", "thinking": {"type": "adaptive"}}


@contextmanager
def redis_stopped(server, proxy):
    server.kill()
    yield
    server.start()


@contextmanager
def redis_stalled(server, proxy):
    server.process.send_signal(signal.SIGSTOP)
    yield
    server.process.send_signal(signal.SIGCONT)


@contextmanager
def redis_full(server, proxy):
    with Redis.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
        yield
        client.config_set("maxmemory", 0)


@contextmanager
def sqlite_locked(file, proxy):
    with closing(sqlite3.connect(file, timeout=60)) as db:
        db.execute("BEGIN EXCLUSIVE")
        yield


@contextmanager
def sqlite_full(file, proxy):
    """No write reaches past this size. The proxy's log is still short of it, and the store's is past it."""
    if not hasattr(psutil, "RLIMIT_FSIZE"):
        pytest.skip("this system cannot limit the size of another process's files")
    process = psutil.Process(proxy.process.pid)
    soft, hard = process.rlimit(psutil.RLIMIT_FSIZE)
    process.rlimit(psutil.RLIMIT_FSIZE, (len(proxy.log) + 4096, hard))
    yield
    process.rlimit(psutil.RLIMIT_FSIZE, (soft, hard))


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (redis_stopped, "the Redis store failed"),
        (redis_stalled, "did not answer within the deadline"),
        (redis_full, "maxmemory"),
        (sqlite_locked, "did not answer within the deadline"),
        (sqlite_full, "state.db failed"),
    ],
)
async def test_requests_go_on_without_the_store_and_tracking_resumes(
    fault, cause, request, serve, world, proxy_process, tmp_path
):
    part = request.getfixturevalue("redis_server") if "redis" in fault.__name__ else tmp_path / "state.db"
    store, provider = getattr(part, "url", f"sqlite:///{part}"), StrictProvider(binds_thinking=True)
    patient = {"store": store, **PATIENT, "defaults": {"upstream": serve(provider), "refresh": "always"}}
    proxy = proxy_process("--config", file := write_config(tmp_path / "agentbar.toml", patient))
    there, seen = remote(proxy.url, provider), provider.seen

    def set_deadline(deadline):
        write_config(file, patient | {"store_timeout": deadline})
        hang_up(proxy)

    async def two_steps(agent, **say):
        for _ in range(2):
            await agent.step(**say)
        return agent

    replacing = await two_steps(Agent(there, "chat", id="replacing", stream=True).user("Fix it"))
    appending = await two_steps(Agent(there, "chat", "appending", headers={"x-agentbar-mode": "append"}).user("Go"))
    last_appended = seen[-1]
    bound = await two_steps(Agent(there, "messages", id="bound", **BINDING).user("Think"), thinking="Hmm.")
    other_replica = world(top={"store": store, **PATIENT}, refresh="always")
    stranger = await two_steps(other_replica.agent("messages", id="stranger", **BINDING).user("Muse"), thinking="Hm.")
    stranger.world = there

    if "deadline" in cause:
        set_deadline("250ms")
    with fault(part, proxy):
        await replacing.step()
        assert replacing.result == "injected; reason=store_unavailable"
        assert "tools: read 2" in blocks_in(seen[-1])[0]

        await appending.step()
        assert appending.result == "skipped; reason=store_unavailable"
        assert extends(seen[-1], last_appended) and blocks_in(seen[-1]) == blocks_in(last_appended)
        last_appended = seen[-1]

        await bound.step(thinking="Hmm.")
        answer = await stranger.send(keep=False)
        if fault in (redis_stopped, redis_stalled):
            assert (answer.status_code, answer.headers["retry-after"]) == (503, "2")
        else:  # The store takes no writes, but it can be read.
            assert answer.status_code == 200 and extends(seen[-1], other_replica.seen[-1])
        assert proxy.get("/readyz").status_code == 200
    proxy.wait_for_log(cause)
    assert metric(proxy, "agentbar_store_errors_total") >= 4
    if "deadline" in cause:
        set_deadline("60s")

    for agent, calls in ((replacing, 3), (bound, 3), (stranger, 2), (appending, 3)):
        await agent.step()
        assert agent.result == "injected"
        state = proxy.get(f"/admin/conversations/{agent.id}").json()
        assert (state["tools"]["read"]["calls"], len(state["threads"])) == (calls, 1)
    assert extends(seen[-1], last_appended) and len(blocks_in(seen[-1])) == 3
    wait_for(lambda: proxy.get("/admin/stats").json()["requests"] == 14, "the outage's requests to be counted")


async def test_an_outcome_that_the_store_missed_is_written_once_it_is_back(world, redis_server):
    w = world(top={"store": redis_server.url, **PATIENT}, mode="append", refresh="always")
    agent, answer = w.agent(id="c1").user("Fix it"), w.provider.answer
    w.provider.answer = lambda *request: redis_server.kill() or answer(*request)
    await agent.step()
    w.provider.answer = answer
    redis_server.start()
    await agent.step()
    assert extends(w.seen[1], w.seen[0])
    assert (await agent.state())["requests"] == 2
