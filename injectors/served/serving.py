"""The tools that the proxy offers and answers itself. A bad call changes nothing, and is told exactly why."""

from collections.abc import Collection

from injectors.calls import Call
from injectors.events import RequestEnded
from injectors.options import StatusOptions
from injectors.sections import Plan, Slots
from injectors.served.plan import PLAN_TOOLS, REWRITE, rewrite_plan, update_item
from injectors.served.recall import RECALL_GROUP, RECALL_TOOL
from injectors.served.slots import schema_of, set_slots, settable
from injectors.served.specs import BadCallError, ServedResult, ToolSpec, object_schema
from injectors.tracker import State

SET_SLOTS = "set_slots"


def specs_for(groups: Collection[str], options: StatusOptions) -> list[ToolSpec]:
    specs = list(PLAN_TOOLS) if "todos" in groups else []
    if "slots" in groups and (slots := settable(options)):
        properties = {name: schema_of(slot) for name, slot in slots.items()}
        specs.append(
            ToolSpec(SET_SLOTS, "Record values that the user has stated. Never guess.", object_schema(properties))
        )
    return [*specs, RECALL_TOOL] if RECALL_GROUP in groups else specs


def serve(state: State, call: Call, at: float) -> ServedResult:
    view = state.view
    try:
        if not isinstance(call.arguments, dict):
            raise BadCallError("the arguments must be a JSON object")
        if ("slots" if call.name == SET_SLOTS else "todos") not in view.slices:
            raise BadCallError("this tool is not available now; carry on without it")
        if call.name == SET_SLOTS:
            text = set_slots(Slots(state.tracker.options), view.slices["slots"], call.arguments, view)
        else:
            plan: Plan = view.slices["todos"]
            text = (rewrite_plan if call.name == REWRITE else update_item)(plan, call.arguments, at)
            plan.updated_step = view.step
    except BadCallError as refusal:
        return ServedResult(f"Error: {refusal}. Nothing was changed.", True)
    state.fold([RequestEnded()], at)
    return ServedResult(text, False)
