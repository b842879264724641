"""Finds the names in flows that no slot declares, and tells the likely mistakes from the rest.

They load all the same, as plain slots, since an app may be filling them through the API.
"""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from injectors.options import ImpliedSlot, StatusOptions


class Undeclared(NamedTuple):
    text: str
    """Starts with its key in the config."""
    is_mistake: bool


def undeclared_names(options: StatusOptions, *, serves_slots: bool) -> Iterator[Undeclared]:
    declared = [name for name, slot in options.slots.items() if not isinstance(slot, ImpliedSlot)]
    used = {name for flow in options.flows.values() for name in (flow.key, *flow.slots)}
    idle = [name for name in declared if name not in used and not options.slot(name).filled_by]
    for path, name in _uses(options):
        if name in declared:
            continue
        is_mistake = True
        if close := get_close_matches(name.lower(), declared, 1, 0.8):
            cause = f"did you mean {close[0]!r}?"
        elif idle:
            cause = f"no flow uses {idle[0]!r}, so was that meant?"
        elif name in options.flow_keys:
            cause = "nothing says which call names it."
        else:
            cause, is_mistake = f"only {'the model or ' if serves_slots else ''}the app can fill it.", False
        advice = f'If it is right, declare it under `slots`: "{name}" = {{}}'
        yield Undeclared(f"{path}: there is no slot {name!r}; {cause} {advice}", is_mistake)


def _uses(options: StatusOptions) -> Iterator[tuple[str, str]]:
    for name, flow in options.flows.items():
        if flow.key:
            yield f"flows.{name}.key", flow.key
        for number, step in enumerate(flow.steps):
            yield from ((f"flows.{name}.steps[{number}].needs", need) for need in step.needs)
