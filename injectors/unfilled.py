"""Finds the names in flows that no slot declares, and that are probably mistakes.

They load all the same, as plain slots, since an app may be filling them through the API.
"""

from collections.abc import Iterator
from difflib import get_close_matches

from injectors.options import ImpliedSlot, StatusOptions


def unfilled_names(options: StatusOptions, *, serves_slots: bool) -> Iterator[str]:
    """One line for each, which starts with its key in the config."""
    declared = [name for name, slot in options.slots.items() if not isinstance(slot, ImpliedSlot)]
    used = {name for flow in options.flows.values() for name in (flow.key, *flow.slots)}
    idle = [name for name in declared if name not in used and not options.slot(name).filled_by]
    for place, name in _uses(options):
        if name in declared:
            continue
        if close := get_close_matches(name.lower(), declared, 1, 0.8):
            cause = f"did you mean {close[0]!r}?"
        elif not serves_slots:
            cause = "no tool fills it, and the model is not served `set_slots`."
        elif idle:
            cause = f"no flow uses {idle[0]!r}, so was that meant?"
        else:
            continue
        yield f'{place}: there is no slot {name!r}; {cause} If it is right, declare it under `slots`: "{name}" = {{}}'


def _uses(options: StatusOptions) -> Iterator[tuple[str, str]]:
    for name, flow in options.flows.items():
        if flow.key:
            yield f"flows.{name}.key", flow.key
        for number, step in enumerate(flow.steps):
            yield from ((f"flows.{name}.steps[{number}].needs", need) for need in step.needs)
