import copy

import pytest

from tests.injectors.driving import after, begin, chores, lines, tell
from tests.injectors.shop import SHOP, look_up, refund
from tests.support.agent import everywhere

NOTED = copy.deepcopy(SHOP)
NOTED["slots"]["reason"] = {"from_arguments": {"tool": "note", "path": "reason"}}
NOTED["flows"]["refund"]["steps"][1]["tool"] = "note"
NOTE = ("note", {"reason": "Broken"}, "Noted.")


async def standing(agent, *moves):
    await after(agent, *moves)
    flow = (await agent.state())["flow"]
    return flow and (flow["name"], flow["step"], flow["missing"])


@everywhere
async def test_a_flow_shows_its_step_what_is_missing_the_last_action_and_the_next(world, dialect):
    agent = begin(world, dialect, **SHOP)
    assert await standing(agent, *chores(1)) is None
    assert await standing(agent, ("get_order", {"order_id": "1"}, "HTTP 503")) == ("refund", "check", [])
    assert lines(await after(agent, look_up()), "flow") == [
        "refund, step 2 of 3: confirm; missing: reason; last action: get_order returned; next: pay (issue_refund)"
    ]
    await tell(agent, slots={"reason": "Broken"})
    assert await standing(agent, refund(result="Error: declined")) == ("refund", "pay", [])
    assert await standing(agent, refund()) == ("refund", None, [])
    assert "flow: refund is complete" in agent.world.block


async def test_a_step_needs_both_its_tool_and_its_slots(world):
    agent = begin(world, **NOTED)
    assert await standing(agent, look_up(), ("note", {}, "Noted.")) == ("refund", "confirm", ["reason"])
    assert await standing(agent, NOTE) == ("refund", "pay", [])


async def test_a_declined_action_does_not_make_its_arguments_missing(world):
    config = copy.deepcopy(SHOP)
    config["slots"]["reason"] = {"from_arguments": {"tool": "issue_refund", "path": "reason"}}
    declined = ("issue_refund", {"reason": "Broken"}, "Error: declined")
    assert await standing(begin(world, **config), look_up(), declined) == ("refund", "pay", [])


async def test_an_interrupted_flow_resumes(world):
    agent = begin(world, **SHOP)
    assert await standing(agent, look_up(), ("get_address", {}, "Oslo")) == ("address", "change", [])
    assert "flow: refund is paused at confirm" in agent.world.block
    assert await standing(agent, ("set_address", {}, "Saved.")) == ("refund", "confirm", ["reason"])
    assert "flow: refund, step 2 of 3" in agent.world.block


@everywhere
async def test_a_second_order_starts_afresh_and_the_first_stays_refunded(world, dialect):
    agent = begin(world, dialect, **NOTED)
    assert await standing(agent, look_up("1"), NOTE, refund("1"), look_up("1")) == ("refund", None, [])
    assert await standing(agent, look_up("2", "lost")) == ("refund", "confirm", ["reason"])
    assert "shipped" not in agent.world.block and "Broken" not in agent.world.block
    assert await standing(agent, look_up("1")) == ("refund", None, [])


async def test_a_refund_counts_for_the_order_that_it_names(world):
    agent = begin(world, **SHOP)
    assert await standing(agent, look_up("1"), look_up("2"), refund("1")) == ("refund", "confirm", ["reason"])
    assert await standing(agent, look_up("1")) == ("refund", None, [])


async def test_a_refund_that_skipped_a_step_is_still_done(world):
    assert await standing(begin(world, **SHOP), look_up(), refund()) == ("refund", None, [])


@everywhere
async def test_a_refund_stays_done_after_a_regenerate(world, dialect):
    config = copy.deepcopy(NOTED)
    config["flows"]["refund"]["steps"][2]["needs"] = ["reason"]
    agent = begin(world, dialect, **config)
    await agent.step(*look_up())
    await agent.send("Why?")
    regenerated = agent.user("It is broken").fork()
    await after(agent, NOTE, refund())
    assert await standing(regenerated) == ("refund", None, [])
    assert "issue_refund already ran in a discarded branch" in agent.world.block
    assert await standing(regenerated, look_up()) == ("refund", None, [])
    assert await standing(regenerated, look_up("2")) == ("refund", "confirm", ["reason"])


