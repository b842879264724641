"""Ties a write of a `set_by = "app"` slot to one instance of a flow, as it is made.

Were that left to the next request, the model could have moved on to another order, which would get the approval.
"""

from typing import Any

from injectors.base import View
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.sections import Flow, Runs, Slots, Standing, Values, instance_id, key_digest, key_of

Instances = dict[str, dict[str, Any]]


class UnclearInstanceError(ValueError):
    def __init__(self, slot: str, key: str) -> None:
        super().__init__(f"it could be for more than one {key}; give {key} beside it in `slots`")
        self.slot = slot


def addressed(
    slots: dict[str, Any], facts: Facts, options: StatusOptions, view: View | None
) -> tuple[dict[str, Any], Instances]:
    """Parts the slots of a write into the conversation's and those of single instances."""
    approvals = [name for name in slots if options.slot(name).set_by and name in options.keys_of_slot]
    held: Values = (Slots.slice_in(view) or Values()) if view else Values()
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


def _only_candidate(name: str, keys: list[str], held: Values, options: StatusOptions, view: View) -> str | None:
    """The key whose current instance a slot is for, or None while there is no instance at all."""
    current = [key for key in keys if key in held.slots]
    if not current and set(keys).isdisjoint(map(key_of, held.instances)):
        return None
    if len(current) != 1:
        raise UnclearInstanceError(name, " or ".join(keys))
    digest = key_digest(held.slots[current[0]].value)
    for run in (Flow.slice_in(view) or Runs()).runs:
        if run.flow in options.flows and run.key != digest and not run.dropped:
            standing = Standing(run, options, view)
            if standing.flow.key in keys and standing.step and name in standing.missing(standing.step):
                raise UnclearInstanceError(name, " or ".join(keys))
    return current[0]
