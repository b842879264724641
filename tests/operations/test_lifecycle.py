"""Starting, reloading and stopping, with `agentbar serve` as a process of its own."""

import signal
import socket
import stat

import httpx
import pytest

from tests.operations.rigs import (
    HeldStream,
    bearer,
    hang_up,
    reloads,
    remote,
    status_with,
)
from tests.support.agent import Agent
from tests.support.servers import dead_port, run_command, wait_for
from tests.support.world import blocks_in, extends


async def test_an_edit_drops_no_stream_and_disturbs_no_block_that_was_sent(gate, configure, proxy_process):
    proxy = proxy_process("--config", configure(mode="append", refresh="always"))
    agent, seen = Agent(remote(proxy.url, gate.provider), "chat").user("Fix it"), gate.provider.seen
    await agent.step()
    stream = await HeldStream.through(proxy.url)
    configure({"retention": "1d"}, mode="replace", sections=["tools"], constraints=["Be brief"])
    wait_for(lambda: reloads(proxy), "the edit to be noticed")
    await agent.step()
    old, new = blocks_in(seen[-1])
    assert extends(seen[-1], seen[0])
    assert "\ntime:" in old and "\ntime:" not in new and "Be brief" in new
    proxy.wait_for_log("a change of retention takes a restart")
    gate.opened.set()
    assert await stream.ends_whole()


async def test_sighup_reads_key_files_again_and_drops_no_stream(gate, configure, proxy_process, tmp_path):
    (key_file := tmp_path / "key").write_text("old-key\n")
    proxy = proxy_process("--config", configure(keys=[f"file:{key_file}"]))
    stream = await HeldStream.through(proxy.url, bearer("old-key"))
    key_file.write_text("new-key\n")
    hang_up(proxy)
    assert [await status_with(proxy, key) for key in ("old-key", "new-key")] == [401, 200]
    gate.opened.set()
    assert await stream.ends_whole()


async def test_a_bad_or_missing_file_leaves_the_old_one_in_force(configure, proxy_process):
    proxy = proxy_process("--config", file := configure(keys=["old-key"]))
    for number, spoil in enumerate([lambda: configure(keys=["new-key"], mod="append"), file.unlink]):
        spoil()
        wait_for(lambda before=number: reloads(proxy, "refused") > before, "the refusal")
        assert [await status_with(proxy, key) for key in ("old-key", "new-key")] == [200, 401]
    proxy.wait_for_log(f"{file}: defaults.mod: unknown key; did you mean 'mode'?")
    configure(keys=["new-key"])
    wait_for(lambda: reloads(proxy), "the mended file")
    assert await status_with(proxy, "new-key") == 200


def test_a_port_in_use_is_named(configure, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = run_command(tmp_path, "serve", "--config", configure(), "--port", taken.getsockname()[1])
    assert done.returncode == 1 and "address already in use; choose another" in done.stderr


def test_a_store_that_cannot_be_reached_is_named_at_the_start_and_stops_nothing(configure, proxy_process):
    proxy = proxy_process("--config", configure({"store": f"redis://127.0.0.1:{dead_port()}"}))
    proxy.wait_for_log("the Redis store failed")
    assert proxy.get("/readyz").status_code == 200


async def test_sigterm_turns_readyz_false_and_lets_a_stream_finish(gate, configure, proxy_process, tmp_path):
    proxy = proxy_process("--config", configure({"store": f"sqlite:///{tmp_path}/state.db", "shutdown_timeout": "5m"}))
    stream = await HeldStream.through(proxy.url)
    proxy.process.send_signal(signal.SIGTERM)
    wait_for(lambda: proxy.get("/readyz").status_code == 503, "/readyz to turn")
    assert proxy.get("/healthz").status_code == 200 == await status_with(proxy, "any")
    gate.opened.set()
    assert await stream.ends_whole()
    assert proxy.process.wait() == 0
    proxy.start()
    assert proxy.get("/admin/stats").json()["requests"] == 2


async def test_at_the_deadline_a_stream_is_visibly_cut(configure, proxy_process):
    proxy = proxy_process("--config", configure({"shutdown_timeout": "300ms"}))
    stream = await HeldStream.through(proxy.url)
    proxy.process.send_signal(signal.SIGTERM)
    with pytest.raises(httpx.TransportError):
        await stream.ends_whole()
    assert proxy.process.wait() == 0


def test_the_generated_token_is_private_lasting_and_never_logged(configure, proxy_process, tmp_path):
    file = configure({"store": f"sqlite:///{tmp_path}/data/state.db"})
    proxy = proxy_process("--config", file, variables={"AGENTBAR_ADMIN_TOKEN": None})
    token_file = tmp_path / "data/admin-token"
    token = token_file.read_text().strip()
    assert stat.S_IMODE(token_file.stat().st_mode) == 0o600 and len(token) >= 32
    proxy.kill()
    proxy.start()
    assert httpx.get(f"{proxy.url}/metrics", headers=bearer(token)).status_code == 200
    assert proxy.get("/metrics").status_code == 401
    proxy.wait_for_log(str(token_file))
    assert token not in proxy.log
