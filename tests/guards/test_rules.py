"""What each kind of guard refuses, and what is said of a rule that is not enforced."""

import json
import logging

import pytest

from injectors.calls import rule_values
from injectors.guards import requires
from injectors.text import short_digest
from tests.guards.desk import CANCELLING, INSURED, ONE_CALL, calling, got, refusals, start
from tests.injectors.working import EDITS
from tests.support.agent import everywhere

CANCEL_A = ("cancel_booking", {"booking": "A"})
REFUND = {
    "slots": {"order": {"from_arguments": {"tool": "get_order", "path": "order"}}, "sure": {"type": "boolean"}},
    "flows": {
        "refund": {
            "starts_on": ["get_order"],
            "key": "order",
            "steps": [
                {"name": "look", "tool": "get_order"},
                {"name": "confirm", "needs": ["sure"]},
                {"name": "pay", "tool": "refund"},
            ],
        }
    },
    "serve_tools": ["slots"],
}
PAY = ("refund", {"order": "1"})


async def test_a_limit_counts_by_its_argument_over_all_threads(world):
    w = world(enforce=["limits"], tools={"phone": {"limit": 1, "per": "shop"}})
    first = start(w)
    await first.step("phone", {"shop": "A"})
    await first.send()
    second = w.agent(id="c1", system="You escalate.", tools=("phone",)).user("Try again")
    await second.send(calling(("phone", {"shop": "A"}), ("phone", {"shop": "B"}), ("phone", {"shop": "B"})))
    assert [call.value for call in second.calls] == [{"shop": "B"}]


async def test_a_limit_holds_in_a_conversation_without_an_id(world):
    agent = start(world(**ONE_CALL), id=None)
    await agent.step("phone")
    await agent.send(calling("phone"), "Giving up.")
    assert got(agent) == []


@pytest.mark.parametrize("arguments", ['{"shop": "A"', "[]"])
async def test_arguments_that_cannot_be_read_take_no_place(world, arguments):
    w = world(enforce=["limits"], tools={"phone": {"limit": 1, "per": "shop"}})
    await (agent := start(w)).send(calling(("phone", arguments)), calling(("phone", {"shop": "A"})))
    assert [call.value for call in agent.calls] == [{"shop": "A"}] and "Write them again" in refusals(w.seen[-1])[0]


@pytest.mark.parametrize(
    ("results", "is_allowed"),
    [
        ([], False),
        ([("A", {"insured": True})], True),
        ([("A", {"insured": "yes"}), ("B", {"insured": False})], True),
        ([("A", {"content": [{"type": "text", "text": '{"insured": true}'}]})], True),
        ([("B", {"insured": True})], False),
        ([("A", {"insured": "no"})], False),
        ([("A", {})], False),
        ([("A", {"insured": True}), ("A", {"insured": False})], False),
        ([("A", {"insured": True}), ("A", {"error": "the booking is locked"})], False),
    ],
)
async def test_a_requirement_goes_by_the_latest_result_for_the_same_argument(world, results, is_allowed):
    agent = start(w := world(**CANCELLING))
    for booking, result in results:
        await agent.step("get_booking", {"booking": booking}, json.dumps(result))
    await agent.send(calling(CANCEL_A), "I cannot.")
    assert got(agent) == ["cancel_booking"] * is_allowed
    assert is_allowed or "only insured ones can go" in refusals(w.seen[-1])[0]


@pytest.mark.parametrize(("result", "is_allowed"), [('{"result": {"state": "shut"}}', False), ("a booking", False)])
async def test_a_negative_condition_does_not_hold_of_a_wrapping_or_of_words(world, result, is_allowed):
    w = world(enforce=["requires"], tools={"cancel_booking": {"requires": [INSURED | {"result": "state != 'shut'"}]}})
    await (agent := start(w)).step("get_booking", {"booking": "A"}, result)
    await agent.send(calling(CANCEL_A), "I cannot.")
    assert got(agent) == ["cancel_booking"] * is_allowed


async def test_a_requirement_that_is_added_later_reads_the_history(world):
    agent = start(w := world())
    await agent.step("get_booking", {"booking": "A"}, '{"insured": true}')
    await agent.step("email")
    w.reconfigure(**CANCELLING)
    await agent.send(calling(CANCEL_A))
    assert got(agent) == ["cancel_booking"]


@everywhere
async def test_a_no_keeps_a_flow_from_paying_even_within_one_reply(world, dialect):
    w = world(enforce=["flows"], **REFUND)
    agent = start(w, dialect, tools=("get_order", "refund"), stream=True)
    await agent.step("get_order", {"order": "1"}, '{"total": 5}')
    await agent.send(calling(PAY), calling(("set_slots", {"sure": True})), "Noted.")
    await agent.user("No, stop").send(calling(("set_slots", {"sure": False}), PAY), "I have stopped.")
    assert got(agent) == [] and len(refusals(w.seen[-1])) == 2
    await agent.user("Yes after all").send(calling(("set_slots", {"sure": True}), PAY))
    assert got(agent) == ["refund"]


@pytest.mark.parametrize(
    ("lap", "laps", "result"),
    [
        ([["email"]], 3, "sent"),
        ([["email"]], 2, "Error: no"),
        ([["email"], ["phone"]], 3, "ok"),
        ([["email", "phone"]], 3, "ok"),
    ],
    ids=["repeat", "failing", "cycle", "batch"],
)
async def test_one_more_lap_is_refused_and_another_call_is_not(world, lap, laps, result):
    agent = start(w := world(enforce=["loops"]))
    for turn in lap * laps:
        await agent.send(calling(*turn))
        assert got(agent) == turn
        agent.results(*[result] * len(turn))
    await agent.send(calling(*lap[0]), calling(("email", {"to": "someone else"})))
    assert [call.value for call in agent.calls] == [{"to": "someone else"}]
    assert len(refusals(w.seen[-1])) == len(lap[0])


