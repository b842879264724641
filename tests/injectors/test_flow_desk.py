"""Flows as a support desk needs them, and what they tell a guard."""

import copy
import json

import pytest
from pydantic import ValidationError

from injectors.calls.call import Call
from injectors.events import ModelReplied, RequestEnded, ToolReturned
from injectors.facts import Facts
from injectors.guards.flows import FlowRule
from injectors.guards.rule import GuardState
from injectors.options import StatusOptions
from injectors.sections.slots.undeclared import undeclared_names
from injectors.served import serve, specs_for
from injectors.tracker import Tracker
from proxy.conversations.facts import BadFactError, parse_patch, patched

DESK = {
    "slots": {
        "order_id": {"from_arguments": {"tool": "get_order", "path": "order_id"}, "type": "string"},
        "amount": {"from_result": {"tool": "get_order", "path": "amount"}},
        "reason": {"enum": ["broken", "late", "withdrawn"]},
        "confirmed": {"type": "boolean"},
        "approved": {"type": "boolean", "set_by": "app"},
    },
    "flows": {
        "refund": {
            "starts_on": ["get_order"],
            "key": "order_id",
            "cancel_when": "reason == 'withdrawn'",
            "steps": [
                {"name": "check", "tool": "get_order"},
                {"name": "confirm", "needs": ["confirmed"]},
                {"name": "approve", "needs": ["approved"], "when": "amount > `100`"},
                {"name": "pay", "tool": "issue_refund"},
            ],
        }
    },
}


def reraise(_, error):
    raise error


class Desk:
    """A thread's state, which is stored and read back after each move."""

    def __init__(self, slots=(), flows=(), steps=None):
        config = copy.deepcopy(DESK)
        config["slots"] |= dict(slots)
        config["flows"]["refund"]["steps"] = steps or config["flows"]["refund"]["steps"]
        config["flows"] |= dict(flows)
        self.tracker = Tracker(StatusOptions(**config), reraise)
        self.state = self.tracker.start(Facts(), 0)

    def turn(self, *calls):
        made = [Call(str(n), name, given, json.dumps(given)[::-1]) for n, (name, given, _) in enumerate(calls)]
        results = [ToolReturned(str(n), json.dumps(call[2])) for n, call in enumerate(calls)]
        self.state.fold([ModelReplied(), *made, *results, RequestEnded()])
        self.state = self.tracker.resume(self.state.checkpoint(), self.state.view.facts, 0)
        return self

    def look(self, *orders, amount=20):
        return self.turn(*(("get_order", {"order_id": order}, {"amount": amount}) for order in orders))

    def set(self, **slots):
        return serve(self.state, Call("s", "set_slots", slots, ""), 0).text

    def patch(self, slots):
        view, patch = self.state.view, parse_patch(json.dumps({"slots": slots}))
        view.facts = patched(view.facts, patch, self.tracker.options, 0, view=view)
        return self

    def wait(self, order="1", tool="issue_refund", **more):
        view, before = self.state.view, bytes(self.state.checkpoint())
        call = Call("c", tool, ({"order_id": order} if order else {}) | more, "")
        reason = FlowRule(self.tracker.options).objection(call, GuardState(), view)
        assert bytes(self.state.checkpoint()) == before
        return reason

    @property
    def block(self):
        return self.state.block().text


@pytest.mark.parametrize("slot", [{"type": "boolean"}, {}, {"type": "string"}])
@pytest.mark.parametrize("no", ["false", "No.", "no, thanks", "否", "DENIED", "nein"])
def test_a_no_in_any_form_takes_back_a_yes(slot, no):
    desk = Desk({"confirmed": slot}).look("1")
    desk.set(confirmed="yes")
    assert desk.wait() is None
    desk.set(confirmed=no)
    assert "who said no" in desk.wait() and "missing: confirmed (the answer was no)" in desk.block


@pytest.mark.parametrize(("slot", "text"), [({}, "no longer needed"), ({}, 0), ({"pattern": "[A-Z]{2}"}, "NO")])
def test_other_values_are_no_refusal(slot, text):
    desk = Desk({"confirmed": slot}).look("1")
    desk.set(confirmed=text)
    assert desk.wait() is None


@pytest.mark.parametrize("later", [False, 0, "no", "maybe"])
def test_a_tools_later_answer_leaves_no_yes_standing_and_none_for_another_order(later):
    desk = Desk({"confirmed": {"type": "boolean", "from_result": {"tool": "ask", "path": "approved"}}}).look("1", "2")
    desk.turn(("ask", {"order_id": "1"}, {"approved": True}))
    assert desk.wait("1") is None and "get confirmed from ask" in desk.wait("2")
    assert desk.turn(("ask", {"order_id": "1"}, {"approved": later})).wait("1")


