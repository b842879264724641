import os
import pty
import re
import signal
import socket
import subprocess

import httpx

from tests.support.servers import COMMAND, run_command, scratch_variables


def test_it_shows_the_blocks_and_the_cache_then_ends_and_leaves_nothing(tmp_path):
    result = run_command(tmp_path, "demo", AGENTBAR_ADMIN_TOKEN=None)
    assert (result.returncode, result.stderr) == (0, "")
    blocks = re.findall(r"<agent_status>\n.*?\n</agent_status>", result.stdout, re.S)
    assert len(blocks) == 10 and "hint:" not in blocks[-1]
    assert "hint:" in blocks[3] and 'checks: "pytest -q" failed' in blocks[3]
    assert result.stdout.count("reason=nothing_to_say") == 1
    assert "SIMULATED" in result.stdout.splitlines()[0]
    assert re.search(r"direct .*%\s+through agentbar .*%", result.stdout)
    assert list(tmp_path.iterdir()) == []


def test_on_a_terminal_it_stays_up_with_a_filled_dashboard_until_ctrl_c(tmp_path, stack):
    # A test run in the background ignores SIGINT, and the demo would inherit that.
    stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler))
    ours, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    demo = stack.enter_context(subprocess.Popen([*COMMAND, "demo"], env=scratch_variables(tmp_path), **streams))
    stack.callback(demo.kill)
    stack.callback(os.close, ours)
    os.close(theirs)
    printed = b""
    while b"Ctrl-C" not in printed:
        more = os.read(ours, 4096)
        assert more, printed
        printed += more
    url, token = re.search(r"Dashboard: (\S+)#token=(\S+)", printed.decode()).groups()

    with httpx.Client(base_url=url, headers={"authorization": f"Bearer {token}"}, timeout=60) as client:
        assert "<title>agentbar</title>" in client.get("").text
        stats = client.get("stats?since=24h&by=hour").json()
        conversations = client.get("conversations").json()["conversations"]
        booking = client.get("conversations/cancel-a-booking").json()
    assert len(stats["groups"]) > 20 and stats["cost_usd"] > 0
    assert set(stats["misses"]) == {"first_request", "expired", "system_changed"}
    assert "clock" in stats["losses"]["system_changed"]["cure"] and stats["estimates"]["saved"]["repair"]["usd"] > 0
    assert stats["refused"] == {"flows": 1} and stats["violations"]["limits"] == 1
    assert booking["flows"] and booking["budget"] and all(each["labels"] for each in conversations)
    alerted = {each["id"] for each in conversations if each["alerts"]}
    assert alerted == {"missing-file", "stuck-on-a-search", "add-csv-export", "cancel-a-booking"}
    demo.send_signal(signal.SIGINT)
    assert demo.wait(60) == 0


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_command(tmp_path, "demo", "--port", taken.getsockname()[1])
    assert result.returncode == 1 and "cannot listen" in result.stderr and "Traceback" not in result.stderr
