"""`slots`: named values, each with its source. What a system found, the model can neither overwrite nor invent."""

from typing import Any

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, RequestEnded
from injectors.options import StatusOptions
from injectors.results import Result
from injectors.sections.slots.instances import (
    Keys,
    instance_id,
    instance_slots,
    key_of,
    keys_named_by,
    make_current,
    open_current_instances,
    slots_to_write,
    visible_slots,
)
from injectors.sections.slots.values import (
    MAX_VALUE_CHARS,
    Slot,
    SlotValues,
    Source,
    conforming,
    in_arguments,
    in_result,
    without_refused,
)
from injectors.text import REDACTED, as_text, conceal, joined_secrets, safe_name

_SHOWN_CHARS = 120
_SHORTEST_SECRET = 3  # Blanking a shorter one would garble every line, and give it away by doing so.


class Slots(Injector[SlotValues]):
    name = "slots"
    slice_type = SlotValues

    def __init__(self, options: StatusOptions) -> None:
        super().__init__(options)
        self.observed_events = (object,) if options.slots else (RequestEnded,)

    def observe(self, mine: SlotValues, event: Event, view: View) -> SlotValues:
        if isinstance(event, Result):
            self._read_call(mine, event, view)
        elif mine.stated_early:
            mine.stated_early = {}
        if isinstance(event, RequestEnded) and (view.facts.slots or view.facts.instances):
            self._read_facts(mine, view)
        return mine

    def assign(self, mine: SlotValues, values: dict[str, Any], source: Source, view: View, about: Keys) -> None:
        """None clears a slot. A changed value clears whatever was derived from the old one."""
        open_current_instances(mine, self.options)
        for name in sorted(values, key=lambda name: name not in self.options.flow_keys):
            self.guard(name, values[name], view)
            target = slots_to_write(mine, self.options, name, source, about)
            existing, slot = target.get(name), None if values[name] is None else Slot(values[name], source)
            is_same = existing and slot and as_text(existing.value) == as_text(slot.value)
            if is_same and slot and slot.is_hearsay:
                slot = existing
            if name in self.options.flow_keys:
                make_current(mine, self.options, name, slot)
            else:
                self._put(mine, target, name, slot)
            if existing and not is_same:
                self._clear_derived(target, name, values)

    def visible(self, mine: SlotValues, about: Keys) -> dict[str, Slot]:
        """The slots that apply to the instances in `about`."""
        return visible_slots(mine, self.options, next((instance_id(*each) for each in about.items()), ""))

    def guard(self, name: str, value: Any, view: View) -> None:
        """Keep a secret slot's value out of every other line too, such as a failed call's arguments."""
        if value is not None and self.options.slot(name).secret:
            text = as_text(value)[:MAX_VALUE_CHARS]
            # As it is and on one line, each also as JSON would escape it.
            forms = (text, " ".join(text.split()))
            spellings = [each for form in forms for each in (form, as_text([form])[2:-2])]
            spellings = [each for each in spellings if len(each) >= _SHORTEST_SECRET]
            view.secrets = joined_secrets(view.secrets, spellings)

    def render(self, mine: SlotValues, view: View) -> list[Line]:
        lines = []
        for name, slot in visible_slots(mine, self.options).items():
            secret = self.options.slot(name).secret
            value = "is set" if secret else f"= {view.quote(as_text(slot.value), _SHOWN_CHARS)}"
            failed = f"; {slot.lookup_failed} failed with it" if slot.lookup_failed else ""
            text = f"slot: {safe_name(name)} {value} (from {slot.source}{failed})"
            # An id or an amount is a value. Anything with spaces in it may be a tool's prose.
            is_prose = slot.source == "tool" and len(as_text(slot.value).split()) > 1
            plain = f"slot: {safe_name(name)} is set (from {slot.source}{failed})" if is_prose else None
            lines.append(Line(text, Urgency.IMPORTANT, quotes=not secret and slot.source != "app", plain=plain))
        return lines

    def report(self, mine: SlotValues, view: View) -> dict[str, Any]:
        return {"slots": described_slots(visible_slots(mine, self.options), self.options, view)}

    def _put(self, mine: SlotValues, target: dict[str, Slot], name: str, slot: Slot | None) -> None:
        if target is mine.slots and (slot is None or slot.source == "app") and not self.options.slot(name).set_by:
            for own in mine.instances.values():  # It is meant for them all.
                own.pop(name, None)
        if slot:
            target[name] = slot
        elif not target.pop(name, None) and name in mine.slots and mine.slots[name].source != "app":
            del mine.slots[name]

    def _clear_derived(self, target: dict[str, Slot], name: str, kept: dict[str, Any]) -> None:
        for derived in self.options.derived_slots.get(name, set()) - kept.keys():
            if derived in target and target[derived].source != "app":
                del target[derived]

    def _read_facts(self, mine: SlotValues, view: View) -> None:
        facts = view.facts
        writes: list[tuple[str, str, Any, Keys]] = [(name, name, value, {}) for name, value in facts.slots.items()]
        for instance, values in facts.instances.items():
            about = {key_of(instance): values[key_of(instance)]}
            writes += [(f"{name}@{instance}", name, values[name], about) for name in values if name not in about]
        times = {path: facts.written_at.get(f"slots.{path}", 0.0) for path, *_ in writes}
        for path, name, value, about in sorted(writes, key=lambda write: times[write[0]]):
            if times[path] != mine.written_by_app_at.get(path) and not self._is_ambiguous(mine, name, value, about):
                self.assign(mine, {name: value}, "app", view, about)
        mine.written_by_app_at = times

    def _is_ambiguous(self, mine: SlotValues, name: str, value: Any, about: Keys) -> bool:
        """An approval that names no instance, where there are several, is for none of them."""
        if about or not value or not self.options.slot(name).set_by:
            return False
        return sum(key_of(each) in self.options.keys_of_slot.get(name, ()) for each in mine.instances) > 1

    def _read_call(self, mine: SlotValues, result: Result, view: View) -> None:
        given, results = in_arguments(self.options, result.call), in_result(self.options, result)
        about = keys_named_by(result.call, self.options)
        for name, value in (*about.items(), *given.items(), *results.items()):
            self.guard(name, value, view)
        said, found = conforming(self.options, given), conforming(self.options, results)
        made = {key: found[key] for key in self.options.flow_keys if found.get(key) is not None}
        self._take_keys(mine, said, about, self.options.as_written(result.call.name), view)
        self.assign(mine, made, "tool", view, about)
        about |= made
        existing = self.visible(mine, about)
        open_to_user = said.keys() - {name for name, slot in existing.items() if not slot.is_hearsay}
        news = {name: said[name] for name in said if name in open_to_user and name not in self.options.flow_keys}
        self.assign(mine, without_refused(self.options, news), "user", view, about)
        existing = self.visible(mine, about)
        if all(name in existing and as_text(existing[name].value) == as_text(value) for name, value in said.items()):
            # Otherwise the result describes something other than what the slots hold.
            self.assign(mine, without_refused(self.options, found), "tool", view, about)
            for name in () if result.is_declined else said:
                existing[name].lookup_failed = (
                    safe_name(self.options.as_written(result.call.name)) if result.failed else ""
                )

    def _take_keys(self, mine: SlotValues, said: dict[str, Any], about: Keys, tool: str, view: View) -> None:
        """Makes current the instance that a call looks up, unless the app or a tool has chosen one."""
        for key in self.options.flow_keys:
            flows = [flow for flow in self.options.flows.values() if flow.key == key and tool in flow.tools]
            value, existing = said.get(key), mine.slots.get(key)
            if (
                key in about
                and self._is_filled_by_its_flows(key)
                and any(not existing or tool in f.starts_on for f in flows)
            ):
                value = conforming(self.options, {key: about[key]})[key]
            if value is not None and (not existing or existing.is_hearsay):
                self.assign(mine, {key: value}, "user", view, about)
            if flows and key in about:
                instance_slots(mine, key, about[key])

    def _is_filled_by_its_flows(self, key: str) -> bool:
        """A key with no source of its own is taken from an argument of its name."""
        return not self.options.slot(key).filled_by and not self.options.slot(key).set_by


def described_slots(slots: dict[str, Slot], options: StatusOptions, view: View) -> dict[str, dict[str, Any]]:
    """In the state API's shape, and cleared of secrets."""
    described: dict[str, dict[str, Any]] = {}
    for name, slot in slots.items():
        described[name] = {"value": slot.value, "source": slot.source}
        if options.slot(name).secret:
            described[name] |= {"value": REDACTED, "secret": True}
        elif view.secrets and (cleared := conceal(as_text(slot.value), view.secrets)) != as_text(slot.value):
            described[name]["value"] = cleared
        if slot.lookup_failed:
            described[name]["lookup_failed"] = True
    return described
