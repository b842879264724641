"""The served tool `set_slots`."""

from typing import Any

from injectors.base import View
from injectors.options import SlotOptions, StatusOptions
from injectors.sections import Keys, Slot, Slots, SlotValues, conform, instance_id
from injectors.served.specs import BadCallError
from injectors.text import as_text, excerpt


def settable(options: StatusOptions) -> dict[str, SlotOptions]:
    return {name: slot for name, slot in options.slots.items() if not slot.from_result and not slot.set_by}


def schema_of(slot: SlotOptions) -> dict[str, Any]:
    """A thread's tools must never change, so a slot's schema changes only with its config."""
    members = [each if slot.type else as_text(each) for each in slot.enum or ()]
    details = {"description": slot.description, "pattern": slot.pattern and slot.pattern.pattern, "enum": members}
    return {"type": slot.type or "string"} | {name: value for name, value in details.items() if value}


def set_slots(slots: Slots, mine: SlotValues, arguments: dict[str, Any], view: View) -> str:
    options = slots.options
    values = {name: _slot_value(name, value, options) for name, value in arguments.items()}
    about = {key: values[key] for key in options.flow_keys if values.get(key) is not None}
    existing = slots.visible(mine, about)
    values = _meant(values, about, existing, mine, options)
    for name in values:
        _check_settable(name, (mine.slots if name in options.flow_keys else existing).get(name), options)
    if not values:
        raise BadCallError("give at least one slot a value, or null to withdraw one that you set")
    slots.assign(mine, values, "model", view, about)
    return _receipt(values, slots.visible(mine, about), mine, options, view)


def _meant(
    values: dict[str, Any], about: Keys, existing: dict[str, Slot], mine: SlotValues, options: StatusOptions
) -> dict[str, Any]:
    """The values that are meant as changes."""
    if len(values) == 1:
        return {} if None in values.values() and existing.keys().isdisjoint(values) else values
    # A key that is not the model's to choose still says which instance the other slots are for.
    fixed = (key for key in about if key in mine.slots and not mine.slots[key].is_hearsay)
    addresses = {key for key in fixed if instance_id(key, about[key]) in mine.instances}
    # Some models send null for every slot that they leave alone.
    its_own = {name for name, slot in existing.items() if slot.is_hearsay}.difference(options.flow_keys)
    return {
        name: value
        for name, value in values.items()
        if name not in addresses and (value is not None or name in its_own)
    }


def _slot_value(name: str, value: Any, options: StatusOptions) -> Any:
    if name not in options.slots:
        raise BadCallError(f"there is no slot {excerpt(name, 40)!r}; you can set {', '.join(settable(options))}")
    try:
        return None if value is None else conform(value, options.slot(name))
    except ValueError as error:
        raise BadCallError(f"{name} {error}") from error


def _check_settable(name: str, existing: Slot | None, options: StatusOptions) -> None:
    if source := options.slot(name).from_result:
        raise BadCallError(f"{name} is not yours to set; it comes from the result of {source.tool}")
    if options.slot(name).set_by:
        raise BadCallError(f"{name} is not yours to set; only the app sets it")
    if existing and not existing.is_hearsay:
        raise BadCallError(f"{name} was set by the {existing.source}, and is not yours to change")


def _receipt(
    values: dict[str, Any], existing: dict[str, Slot], mine: SlotValues, options: StatusOptions, view: View
) -> str:
    recorded = [name for name, value in values.items() if value is not None]
    withdrawn = [name for name in values if name not in recorded]
    sentences = [f"Recorded: {', '.join(recorded)}."] if recorded else []
    sentences += [f"Withdrawn: {', '.join(withdrawn)}."] if withdrawn else []
    keys = [key for name in values for key in options.keys_of_slot.get(name, ()) if key in existing]
    if keys and len(mine.instances) > 1:
        value = view.quote(as_text(existing[keys[0]].value), 60)
        sentences.append(f"That is for {keys[0]} {value} alone; for another, give its {keys[0]} in the same call.")
    if any(name in flow.slots for name in recorded for flow in options.flows.values()):
        sentences.append("Null withdraws a value.")
    return " ".join(sentences)