def test_the_model_can_withdraw_only_what_it_set():
    desk = Desk().look("1")
    desk.set(confirmed=True, amount=None, order_id=None)
    assert desk.wait() is None
    assert desk.set(confirmed=None) == "Withdrawn: confirmed." and desk.wait()
    assert "not yours to set" in desk.set(amount=None)


def test_a_consent_withdrawn_behind_a_done_step_holds_up_the_next():
    check, confirm, _, pay = DESK["flows"]["refund"]["steps"]
    desk = Desk(steps=[check, confirm, {"name": "label", "tool": "send_label"}, pay]).look("1")
    desk.set(confirmed=True)
    desk.turn(("send_label", {"order_id": "1"}, {"success": True})).set(confirmed=False)
    assert "step confirm" in desk.wait() and "confirm; missing" in desk.block and "next: pay" in desk.block


def test_orders_that_are_open_at_once_keep_their_own_slots():
    desk = Desk()
    desk.set(reason="Broken", confirmed=True)
    desk.look("1", "2")
    assert desk.wait("1") is None and 'refund for order_id "2"' in desk.wait(2) and desk.wait(None)
    assert 'flow: refund for order_id "1" is also open, at pay (issue_refund)' in desk.block
    assert "has not begun. Call get_order first" in desk.wait("3")
    desk.look("3")
    assert 'order_id "2" alone' in desk.set(order_id="2", confirmed=True)
    desk.turn(("issue_refund", {"order_id": "1"}, {"refunded": True}))
    flows = {each["key"]: (each["step"], "reason" in each["slots"]) for each in desk.state.report()["flows"]}
    assert flows == {"1": (None, True), "2": ("pay", True), "3": ("confirm", False)}


def test_a_shared_slot_holds_for_every_order():
    desk = Desk({"confirmed": {"shared": True}}).look("1")
    desk.set(confirmed="yes")
    assert desk.look("2").wait("2") is None


def test_an_approval_is_the_apps_to_give_and_stays_with_its_order():
    desk = Desk().look("1", amount=500)
    desk.set(confirmed=True)
    assert "only the app sets it" in desk.set(approved=True) and "wait for the app to set approved" in desk.wait()
    assert "approved" not in specs_for(["slots"], desk.tracker.options)[0].parameters["properties"]
    desk.patch({"approved": True}).look("2", amount=500).set(confirmed=True)
    assert desk.wait("1") is None and desk.wait("2")
    desk.look("3", amount=500)
    with pytest.raises(BadFactError, match="give order_id beside it"):
        desk.patch({"approved": True})
    desk.patch({"order_id": "2", "approved": True}).patch({"order_id": "1", "approved": False}).turn()
    assert "its answer was no" in desk.wait("1") and desk.wait("2") is None
    assert desk.state.report()["slots"]["order_id"] == {"value": "3", "source": "user"}
    assert desk.patch(None).turn().wait("2")


@pytest.mark.parametrize(("amount", "waits"), [(100, False), (101, True), (None, True), ("500", True)])
def test_a_step_is_skipped_only_while_its_condition_is_known_to_be_false(amount, waits):
    desk = Desk().look("1", amount=amount)
    desk.set(confirmed=True)
    assert bool(desk.wait()) == waits == ("step 3 of 4: approve" in desk.block)


def test_a_calls_own_arguments_count_in_a_condition():
    desk = Desk({"amount": {"type": "number", "from_arguments": {"tool": "issue_refund", "path": "sum"}}}).look("1")
    desk.set(confirmed=True, amount=5)
    assert desk.wait(sum=5) is None and "step approve" in desk.wait(sum=500) and desk.wait(sum="lots")


def test_a_flow_that_has_only_skipped_its_steps_is_not_complete():
    desk = Desk(
        steps=[{"name": "check", "tool": "get_order"}, {"name": "pay", "tool": "issue_refund", "when": "reason"}]
    )
    assert "has no step left; skipped: pay" in desk.look("1").block and "only when reason" in desk.wait()
    assert "must be one of broken, late" in desk.set(reason="bored")
    desk.set(reason="late")
    assert desk.wait() is None and "step 2 of 2: pay" in desk.block


