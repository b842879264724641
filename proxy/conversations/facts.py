"""Writes to a conversation's facts, as the admin API and the X-Agentbar-Facts header give them."""

from typing import Annotated, Any

import msgspec
from pydantic import AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError

from injectors.base import View
from injectors.facts import Facts, PlanEntry, Status
from injectors.options import Budget, StatusOptions
from injectors.sections import (
    MAX_ITEMS,
    Flow,
    FlowRuns,
    FlowStatus,
    Slots,
    SlotValues,
    conform,
    instance_id,
    key_digest,
    key_of,
    status_of,
)
from proxy.wire.slices import UnreadableError, decode

_MAX_MEMBERS = 200
_LAST_YEAR = 9000  # Past this, some time zone cannot show it.

Name = Annotated[str, Field(min_length=1, max_length=100)]
Words = Annotated[str, Field(min_length=1, max_length=4000)]
Instances = dict[str, dict[str, Any]]


class Todo(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    id: Name | None = None
    content: Words
    status: Annotated[Status, BeforeValidator(lambda word: status_of(word) or word)] = "pending"
    result: Words | None = None
    reason: Words | None = None
    # What a read of the state adds, so that a plan can be read, changed and written back.
    created_at: str | None = None
    updated_at: str | None = None
    closed_after_failure: bool = False
    attempts: int = 0
    last_result: str | None = None


class FactsPatch(BaseModel):
    """A field that is left out stays as it is, and null clears it. Slots and environment merge by name."""

    model_config = ConfigDict(extra="forbid")

    goal: Words | None = None
    constraints: Annotated[list[Words], Field(max_length=_MAX_MEMBERS)] | None = None
    todos: Annotated[list[Todo], Field(max_length=MAX_ITEMS)] | None = None
    slots: Annotated[dict[Name, JsonValue], Field(max_length=_MAX_MEMBERS)] | None = None
    flow: Name | None = None
    environment: Annotated[dict[Name, Words | None], Field(max_length=_MAX_MEMBERS)] | None = None
    deadline: AwareDatetime | None = None
    budget: Budget | None = None


class BadFactError(ValueError):
    def __init__(self, field: str, complaint: str) -> None:
        super().__init__(f"{field}: {complaint}" if field else complaint)
        self.field = field


def parse_patch(text: str | bytes) -> FactsPatch:
    try:
        if not isinstance(value := decode(text), dict):
            raise BadFactError("", "expected a JSON object")
        return FactsPatch.model_validate(value)
    except UnreadableError as error:
        raise BadFactError("", "expected a JSON object") from error
    except ValidationError as error:
        first = error.errors()[0]
        unknown = f"unknown field; there are {', '.join(FactsPatch.model_fields)}"
        complaint = unknown if first["type"] == "extra_forbidden" and len(first["loc"]) == 1 else first["msg"]
        raise BadFactError(".".join(map(str, first["loc"])), complaint) from error


def patched(
    facts: Facts,
    patch: FactsPatch,
    options: StatusOptions,
    now: float,
    *,
    repeated: bool = False,
    view: View | None = None,
) -> Facts:
    """The facts after a patch. With `repeated`, as for a header, saying the same again is no new write.

    `view` is the conversation as it stands, which tells the instance that an approval is for.
    """
    if repeated and "budget" in patch.model_fields_set:
        raise BadFactError("budget", "only the admin API changes a budget, so that no client can raise its own")
    slots, instances = _addressed(_slots(patch.slots or {}, options), facts, options, view)
    values = _values(facts, patch, slots, options)
    changes = {name: value for name, value in values.items() if not repeated or value != getattr(facts, name)}
    written = [name for name in changes if name != "slots"]
    if "slots" in changes:
        given = slots if patch.slots else {name: changes["slots"][name] for name in facts.slots}
        written += [f"slots.{name}" for name in _news(given, facts.slots, repeated)]
    if "slots" in values and patch.slots is None:
        instances = _emptied(facts.instances)
    changes["instances"], places = _with_instances(facts, instances, repeated)
    # Later than every earlier write, even on a clock that stands still or on another replica's.
    moment = max(now, max(facts.written_at.values(), default=0) + 0.001)
    times = facts.written_at | dict.fromkeys([*written, *places], moment)
    return msgspec.structs.replace(facts, **changes, written_at=times)


def _news(given: dict[str, Any], held: dict[str, Any], repeated: bool) -> list[str]:
    return [name for name in given if not repeated or name not in held or held[name] != given[name]]


def _emptied(instances: Instances) -> Instances:
    return {each: dict.fromkeys(own) | {key_of(each): own[key_of(each)]} for each, own in instances.items()}


def _with_instances(facts: Facts, given: Instances, repeated: bool) -> tuple[Instances, list[str]]:
    """The slots of all instances, and the names in `written_at` of those that are written now."""
    merged, written = dict(facts.instances), []
    for instance, values in given.items():
        held = merged.get(instance, {})
        written += [f"slots.{name}@{instance}" for name in _news(values, held, repeated) if name != key_of(instance)]
        merged[instance] = held | values
    if len(merged) > _MAX_MEMBERS:
        raise BadFactError("slots", f"a conversation has them for at most {_MAX_MEMBERS} instances")
    return merged, written


def _values(facts: Facts, patch: FactsPatch, slots: dict[str, Any], options: StatusOptions) -> dict[str, Any]:
    if patch.flow and patch.flow not in options.flows:
        raise BadFactError("flow", f"no such flow; the config has {', '.join(options.flows) or 'none'}")
    if patch.deadline and not 1970 < patch.deadline.year < _LAST_YEAR:
        raise BadFactError("deadline", f"must lie between the years 1970 and {_LAST_YEAR}")
    environment = {} if patch.environment is None else facts.environment | patch.environment
    values: dict[str, Any] = {
        "goal": patch.goal,
        "constraints": patch.constraints or [],
        "todos": _plan(patch.todos or []),
        "slots": dict.fromkeys(facts.slots) if patch.slots is None else facts.slots | slots,
        "flow": patch.flow,
        "environment": {name: value for name, value in environment.items() if value is not None},
        "deadline": patch.deadline.timestamp() if patch.deadline else None,
        "budget": None if patch.budget is None else _budget(facts, patch.budget, options),
    }
    for name in ("slots", "environment"):
        if len(values[name]) > _MAX_MEMBERS:
            raise BadFactError(name, f"a conversation has at most {_MAX_MEMBERS}")
    return {name: values[name] for name in patch.model_fields_set}


def _budget(facts: Facts, given: Budget, options: StatusOptions) -> dict[str, float]:
    """A part that is left out stays as it is, and null lifts it."""
    before = options.budget.model_dump() if facts.budget is None else facts.budget
    return {part: most for part, most in (before | given.model_dump(exclude_unset=True)).items() if most}


def _plan(todos: list[Todo]) -> list[PlanEntry]:
    entries = [
        PlanEntry(todo.id or str(number), todo.content, todo.status, todo.result or todo.reason or "")
        for number, todo in enumerate(todos, 1)
    ]
    if len({entry.id for entry in entries}) < len(entries):
        raise BadFactError("todos", "two items have the same id")
    return entries


def _slots(given: dict[str, JsonValue], options: StatusOptions) -> dict[str, Any]:
    values = {}
    for name, value in given.items():
        try:
            values[name] = None if value is None else conform(value, options.slot(name))
        except ValueError as error:
            raise BadFactError(f"slots.{name}", str(error)) from error
    return values


def _addressed(
    slots: dict[str, Any], facts: Facts, options: StatusOptions, view: View | None
) -> tuple[dict[str, Any], Instances]:
    """Splits the slots of a write into the conversation's and those of single instances of a flow.

    A `set_by = "app"` slot is tied to its instance now: by the next request, the model may be at another order.
    """
    approvals = [name for name in slots if options.slot(name).set_by and name in options.keys_of_slot]
    held: SlotValues = (Slots.slice_in(view) or SlotValues()) if view else SlotValues()
    general, instances = dict(slots), Instances()
    for name in approvals:
        keys = options.keys_of_slot[name]
        if key := next((each for each in keys if slots.get(each) is not None), None):
            value = slots[key]
            # Once orders are open, naming one only says which is meant. Otherwise the app chooses the current one.
            if facts.slots.get(key) is None and (key in held.slots or key in map(key_of, held.instances)):
                general.pop(key, None)
        elif view and (key := _only_candidate(name, keys, held, options, view)):
            value = held.slots[key].value
        else:
            continue
        instances.setdefault(instance_id(key, value), {key: value})[name] = general.pop(name)
    return general, instances


def _only_candidate(name: str, keys: list[str], held: SlotValues, options: StatusOptions, view: View) -> str | None:
    """The key whose current instance a slot is for, or None while there is no instance at all."""
    current = [each for each in keys if each in held.slots]
    if not current and set(keys).isdisjoint(map(key_of, held.instances)):
        return None
    key = " or ".join(keys)
    unclear = BadFactError(f"slots.{name}", f"it could be for more than one {key}; give {key} beside it in `slots`")
    if len(current) != 1:
        raise unclear
    digest = key_digest(held.slots[current[0]].value)
    for run in (Flow.slice_in(view) or FlowRuns()).runs:
        if run.flow in options.flows and run.key != digest and not run.dropped:
            standing = FlowStatus(run, options, view)
            if standing.flow.key in keys and standing.step and name in standing.missing(standing.step):
                raise unclear
    return current[0]
