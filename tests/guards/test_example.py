"""The refund agent of docs/guards.md, run from the page itself."""

import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from tests.guards.desk import calling, refusals, start
from tests.support.provider import StrictProvider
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
    asked = re.search(r"(?:Refund|that|Then) (\d+)", " ".join(block.text for block in seen.blocks))
    return calling(("issue_refund", ORDER | {"amount": int(asked[1])}))


def test_the_refund_waits_for_approval_and_is_paid_once(serve, proxy_process, tmp_path):
    assert fenced("# A refund desk") == (ROOT / "deploy/rules/refund-desk.toml").read_text()
    (tmp_path / "agentbar.toml").write_text('store_timeout = "20s"\n' + fenced("# A refund desk"))
    (tmp_path / "refunds.py").write_text(fenced("# refunds.py"))
    proxy = proxy_process("--upstream", serve(StrictProvider(eager_model)), "--config", "agentbar.toml")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    variables = scratch_variables(tmp_path, AGENTBAR=proxy.url, OPENAI_API_KEY="dummy", PATH=path)
    command = ["sh", "-e", "-c", fenced("export OPENAI_BASE_URL")]
    printed = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    waiting, more, paid, again = printed.split("ran get_order\n")[1:]
    assert (
        "a person's approval" in waiting and "a person's approval" in more and paid == "ran issue_refund\nRefunded.\n"
    )
    assert "limit of 1 for this order_id is used up" in again and printed.count("ran issue_refund") == 1


@pytest.mark.parametrize(("customer", "amount"), [("c-18", 50), (None, 50), ("c-17", 251), ("c-17", -5)])
async def test_a_refund_is_for_the_customers_own_order_and_within_its_total(world, customer, amount):
    agent = start(
        w := world(**tomllib.loads(fenced("# A refund desk"))["defaults"]), tools=("get_order", "issue_refund")
    )
    await agent.step("get_order", ORDER, '{"total": 250, "customer": "c-17"}')
    await w.admin("PATCH", "conversations/c1", json={"slots": {"customer": customer}})
    await agent.send(calling(("issue_refund", ORDER | {"amount": amount})), "I cannot.")
    assert "The rule within-the-total" in refusals(w.seen[-1])[0]


async def test_the_first_config_gives_the_refusal_that_is_shown(world):
    agent = start(
        w := world(**tomllib.loads(fenced("[defaults]\nenforce"))["defaults"], prices={"*": {"input": 1, "output": 1}})
    )
    await agent.send(calling(("cancel_booking", {"booking": "B7"})), "I will look it up.")
    assert refusals(w.seen[-1]) == [fenced("Refused:").strip()]
