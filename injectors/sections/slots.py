"""`slots`: named values, each with its source. What a system found, the model can neither overwrite nor invent."""

import math
from typing import Any, Literal

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.events import Event, RequestEnded, ToolAnswered
from injectors.options import SlotOptions
from injectors.payload import layers_of_result
from injectors.quoting import REDACTED, conceal, joined_secrets, safe_name
from injectors.refusals import took_effect
from injectors.values import as_text, parsed, pick

Source = Literal["user", "tool", "app"]

MAX_VALUE_CHARS = 2000
_SHOWN_CHARS = 120
_SHORTEST_SECRET = 3  # Blanking a shorter one would garble every line, and give it away by doing so.
_TYPES: dict[str, tuple[type, ...]] = {"string": (str,), "integer": (int,), "number": (int, float), "boolean": (bool,)}


class Slot(Struct, omit_defaults=True):
    value: Any
    source: Source
    lookup_failed: str = ""
    """The tool that failed when given this value."""


class Values(Struct, omit_defaults=True):
    slots: dict[str, Slot] = {}
    written_by_app_at: dict[str, float] = {}


def conform(value: Any, options: SlotOptions) -> Any:
    """The value as the slot's type has it. Raises ValueError, whose message never holds the value."""
    if options.type == "string" and type(value) is int:
        value = str(value)
    elif options.type and options.type != "string" and isinstance(value, str):
        value = parsed(value)
    if options.type and type(value) not in _TYPES[options.type]:
        raise ValueError(f"must be of type {options.type}")
    if (isinstance(value, float) and not math.isfinite(value)) or len(as_text(value)) > MAX_VALUE_CHARS:
        raise ValueError(f"must be finite and at most {MAX_VALUE_CHARS} characters long")
    if options.pattern and not options.pattern.fullmatch(as_text(value)):
        raise ValueError(f"must match {options.pattern.pattern}")
    return value


class Slots(Injector[Values]):
    name = "slots"
    slice_type = Values

    def observe(self, mine: Values, event: Event, view: View) -> Values:
        if isinstance(event, ToolAnswered) and self.options.slots:
            self._read_call(mine, event, view)
        elif isinstance(event, RequestEnded) and view.facts.slots:
            times = {name: view.facts.written_at.get(f"slots.{name}", 0.0) for name in view.facts.slots}
            news = {name: view.facts.slots[name] for name in times if times[name] != mine.written_by_app_at.get(name)}
            self.assign(mine, news, "app", view)
            mine.written_by_app_at = times
        return mine

    def assign(self, mine: Values, values: dict[str, Any], source: Source, view: View) -> None:
        """None clears a slot. A changed value takes along whatever was derived from the old one."""
        for name, value in values.items():
            if name in mine.slots and as_text(mine.slots[name].value) != as_text(value):
                for derived in self._derived_from(name) - values.keys():
                    if derived in mine.slots and mine.slots[derived].source != "app":
                        del mine.slots[derived]
        for name, value in values.items():
            self.guard(name, value, view)
            if value is None:
                mine.slots.pop(name, None)
            elif source != "user" or name not in mine.slots or as_text(mine.slots[name].value) != as_text(value):
                mine.slots[name] = Slot(value, source)

    def guard(self, name: str, value: Any, view: View) -> None:
        """Keep a secret slot's value out of every other line too, such as a failed call's arguments."""
        if value is not None and self.options.slot(name).secret:
            text = as_text(value)[:MAX_VALUE_CHARS]
            # As it is and on one line, each also as JSON would escape it.
            forms = (text, " ".join(text.split()))
            spellings = [each for form in forms for each in (form, as_text([form])[2:-2])]
            spellings = [each for each in spellings if len(each) >= _SHORTEST_SECRET]
            view.secrets = joined_secrets(view.secrets, spellings)

    def render(self, mine: Values, view: View) -> list[Line]:
        lines = []
        for name, slot in mine.slots.items():
            secret = self.options.slot(name).secret
            value = "is set" if secret else f"= {view.quote(as_text(slot.value), _SHOWN_CHARS)}"
            failed = f"; {slot.lookup_failed} failed with it" if slot.lookup_failed else ""
            text = f"slot: {safe_name(name)} {value} (from {slot.source}{failed})"
            lines.append(Line(text, Urgency.IMPORTANT, quotes=not secret and slot.source != "app"))
        return lines

    def report(self, mine: Values, view: View) -> dict[str, Any]:
        slots: dict[str, dict[str, Any]] = {}
        for name, slot in mine.slots.items():
            slots[name] = {"value": slot.value, "source": slot.source}
            if self.options.slot(name).secret:
                slots[name] |= {"value": REDACTED, "secret": True}
            elif view.secrets and (cleared := conceal(as_text(slot.value), view.secrets)) != as_text(slot.value):
                slots[name]["value"] = cleared
            if slot.lookup_failed:
                slots[name]["lookup_failed"] = True
        return {"slots": slots}

    def _read_call(self, mine: Values, event: ToolAnswered, view: View) -> None:
        tool, said, found = event.call.name, {}, {}
        for name, options in self.options.slots.items():
            if options.from_arguments and options.from_arguments.tool == tool:
                said[name] = pick(options.from_arguments.path, event.call.arguments)
            if options.from_result and options.from_result.tool == tool and took_effect(event, self.options.tool(tool)):
                picked = (pick(options.from_result.path, layer) for layer in layers_of_result(event.text, event.output))
                found[name] = next((value for value in picked if value is not None), None)
        given = {name for name, value in said.items() if value is not None}
        said = self._conforming(said, view)
        open_to_user = {name for name in said if name not in mine.slots or mine.slots[name].source == "user"}
        self.assign(mine, {name: said[name] for name in said if name in open_to_user}, "user", view)
        held = {name: as_text(slot.value) for name, slot in mine.slots.items()}
        about_held_values = all(name in said and held.get(name) == as_text(said[name]) for name in given)
        if about_held_values:  # Otherwise the result describes some other order than the one in the slot.
            self.assign(mine, self._conforming(found, view), "tool", view)
            for name in said.keys() & mine.slots.keys() if event.outcome != "declined" else ():
                mine.slots[name].lookup_failed = safe_name(tool) if event.failure else ""

    def _conforming(self, values: dict[str, Any], view: View) -> dict[str, Any]:
        accepted = {}
        for name, value in values.items():
            self.guard(name, value, view)
            try:
                if value is not None:
                    accepted[name] = conform(value, self.options.slot(name))
            except ValueError:
                continue
        return accepted

    def _derived_from(self, name: str) -> set[str]:
        source = self.options.slot(name).from_arguments
        lookups = {source.tool} if source else set()
        flows = [flow for flow in self.options.flows.values() if flow.key == name]
        flow_tools = {tool for flow in flows for tool in flow.tools}
        needed = {need for flow in flows for step in flow.steps for need in step.needs}
        derived = set()
        for other, options in self.options.slots.items():
            if options.from_result:
                stale = options.from_result.tool in lookups | flow_tools
            else:
                stale = options.from_arguments.tool in flow_tools if options.from_arguments else other in needed
            if stale:
                derived.add(other)
        return derived
