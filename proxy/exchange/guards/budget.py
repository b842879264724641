"""Holds a request to its conversation's `budget` and its tenant's `budgets`, and charges them for it.

While the store is down, a process goes by its own copy of what was spent, and writes its charges once it is back.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from injectors.base import Spending, View, budget_of
from injectors.options import Budget
from proxy.accounting.budgets import BUDGETS, Allowance, Used
from proxy.accounting.counts import estimated_tokens
from proxy.accounting.prices import cost_of
from proxy.config.tenant import TenantSettings
from proxy.conversations.labels import labels_of
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.spent import SPENT, Spent, find_payer, spent_so_far
from proxy.dialects.usage import Usage
from proxy.exchange.report import Report
from proxy.ledger.compression import pack, unpack
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import new_id
from proxy.transport.client import RefusalError
from state_store import Batch, Scope, StoreError

Account = TypeVar("Account", Spent, Used)

_CHARGES_REMEMBERED = 16
_MAX_ESTIMATED_TOKENS = 100_000  # A picture has far more bytes than tokens.


class _Step(Struct, frozen=True, kw_only=True):
    """A request that asks for a step of the budget."""

    budget: Budget
    position: bytes
    is_free: bool
    """It retries a request that failed, or resumes its reply. That step has been counted."""
    unseen: int
    """The thread's steps since the last that the ledger has, where nothing else will count them."""
    can_sum_up: bool
    """A request to compact the history cannot sum up the work, so the request after it is told to."""
    is_subagents: bool
    """The last request is kept for the agent that the user reads."""
    recounted: Spent

    def taken_from(self, spent: Spent) -> Spent:
        spent = spent if spent.counted_for == self.recounted.counted_for else self.recounted
        after = replace(spent, steps=max(spent.steps + self.unseen + (not self.is_free), 1))
        spending = self.spending(after)
        if not spending.is_used_up:
            return replace(after, last_request=b"")
        if self.is_subagents or (spent.last_request and not (self.is_free and spent.last_request == self.position)):
            raise _exceeded(spending)
        return replace(after, last_request=self.position) if self.can_sum_up else after

    def spending(self, after: Spent) -> Spending:
        return Spending(self.budget, after.steps - 1, after.usd)


class Meter:
    """One request's dealings with its budgets."""

    def __init__(self, settings: TenantSettings, ledger: Ledger, report: Report, host: str, body_bytes: int) -> None:
        self._settings, self._ledger, self._report, self._host = settings, ledger, report, host
        self._prompt = Usage(input=min(estimated_tokens(body_bytes), _MAX_ESTIMATED_TOKENS))
        self._allowances: list[Allowance] = []
        self._payer = ""
        self._estimate = 0.0
        """What is charged if the reply never tells its usage: the thread's previous cost, or else this prompt's."""

    async def admit(self, request: ModelRequest, lineage: Lineage, view: View, now: float) -> Spending | None:
        """What the conversation has spent before this request, if it has a budget. Raises RefusalError past any."""
        settings, ledger, identity = self._settings, self._ledger, request.identity
        if request.purpose == "count":
            return None
        payer, facts = lineage.conversation, view.facts
        if identity.spawned_by or (not identity.id and budget_of(facts, settings)):
            payer = await ledger.falling_back(lambda: find_payer(request, lineage, ledger))
        if payer != lineage.conversation:
            facts = await ledger.falling_back(lambda: ledger.facts(payer))
        budget = budget_of(facts, settings) if settings.mode != "observe" else None
        if settings.budgets or (budget and budget.usd):
            by_size, before = self._cost_of_prompt(request.model, now), lineage.predecessor
            self._estimate = (before and before.outcome and before.outcome.stats.cost) or by_size
        if settings.budgets:
            await self._check_allowances(labels_of(request, settings.labels), now)
        if not budget:
            return None
        earlier = lineage.retry_of.outcome if lineage.retry_of else None
        has_failed = earlier is not None and not (earlier.answered and earlier.complete)
        step = _Step(
            budget=budget,
            position=request.history.position,
            is_free=has_failed or bool(earlier and request.resume_token),
            unseen=0 if identity.id or ledger.degraded else _unseen_steps(lineage, view),
            can_sum_up=request.purpose == "generate",
            is_subagents=payer != lineage.conversation if identity.spawned_by else bool(identity.subagent),
            recounted=await ledger.falling_back(lambda: spent_so_far(ledger, payer, facts, budget)),
        )
        spending = await self._take(step, payer, view, is_named=bool(identity.id))
        self._payer = payer
        return spending

    async def admit_relayed(self, model: str, now: float) -> None:
        """For embeddings and the like, which belong to no conversation. An upload's model is not known."""
        self._estimate = self._cost_of_prompt(model, now) if model else 0
        await self._check_allowances(self._report.labels, now)

    async def charge(self) -> None:
        """Adds the request's cost to each budget. A reply that began is paid for, though it was cut."""
        stats, ledger, name = self._report.stats, self._ledger, new_id(4)
        if not stats or not (cost := self._estimate if stats.cost is None and stats.usage else stats.cost):
            return
        writes = [partial(_charge_payer, self._payer, name, cost)] if self._payer else []
        places = {each.place: each for each in self._allowances}
        writes += (partial(self._charge_allowance, each, name, cost) for each in places.values())
        try:
            while writes and not ledger.degraded:
                await writes[0](ledger)
                del writes[0]
        except StoreError as error:
            ledger.degrade(error)
        finally:  # Also if the client hangs up now. The name is no conversation's, so no erasure drops the charge.
            for write in writes:
                ledger.do_later("", write)
        for write in writes:
            await write(ledger)

    def _cost_of_prompt(self, model: str, now: float) -> float:
        """Raises RefusalError without a price."""
        by_size = cost_of([self._prompt], [model], self._host, self._settings, now)
        if by_size is None and self._settings.mode != "observe":
            cure = "add it under `prices` in the config"
            raise RefusalError(400, "no_price", f"a budget in dollars needs a price for the model {model!r}; {cure}")
        return by_size or 0

    async def _check_allowances(self, labels: dict[str, str], now: float) -> None:
        self._allowances = list(Allowance.all_of(self._settings, labels, now))
        for allowance in self._allowances if self._settings.mode != "observe" else ():
            used = await self._ledger.falling_back(partial(_used, self._ledger, allowance))
            if allowance.is_used_up(used):
                raise _allowance_exceeded(allowance)

    async def _take(self, step: _Step, payer: str, view: View, *, is_named: bool) -> Spending:
        ledger = self._ledger
        if not ledger.degraded:
            try:
                return step.spending(await _change(ledger, Spent, payer, SPENT, step.taken_from))
            except StoreError as error:
                ledger.degrade(error)
        # The process's copy may lack the conversation, and the thread's own steps are then all that is known.
        if step.budget.steps and view.step - 1 > step.budget.steps:
            raise _exceeded(Spending(step.budget, view.step - 1, 0))
        after = await _change(ledger, Spent, payer, SPENT, step.taken_from)
        if is_named and not step.is_free:  # Without an id, the next request that is recorded counts it as unseen.
            edit = partial(_with_late_step, new_id(4), after.last_request)
            ledger.do_later(payer, lambda later: later.change(Spent, payer, SPENT, edit, Batch()))
        return step.spending(replace(after, steps=max(after.steps, view.step)))

    async def _charge_allowance(self, allowance: Allowance, name: str, cost: float, ledger: Ledger) -> None:
        before = 0.0

        def edit(used: Used) -> Used:
            nonlocal before
            before = used.usd
            return replace(_with_cost(name, cost, used), value=allowance.value)

        owner = ledger.beside(BUDGETS)
        after = await _change(owner, Used, *allowance.place, edit)
        # The record is swapped, so one writer alone takes it past each mark.
        for each in self._allowances if not ledger.degraded else ():
            passed = each.percents_reached(after.usd) - each.percents_reached(before)
            for percent in sorted(passed) if each.place == allowance.place else ():
                details = {"budget": each.budget.model_dump(), "value": each.value, "spent": {"usd": after.usd}}
                self._report.notify("budget", percent=percent, **details)


