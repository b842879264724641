"""A conversation's budget, and how much of it is left."""

from typing import NamedTuple

from injectors.facts import Facts
from injectors.options import Budget, StatusOptions

_NEARLY = 0.8


class Spending(NamedTuple):
    """What was spent before the request under way."""

    budget: Budget
    steps: int
    usd: float

    @property
    def is_used_up(self) -> bool:
        return bool(self.used(1))

    @property
    def nearly_used(self) -> str:
        return self.used(_NEARLY)

    def used(self, share: float) -> str:
        """In words, the parts of the budget of which this share has gone."""
        steps, usd, parts = self.budget.steps, self.budget.usd, []
        if steps and self.steps >= steps * share:
            parts.append(f"{self.steps} of {steps} steps")
        if usd and self.usd >= usd * share:
            parts.append(f"${self.usd:.4g} of ${usd:g}")
        return " and ".join(parts)


def budget_of(facts: Facts, options: StatusOptions) -> Budget | None:
    budget = options.budget
    if facts.budget is not None:
        steps = facts.budget.get("steps")
        budget = Budget(steps=int(steps) if steps else None, usd=facts.budget.get("usd"))
    return budget if budget.steps or budget.usd else None
