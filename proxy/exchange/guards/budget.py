"""Holds a conversation to its budget: one last request to sum up, and then no more."""

from contextlib import suppress
from functools import partial

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import Spending, View, budget_of
from injectors.options import Budget
from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.stored_state import SPENT, Spent, spent_so_far
from proxy.exchange.settlement import SentAttempt
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import RequestStats
from proxy.logs import warn_once
from proxy.transport.client import RefusalError
from state_store import Batch, StoreError


class _Step(Struct, frozen=True, kw_only=True):
    """A request that asks for a step of the budget."""

    budget: Budget
    position: bytes
    is_free: bool
    """It retries a request that failed, or resumes its reply. That step has been counted."""
    can_sum_up: bool
    """A request to compact the history cannot sum up the work, so the request after it is told to."""
    recounted: Spent

    def taken_from(self, spent: Spent) -> Spent:
        spent = spent if spent.counted_for == self.recounted.counted_for else self.recounted
        after = replace(spent, steps=max(spent.steps + (not self.is_free), 1))
        spending = self.spending(after)
        if not spending.is_used_up:
            return replace(after, last_request=b"")
        if spent.last_request and not (self.is_free and spent.last_request == self.position):
            raise _exceeded(spending)
        return replace(after, last_request=self.position) if self.can_sum_up else after

    def spending(self, after: Spent) -> Spending:
        return Spending(self.budget, after.steps - 1, after.usd)


async def take_step(
    request: ModelRequest, lineage: Lineage, view: View, settings: TenantSettings, ledger: Ledger
) -> Spending | None:
    """What the conversation has spent before this request, if it has a budget. Raises RefusalError past that."""
    budget = budget_of(view.facts, settings)
    if not budget or request.purpose == "count" or settings.mode == "observe":
        return None
    if not ledger.degraded:
        try:
            earlier = lineage.retry_of.outcome if lineage.retry_of else None
            has_failed = earlier is not None and not (earlier.answered and earlier.complete)
            step = _Step(
                budget=budget,
                position=request.history.position,
                is_free=has_failed or bool(earlier and request.resume_token),
                can_sum_up=request.purpose == "generate",
                recounted=await spent_so_far(ledger, lineage.conversation, view.facts),
            )
            return step.spending(await ledger.change(Spent, lineage.conversation, SPENT, step.taken_from, Batch()))
        except StoreError as error:
            ledger.degrade(error)
    # The thread's own steps are then all that is known.
    spending = Spending(budget, view.step - 1, 0)
    if budget.steps and spending.steps > budget.steps:
        raise _exceeded(spending)
    return spending


async def add_cost(ledger: Ledger, sent: SentAttempt, stats: RequestStats) -> None:
    if not (spending := sent.spending):
        return
    if stats.cost is None and stats.usage and spending.budget.usd:
        advice = "a request has no known cost, so it does not count toward budget.usd; give its model under `prices`"
        warn_once(advice, tenant=ledger.tenant, model=stats.model)
    if stats.cost and not ledger.degraded:
        with suppress(StoreError):
            edit = partial(_with_cost, cost=stats.cost)
            await ledger.change(Spent, sent.lineage.conversation, SPENT, edit, Batch(only_if="head"))


def _with_cost(spent: Spent, cost: float) -> Spent:
    return replace(spent, usd=spent.usd + cost)


def _exceeded(spending: Spending) -> RefusalError:
    message = f"the conversation's budget is used up ({spending.used(1)}); raise it with PATCH, or start another"
    return RefusalError(429, "budget_exceeded", message, is_final=True)