async def test_a_refund_stays_done_after_a_regenerate_from_the_very_start(world):
    agent = begin(world, **SHOP)
    regenerated = agent.fork()
    await after(agent, look_up(), refund())
    assert await standing(regenerated, look_up()) == ("refund", None, [])


async def test_the_app_can_start_and_end_a_flow(world):
    agent = begin(world, **SHOP)
    await tell(agent, flow="address")
    assert await standing(agent) == ("address", "look", [])
    await tell(agent, flow=None)
    assert await standing(agent, *chores(1)) is None


@pytest.mark.parametrize(
    ("tool", "arguments", "result", "outcome"),
    [
        ("issue_refund", {}, '{"status": "failed", "order_id": "1", "reason": "card declined"}', "failed"),
        ("issue_refund", {}, '{"id": "re_1", "status": "failed"}', "returned status failed"),
        ("update_status", {}, "{'state': 'Rejected'}", "returned status rejected"),
        ("check_out", {}, '{"result": {"status": "declined"}}', "returned status declined"),
        ("issue_refund", {}, '{"status": "ok", "earlier": {"status": "failed"}}', "succeeded"),
        ("get_payment", {}, '{"status": "failed", "order_id": "1", "reason": "card declined"}', "returned"),
        ("orderDetails", {}, '{"status": "rejected"}', "returned"),
        ("cancel_order", {}, '{"status": "cancelled"}', "returned"),
        ("reject_claim", {}, '{"status": "rejected"}', "returned"),
        ("decide", {"verdict": "deny"}, '{"status": "denied"}', "returned"),
        ("issue_refund", {}, '{"refunded": true}', "succeeded"),
        ("issue_refund", {}, '{"refunded": false}', "failed"),
        ("issue_refund", {}, '{"success": true, "status": "pending_approval"}', "returned status pending"),
        ("issue_refund", {}, '{"code": 0, "msg": "ok", "data": {"status": "审核中"}}', "returned status 审核中"),
        ("issue_refund", {}, "This order is not eligible.", 'returned "not eligible"'),
        ("issue_refund", {}, "Error: timed out", "timed out, and may have taken effect"),
        ("issue_refund", {}, "The user rejected this call.", "was not run"),
        ("issue_refund", {}, '{"job_id": "j1", "status": "running"}', "was still running"),
        ("edit_pending_order", {}, '{"status": "pending"}', "returned"),
        ("get_order", {}, "Order 7 not found", 'returned "not found"'),
        ("find_orders", {}, "[]", "found nothing"),
        ("strict", {}, '{"state": "settled"}', "succeeded"),
        ("strict", {}, '{"success": true}', "returned without confirming success"),
        ("vouched", {}, '{"status": "denied"}', "succeeded"),
    ],
)
async def test_a_refused_action_is_not_done_but_a_lookup_of_one_is(world, tool, arguments, result, outcome):
    flows = {"job": {"starts_on": [tool], "steps": [{"name": "act", "tool": tool}]}}
    tools = {"vouched": {"success_patterns": ["status"]}, "strict": {"success_when": "state == 'settled'"}}
    agent = begin(world, flows=flows, tools=tools)
    step = None if outcome in ("succeeded", "returned") else "act"
    assert await standing(agent, (tool, arguments, result)) == ("job", step, [])
    assert lines(agent.world.block, "flow")[0].endswith(f"last action: {tool} {outcome}")


async def test_a_discarded_step_is_said_to_have_succeeded_only_on_evidence(world):
    agent = begin(world, **SHOP)
    await agent.step(*look_up())
    await agent.send("Why?")
    regenerated = agent.user("It is broken").fork()
    await after(agent, refund(result='{"refunded": true}'))
    assert "issue_refund already succeeded in a discarded branch" in await after(regenerated)


@pytest.mark.parametrize(("status", "slots"), [("sent", ["receipt"]), ("awaiting_approval", [])])
async def test_a_slot_is_filled_only_by_a_call_that_took_effect(world, status, slots):
    agent = begin(world, slots={"receipt": {"from_result": {"tool": "pay", "path": "receipt"}}})
    await after(agent, ("pay", {}, f'{{"receipt": "r1", "status": "{status}"}}'))
    assert list((await agent.state())["slots"]) == slots
