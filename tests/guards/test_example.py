"""The refund agent of docs/guards.md, run from the page itself."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

from proxy.simulator.provider import SimulatedProvider
from tests.guards.desk import calling, refusals, start
from tests.support.servers import ROOT, scratch_variables

PAGE = (ROOT / "docs" / "guards.md").read_text()
ORDER = {"order_id": "123456"}


def fenced(opening):
    return next(block for block in re.findall(r"```\w+\n(.*?)```", PAGE, re.S) if block.startswith(opening))


def eager_model(seen):
    """It tries to pay whenever it is asked, and gives the reason if it is refused."""
    if refused := refusals(seen):
        return calling(text=refused[-1])
    called = " ".join(block.text for block in seen.blocks if block.kind == "call")
    if "get_order" not in called:
        return calling(("get_order", ORDER))
    if "issue_refund" in called:
        return calling(text="Refunded.")
    return calling(("set_slots", {"confirmed": True}), ("issue_refund", ORDER))


def test_the_refund_waits_for_approval_and_is_paid_once(serve, proxy_process, tmp_path):
    (tmp_path / "agentbar.toml").write_text('store_timeout = "20s"\n' + fenced("# agentbar.toml"))
    (tmp_path / "refunds.py").write_text(fenced("# refunds.py"))
    proxy = proxy_process("--upstream", serve(SimulatedProvider(eager_model)), "--config", "agentbar.toml")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = scratch_variables(tmp_path, AGENTBAR=proxy.url, OPENAI_API_KEY="dummy", PATH=path)
    command = ["sh", "-e", "-c", fenced("export OPENAI_BASE_URL")]
    printed = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    waiting, paid, again = printed.split("ran get_order\n")[1:]
    assert "wait for the app to set approved" in waiting and paid == "ran issue_refund\nRefunded.\n"
    assert "limit of 1 for this order_id is used up" in again and printed.count("ran issue_refund") == 1


async def test_the_first_config_gives_the_refusal_that_is_shown(world):
    agent = start(w := world(**tomllib.loads(fenced("[defaults]\nenforce"))["defaults"]))
    await agent.send(calling(("cancel_booking", {"booking": "B7"})), "I will look it up.")
    assert refusals(w.seen[-1]) == [fenced("Refused:").strip()]
