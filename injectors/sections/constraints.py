"""`constraints`: the rules of the config and of the app, repeated in every block."""

from typing import Any

from injectors.base import Injector, Line, Nothing, Urgency, View
from injectors.text import conceal


class Constraints(Injector[Nothing]):
    name = "constraints"
    slice_type = Nothing
    observed_events = ()

    def render(self, mine: Nothing, view: View) -> list[Line]:
        return [Line(f"constraints: {rule}", Urgency.CONSTRAINT) for rule in self._rules(view)]

    def report(self, mine: Nothing, view: View) -> dict[str, Any]:
        return {"constraints": self._rules(view)}

    def _rules(self, view: View) -> list[str]:
        rules = (*self.options.constraints, *view.facts.constraints)
        return [conceal(rule, view.secrets) for rule in dict.fromkeys(rules)]
