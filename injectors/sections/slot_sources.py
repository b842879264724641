"""The values that a call and its result hold for slots."""

from contextlib import suppress
from typing import Any

from injectors.events import ToolAnswered, ToolCalled
from injectors.options import SlotOptions, StatusOptions
from injectors.payload import layers_of_result
from injectors.refusals import took_effect
from injectors.slot_values import conform, is_no
from injectors.values import pick


def in_arguments(options: StatusOptions, call: ToolCalled) -> dict[str, Any]:
    given = {}
    for name, slot in options.slots.items():
        if slot.from_arguments and slot.from_arguments.tool == call.name:
            given[name] = pick(slot.from_arguments.path, call.arguments)
    return {name: value for name, value in given.items() if value is not None}


def in_result(options: StatusOptions, event: ToolAnswered) -> dict[str, Any]:
    tool, found = event.call.name, {}
    for name, slot in options.slots.items():
        if slot.from_result and slot.from_result.tool == tool:
            picked = (pick(slot.from_result.path, layer) for layer in layers_of_result(event.text, event.output))
            value = next((each for each in picked if each is not None), None)
            # `{"approved": false}` reads as a call that did not take effect, and is a no all the same.
            if value is not None and (took_effect(event, options.tool(tool)) or _is_refusal(value, slot)):
                found[name] = value
    return found


def conforming(options: StatusOptions, values: dict[str, Any]) -> dict[str, Any]:
    """With None for a value that its slot refuses."""
    accepted = dict.fromkeys(values)
    for name, value in values.items():
        with suppress(ValueError):
            accepted[name] = conform(value, options.slot(name))
    return accepted


def without_refused(options: StatusOptions, values: dict[str, Any]) -> dict[str, Any]:
    """A refused value leaves the old one, except that an unclear answer leaves no earlier yes standing."""
    return {
        name: value
        for name, value in values.items()
        if value is not None or options.slot(name).type == "boolean" or options.slot(name).enum
    }


def _is_refusal(value: Any, options: SlotOptions) -> bool:
    return is_no(value, options) and (options.type == "boolean" or isinstance(value, bool))