async def _change(
    ledger: Ledger, kind: type[Account], scope: str, key: str, edit: Callable[[Account], Account], only_if: str = ""
) -> Account:
    """Edits a record and the process's copy of it, or only the copy while the store is down. Raises StoreError."""
    if ledger.degraded:
        ledger.start_over()
        after = edit(await ledger.record(kind, scope, key) or kind())
    else:
        after = await ledger.change(kind, scope, key, edit, Batch(only_if=only_if))
    await _copy(ledger, scope, key, after)
    return after


async def _copy(ledger: Ledger, scope: str, key: str, account: Spent | Used) -> None:
    await ledger.cache.mirror.write(Scope(ledger.tenant, scope), Batch(put={key: pack(account)}))


async def _used(ledger: Ledger, allowance: Allowance) -> Used:
    """By the store or the process's copy, whichever has more: a store that is full can be read, and falls behind."""
    owner, (scope, key) = ledger.beside(BUDGETS), allowance.place
    stored = await owner.record(Used, scope, key) or Used()
    copy = (await ledger.cache.mirror.get(Scope(owner.tenant, scope), [key])).get(key)
    if copy and (own := unpack(Used, key, copy)).usd >= stored.usd:
        return own
    await _copy(owner, scope, key, stored)
    return stored


async def _charge_payer(payer: str, name: str, cost: float, ledger: Ledger) -> None:
    await _change(ledger, Spent, payer, SPENT, partial(_with_cost, name, cost), only_if="head")


def _with_cost(name: str, cost: float, account: Account) -> Account:
    if name in account.charges:
        return account
    return replace(account, usd=account.usd + cost, charges=[*account.charges, name][-_CHARGES_REMEMBERED:])


def _with_late_step(name: str, last_request: bytes, spent: Spent) -> Spent:
    if name in spent.charges:
        return spent
    return replace(_with_cost(name, 0, spent), steps=spent.steps + 1, last_request=last_request or spent.last_request)


def _unseen_steps(lineage: Lineage, view: View) -> int:
    before = lineage.parent.entry.outcome if lineage.parent and not lineage.retry_of else None
    return max(0, view.step - before.stats.step - 1) if before and not lineage.is_new_conversation else 0


def _exceeded(spending: Spending) -> RefusalError:
    cure = "start another, or raise `budget` in agentbar's config"
    message = f"the conversation's budget is used up ({spending.used(1)}); {cure}"
    return RefusalError(429, "budget_exceeded", message, is_final=True)


def _allowance_exceeded(allowance: Allowance) -> RefusalError:
    budget = allowance.budget
    whose = f" for {budget.per} {allowance.value}" if budget.per else ""
    cure = f"it starts again at {allowance.until.isoformat()}, or raise it under `budgets` in agentbar's config"
    message = f"the budget of ${budget.usd:g} a {budget.period}{whose} is used up; {cure}"
    return RefusalError(429, "budget_exceeded", message, is_final=True)