async def test_a_failing_call_may_follow_an_edit_or_wait_out_a_rate_limit(world):
    for result, turn in (("Error: no", [("write_file", {"path": "a"}), "email"]), ("Error: 429 rate limit", ["email"])):
        agent = start(world(enforce=["loops"]))
        for _ in range(3 if "429" in result else 2):
            await agent.step("email", {}, result)
        await agent.send(calling(*turn))
        assert got(agent)[-1] == "email"


@pytest.mark.parametrize("edit", EDITS)
async def test_a_failing_test_may_be_run_again_after_any_edit(world, edit):
    agent, test = start(world(enforce=["loops"]), tools=("bash",)), ("bash", {"command": "pytest"})
    for _ in range(2):
        await agent.step(*test, "Exit code 1\n1 failed in 0.1s")
    await agent.send(calling(test), "I am stuck.", keep=False)
    assert len(refusals(agent.world.seen[-1])) == 1
    await agent.send(calling(("bash", {"command": edit}), test), "I am stuck.")
    assert [call.value["command"] for call in agent.calls] == [edit, "pytest"]


async def test_a_limited_call_is_refused_where_earlier_turns_are_hidden(world):
    agent = world(**ONE_CALL).agent(tools=("phone",)).user("This session is being continued from an earlier one.")
    await agent.send(calling("phone"), "I cannot.")
    assert got(agent) == [] and "cannot be checked" in refusals(agent.world.seen[-1])[0]


@pytest.mark.parametrize("switch", [{"enforce": []}, {"mode": "observe"}])
async def test_a_rule_that_is_not_enforced_raises_a_violation(world, switch):
    rules = {"enforce": ["limits", "requires", "flows"], "tools": ONE_CALL["tools"] | CANCELLING["tools"]}
    agent = start(w := world(**rules | REFUND | switch))
    for call in (("phone", {}), ("phone", {}), CANCEL_A, PAY):
        await agent.step(*call)
    await agent.send()
    state, broken = await agent.state(), [("phone", "limits"), ("cancel_booking", "requires"), ("refund", "flows")]
    assert state["violations"] == [{"tool": t, "rule": r, "step": step} for step, (t, r) in enumerate(broken, 2)]
    assert [(each["tool"], each["rule"]) for each in state["alerts"] if each["kind"] == "violation"] == broken
    assert state["refused"] == [] and "violation" not in str(w.block)


async def test_a_loops_violation_ends_with_the_loop(world):
    agent = start(world())
    for _ in range(4):
        await agent.step("email", {}, "sent")
    await agent.step("phone")
    assert {"kind": "violation", "tool": "email", "count": 1, "rule": "loops"} in (await agent.state())["alerts"]
    await agent.send()
    assert (await agent.state())["alerts"] == []


async def test_a_path_that_matches_nothing_is_logged_once(world, caplog):
    agent = start(world(tools={"phone": {"limit": 9, "per": "shopp"}, "email": {"limit": 9, "per": "to"}}))
    with caplog.at_level(logging.WARNING, "agentbar"):
        for name in ("phone", "email", "phone", "email"):
            await agent.step(name, {"shop": "A", "to": "B"})
    assert ["(phone: shopp)" in record.getMessage() for record in caplog.records] == [True]


AS_RELEASED = [
    ("mysql -pInv3nt -e pay", "mysql -pInv3nt -e pay"),
    ("mysql  -pInv3nt\n", "mysql -pInv3nt"),
    ("TOKEN=abc ./pay\n", "TOKEN=[redacted] ./pay #" + short_digest("TOKEN=abc ./pay\n")),
    ("Order #123456789012", "Order #123456789012"),
]
LONG = "mysql -pInv3nt " + "a" * 80


@pytest.mark.parametrize(("value", "stored"), [*AS_RELEASED, (LONG, f"{LONG[:65]}… #{short_digest(LONG)}")])
@pytest.mark.parametrize("is_new_run", [False, True])
async def test_a_limit_stays_spent_when_more_is_redacted(world, monkeypatch, value, stored, is_new_run):
    agent = start(w := world(enforce=["limits"], tools={"phone": {"limit": 1, "per": "shop"}}))
    with monkeypatch.context() as released:
        released.setattr(rule_values, "_comparable", lambda _: stored)
        await agent.step("phone", {"shop": value})
        await agent.send()
    agent = start(w, system="You escalate.") if is_new_run else agent.user("Again")
    await agent.send(calling(("phone", {"shop": value}), ("phone", other := {"shop": f"{value}x"})))
    assert [call.value for call in agent.calls] == [other]


@pytest.mark.parametrize(("value", "stored"), AS_RELEASED)
async def test_a_requirement_stays_met_when_more_is_redacted(world, monkeypatch, value, stored):
    agent, booking = start(world(**CANCELLING)), {"booking": value}
    with monkeypatch.context() as released:
        key = short_digest(json.dumps(["get_booking", "booking", "insured", stored]))
        released.setattr(requires, "_keys", lambda *_: [key])
        await agent.step("get_booking", booking, '{"insured": true}')
        await agent.send()
    await agent.user("Cancel it").send(calling(("cancel_booking", booking)))
    assert got(agent) == ["cancel_booking"]
    await agent.results("ok").step("get_booking", booking, '{"error": "the booking is locked"}')
    await agent.send(calling(("cancel_booking", booking)), "I cannot.")
    assert got(agent) == []
