import sqlite3
from contextlib import closing, suppress

import psutil
import pytest

from state_store import sqlite_path
from tests.operations.rigs import (
    HeldStream,
    hang_up,
    metric,
    remote,
    status_with,
)
from tests.support.agent import Agent
from tests.support.servers import accepts, run_command, wait_for
from tests.support.world import blocks_in, extends


@pytest.fixture
def start(proxy_process, tmp_path):
    """A supervisor that is killed leaves its folder of metrics behind."""
    return lambda *arguments: proxy_process(*arguments, variables={"TMPDIR": str(tmp_path)})


def workers_of(proxy):
    children = psutil.Process(proxy.process.pid).children()
    return [each for each in children if each.is_running() and "--multiprocessing-fork" in _arguments(each)]


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.Error:
        return []


def suspend(worker, store):
    """Between writes: stopped inside one, it would keep the other out of the file."""

    def stopped_cleanly():
        worker.resume()
        worker.suspend()
        wait_for(lambda: worker.status() == psutil.STATUS_STOPPED, "the worker to stop")
        if not (file := sqlite_path(store)):
            return True
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(file, timeout=0)) as db:
            return db.execute("BEGIN IMMEDIATE")

    wait_for(stopped_cleanly, "a moment between writes")


async def test_two_workers_track_and_count_as_one(gate, configure, start, shared_store):
    proxy = start("--config", configure(mode="append", refresh="always"), "--store", shared_store, "--workers", 2)
    wait_for(lambda: len(workers_of(proxy)) == 2, "both workers")
    hang_up(proxy, workers=2)
    agent, seen = Agent(remote(proxy.url, gate.provider), "chat", id="c1").user("Fix it"), gate.provider.seen
    for resting in workers_of(proxy) * 3:  # A stopped worker accepts nothing, so the requests take turns.
        suspend(resting, shared_store)
        await agent.step()
        resting.resume()
    assert all(map(extends, seen[1:], seen)) and len(blocks_in(seen[-1])) == 6
    assert proxy.get("/admin/conversations/c1").json()["tools"]["read"]["calls"] == 5
    wait_for(lambda: proxy.get("/admin/stats").json()["requests"] == 6, "both workers' stats")
    wait_for(lambda: metric(proxy, "agentbar_requests_total") == 6, "both workers' metrics")
    workers, stream = workers_of(proxy), await HeldStream.through(proxy.url)
    proxy.process.terminate()
    wait_for(lambda: len(workers_of(proxy)) == 1, "the idle worker to stop")
    assert proxy.get("/readyz").status_code == 503
    gate.opened.set()
    assert await stream.ends_whole()
    assert proxy.process.wait() == 0 and not any(each.is_running() for each in workers)


async def test_dead_workers_are_replaced_with_the_settings_in_force(configure, start, tmp_path):
    top = {"store": f"sqlite:///{tmp_path}/state.db", "workers": 2}
    proxy = start("--config", file := configure(top, keys=["revoked-key"]))
    configure(top, keys=["new-key"])
    hang_up(proxy, workers=2)
    file.write_text("half an edit")
    for worker in workers_of(proxy):
        worker.kill()
    wait_for(lambda: proxy.log.count("is replaced") == 2, "both deaths to be logged")
    assert [await status_with(proxy, key) for key in ("revoked-key", "new-key")] == [401, 200]
    proxy.process.kill()
    wait_for(lambda: not accepts(proxy.port), "the workers to follow their supervisor")


def test_several_workers_are_refused_on_memory(configure, tmp_path):
    done = run_command(tmp_path, "serve", "--config", configure(), "--workers", 2)
    assert done.returncode == 1 and "cannot share a memory store; use SQLite or Redis" in done.stderr
