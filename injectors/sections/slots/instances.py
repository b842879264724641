"""Each value of a flow's key is an instance with slots of its own. This decides where a value is kept and seen."""

from contextlib import suppress
from copy import copy
from typing import Any

from injectors.calls import Call
from injectors.options import StatusOptions
from injectors.sections.slots.values import MAX_VALUE_CHARS, Slot, SlotValues, Source, conform
from injectors.text import answer_in, as_text, pick, remember, short_digest

MAX_INSTANCES = 64

Keys = dict[str, Any]
"""The instances that something is about: by key slot, its value."""


def key_digest(value: Any) -> str:
    return short_digest(as_text(value))


def instance_id(key: str, value: Any) -> str:
    return f"{key}:{key_digest(value)}"


def key_of(instance: str) -> str:
    return instance.rpartition(":")[0]


def keys_named_by(call: Call, options: StatusOptions) -> Keys:
    """By the step's `key_path`, else by the key slot's own path, else by an argument of the slot's name."""
    named = {}
    for flow in options.flows.values():
        if not flow.key or not isinstance(call.arguments, dict):
            continue
        slot, tool = options.slot(flow.key), options.as_written(call.name)
        paths = [step.key_path for step in flow.steps if step.tool == tool and step.key_path]
        if slot.from_arguments and tool in (*flow.tools, slot.from_arguments.tool):
            paths.append(slot.from_arguments.path)
        candidates = [*(pick(path, call.arguments) for path in paths), call.arguments.get(flow.key)]
        if (value := next((each for each in candidates if each is not None), None)) is not None:
            with suppress(ValueError):  # One that the slot refuses is still some other instance than the current.
                value = conform(value, slot)
            named[flow.key] = value
    return named


def visible_slots(mine: SlotValues, options: StatusOptions, instance: str = "") -> dict[str, Slot]:
    """The slots that apply to one instance, or for the current ones."""
    slots, key = dict(mine.slots), key_of(instance)
    if instance and _is_not_current(mine, instance):
        for name in (key, *_waiting_for(key, mine, options)):
            slots.pop(name, None)
    for other in _current(mine):
        if key_of(other) != key:  # Another key's instance never fills a slot that is kept for each of these.
            theirs = mine.instances[other].items()
            slots |= {name: slot for name, slot in theirs if key not in options.keys_of_slot.get(name, ())}
    keys = {name: mine.slots[name] for name in options.flow_keys if name in mine.slots and name in slots}
    return slots | mine.instances.get(instance, {}) | keys


def _is_not_current(mine: SlotValues, instance: str) -> bool:
    """While no key is known and no instance is open, any instance could be the one that is meant."""
    key = key_of(instance)
    if key in mine.slots:
        return instance != instance_id(key, mine.slots[key].value)
    return key in map(key_of, mine.instances)


def make_current(mine: SlotValues, options: StatusOptions, key: str, slot: Slot | None) -> None:
    """The instance that was current keeps its slots. None leaves no instance current."""
    existing = mine.slots.get(key)
    if existing:
        _move_into_instance(mine, options, key, existing)
    if slot is None:
        mine.slots.pop(key, None)
        return
    is_new = instance_id(key, slot.value) not in mine.instances
    mine.slots[key] = slot
    moved = _move_into_instance(mine, options, key, slot)
    if not existing:  # Values stated before any key go to each instance of this turn, except a yes or a no.
        mine.stated_early = {
            name: each
            for name, each in moved.items()
            if each.is_hearsay and answer_in(each.value) is None and not options.slot(name).from_arguments
        }
    elif is_new:
        early = {name: copy(each) for name, each in mine.stated_early.items() if key in options.keys_of_slot[name]}
        instance_slots(mine, key, slot.value).update(early)


def instance_slots(mine: SlotValues, key: str, value: Any) -> dict[str, Slot]:
    instance = instance_id(key, value)
    if instance not in mine.instances:
        kept = value if len(as_text(value)) <= MAX_VALUE_CHARS else as_text(value)[:MAX_VALUE_CHARS]
        remember(mine.instances, instance, {key: Slot(kept, "user")}, MAX_INSTANCES)
    return mine.instances[instance]


def slots_to_write(mine: SlotValues, options: StatusOptions, name: str, source: Source, about: Keys) -> dict[str, Slot]:
    """Where a value goes: to the instance that came with it, else to the current one, else to the conversation."""
    keys = options.keys_of_slot.get(name, ())
    for key in keys:
        if key in about:
            return instance_slots(mine, key, about[key])
    if source == "app" and not options.slot(name).set_by:
        return mine.slots
    current = [key_of(each) for each in _current(mine) if key_of(each) in keys]
    return instance_slots(mine, current[-1], mine.slots[current[-1]].value) if current else mine.slots


def open_current_instances(mine: SlotValues, options: StatusOptions) -> None:
    """Gives each current key its instance. A slot has none if it was filled before the config made it a flow's key."""
    for key in options.flow_keys:
        if key in mine.slots and instance_id(key, mine.slots[key].value) not in mine.instances:
            _move_into_instance(mine, options, key, mine.slots[key])


def _current(mine: SlotValues) -> list[str]:
    """The most recently chosen last."""
    keys = {key_of(each) for each in mine.instances} & mine.slots.keys()
    ids = {instance_id(key, mine.slots[key].value) for key in keys}
    return [each for each in mine.instances if each in ids]


def _move_into_instance(mine: SlotValues, options: StatusOptions, key: str, slot: Slot) -> dict[str, Slot]:
    """Moves into an instance the values that were given before its key was known."""
    moved = {name: mine.slots.pop(name) for name in _waiting_for(key, mine, options)}
    own = instance_slots(mine, key, slot.value) | moved | {key: copy(slot)}
    remember(mine.instances, instance_id(key, slot.value), own, MAX_INSTANCES)
    return moved


def _waiting_for(key: str, mine: SlotValues, options: StatusOptions) -> list[str]:
    return [
        name
        for name, slot in mine.slots.items()
        if key in options.keys_of_slot.get(name, ())
        and name in options.derived_slots[key]
        and (slot.source != "app" or options.slot(name).set_by)
    ]
