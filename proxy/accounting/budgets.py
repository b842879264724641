"""What a tenant has used of its `budgets`.

It is kept apart from conversations and totals, under a retention of its own, so that neither an erasure nor a short
`retention` refills a budget. Each period has a scope for each budget, with a record for each value of its label.
"""

from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

from msgspec import Struct
from msgspec.structs import replace

from proxy.config.tenant import PeriodBudget, TenantSettings
from proxy.conversations.labels import NO_VALUE
from proxy.history import canonical
from proxy.ledger.ledger import Ledger
from state_store import Batch

BUDGETS = "budgets"
"""Their kind of scope."""
BUDGETS_RETENTION = 35 * 86400  # Longer than any period.
_WARNED_PERCENTS = (80, 100)
_PLACES = 9  # Of a dollar. Sums of floats are a little off, and ten times 0.1 must reach 1.
_MAX_PERIODS = 10_000


class Used(Struct, omit_defaults=True, frozen=True, kw_only=True):
    usd: float = 0
    value: str | None = None
    """The label's, to be shown. An erasure takes it away and leaves the amount."""
    charges: list[str] = []
    """The ids of the latest, so that a write which is repeated counts once."""


class Allowance(NamedTuple):
    """One budget in one period, for one value of its label. Requests without that label share one."""

    budget: PeriodBudget
    since: datetime
    until: datetime
    value: str | None

    @classmethod
    def all_of(cls, settings: TenantSettings, labels: Mapping[str, str], now: float) -> Iterator[Self]:
        zone = ZoneInfo(settings.timezone)
        for budget in settings.budgets:
            days = _period_around(datetime.fromtimestamp(now, zone).date(), budget.period)
            since, until = (datetime.combine(day, time(), zone) for day in days)
            yield cls(budget, since, until, labels.get(budget.per, NO_VALUE) if budget.per else None)

    @property
    def place(self) -> tuple[str, str]:
        """Its scope and key. They leave the amount out, so that a budget which is changed keeps what was used."""
        return f"{self.since.date()}/{self.budget.period}/{self.budget.per or ''}", _key(self.value or "")

    def percents_reached(self, usd: float) -> set[int]:
        return {percent for percent in _WARNED_PERCENTS if round(usd - self.budget.usd * percent / 100, _PLACES) >= 0}

    def is_used_up(self, used: Used) -> bool:
        return 100 in self.percents_reached(used.usd)


async def forget_value(ledger: Ledger, label: str, value: str) -> None:
    """Erases a label's value from the budgets that `ledger` holds. Raises StoreError."""
    for scope in await ledger.cache.store.recent(ledger.tenant, _MAX_PERIODS):
        if scope.endswith(f"/{label}") and await ledger.stored(scope, _key(value)):
            await ledger.change(Used, scope, _key(value), lambda used: replace(used, value=None), Batch())


def _key(value: str) -> str:
    return canonical.digest(value).hex()


def _period_around(today: date, period: str) -> tuple[date, date]:
    """Its first day, and the next period's."""
    if period == "month":
        return (first := today.replace(day=1)), (first + timedelta(31)).replace(day=1)
    if period == "week":
        return (monday := today - timedelta(today.weekday())), monday + timedelta(7)
    return today, today + timedelta(1)