def test_a_cancelled_instance_stays_so_until_it_is_started_again():
    desk = Desk().look("2")
    desk.set(confirmed=True)
    desk.look("1").set(confirmed=True, reason="withdrawn")
    assert "is cancelled" in desk.wait() and desk.wait("2") is None and desk.wait(tool="get_order") is None
    assert desk.look("1").state.report()["flow"] == {"name": "refund", "step": None, "missing": [], "cancelled": True}
    desk.set(reason="late")
    assert "call get_order to start it again" in desk.wait()
    assert desk.look("1").wait() is None


def test_two_flows_can_start_with_one_lookup():
    steps = [{"name": "check", "tool": "get_order"}, {"name": "swap", "tool": "exchange", "key_path": "of"}]
    desk = Desk(flows={"exchange": {"starts_on": ["get_order"], "key": "order_id", "steps": steps}}).look("1")
    assert desk.wait(None, "exchange", of="1") is None and desk.wait(None, "exchange", of="2")
    assert "exchange" not in desk.block and desk.wait(tool="phone_call") is None
    assert "exchange is complete" in desk.turn(("exchange", {"of": "1"}, {"success": True})).block


def test_the_last_steps_own_needs_hold_back_its_tool():
    desk = Desk(steps=[{"name": "pay", "tool": "issue_refund", "needs": ["confirmed"]}]).look("1")
    assert "ask the user for confirmed" in desk.wait()


def test_a_yes_is_for_one_pass_of_a_flow_with_no_key():
    steps = [{"name": "ask", "needs": ["sure"]}, {"name": "drop", "tool": "delete"}]
    desk = Desk(flows={"erase": {"starts_on": ["get_file"], "steps": steps}})
    desk.turn(("get_file", {"f": 1}, "text")).set(sure="yes")
    assert desk.wait(None, "delete") is None
    assert desk.turn(("delete", {}, "Gone")).turn(("get_file", {"f": 2}, "text")).wait(None, "delete")


def test_slots_stored_before_there_were_instances_go_to_the_order_that_they_were_for():
    desk = Desk()
    saved = json.loads(bytes(desk.state.checkpoint()))
    values = {"order_id": ("1", "user"), "amount": (5, "tool"), "confirmed": (True, "user")}
    saved["slices"]["slots"] = {"slots": {name: {"value": v, "source": s} for name, (v, s) in values.items()}}
    saved["slices"]["flow"] = {"runs": [{"flow": "refund", "key": "6b86b273ff34", "succeeded": ["check"]}]}
    desk.state = desk.tracker.resume(json.dumps(saved).encode(), Facts(), 0)
    assert desk.wait("1") is None and list(desk.state.report()["slots"]) == list(values)
    assert desk.look("2").wait("2") and desk.wait("1") is None


@pytest.mark.parametrize(
    ("key", "need", "declared", "cause", "is_mistake"),
    [
        (None, "reson", ["reason"], "steps[0].needs: there is no slot 'reson'; did you mean 'reason'?", True),
        (None, "motive", ["reason"], "no flow uses 'reason'", True),
        ("ticket", "reason", ["reason"], "flows.job.key: there is no slot 'ticket'", True),
        (None, "reason", [], "only the app can fill it", False),
    ],
)
def test_an_undeclared_name_loads_and_is_a_mistake_where_it_looks_wrong(key, need, declared, cause, is_mistake):
    flows = {"job": {"key": key, "steps": [{"name": "ask", "needs": [need]}]}}
    [found] = undeclared_names(StatusOptions(slots={name: {} for name in declared}, flows=flows), serves_slots=False)
    assert cause in found.text and found.is_mistake == is_mistake


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"tools": {"pay": {"per": "订单.订单号[0]"}}}, """write '"订单"."订单号"[0]'"""),
        ({"tools": {"pay": {"per": "order-id"}}}, """write '"order-id"'"""),
        ({"tools": {"pay": {"success_when": "sum > 1.5"}}}, "write 'sum > `1.5`'"),
        ({"flows": {"f": {"cancel_when": "ok == false", "steps": [{"name": "a", "needs": ["ok"]}]}}}, "`false`"),
        ({"flows": {"f": {"steps": [{"name": "a", "needs": ["gift"], "when": "gfit.kind"}]}}}, "mean 'gift'"),
        ({"slots": {"a": {"set_by": "app", "from_result": {"tool": "t", "path": "p"}}}}, "only the app"),
        ({"slots": {"a": {"type": "integer", "enum": ["x"]}}}, "of type integer"),
    ],
)
def test_a_mistake_in_the_config_comes_with_advice(config, advice):
    with pytest.raises(ValidationError) as error:
        StatusOptions(**config)
    assert advice in str(error.value)
