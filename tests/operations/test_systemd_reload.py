"""The unit's reload runs with the variables as they are now, and the proxy has those of its start."""

import re
import sys

import pytest

from tests.support.servers import ROOT, run_command

UNIT = (ROOT / "deploy/systemd/agentbar.service").read_text()


@pytest.mark.skipif(sys.platform != "linux", reason="systemd is Linux's")
def test_it_fails_on_a_new_or_changed_variable_and_names_it(configure, proxy_process, tmp_path):
    started = {"AGENTBAR_CONFIG": str(configure(keys=["env:OLD"])), "OLD": "SECRET-old"}
    proxy = proxy_process(variables=started)
    check = re.search(r"ExecReload=\S+/agentbar (.*)", UNIT)[1].replace("$MAINPID", str(proxy.process.pid)).split()

    assert run_command(tmp_path, *check, **started, UNUSED="x").returncode == 0
    configure(keys=["env:OLD", "env:NEW"])
    refused = run_command(tmp_path, *check, **started | {"OLD": "SECRET-rotated", "NEW": "SECRET-new"})
    assert refused.returncode == 1 and "SECRET" not in refused.stdout + refused.stderr
    assert all(words in refused.stderr for words in ("NEW was not set", "OLD has changed", "restart"))
