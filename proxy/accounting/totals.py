"""How totals lie in the store, and how they are read.

A series has a scope for each day. Each process overwrites records of its own there, one for every minute and every
hour, so writers never meet, and a write that is repeated counts nothing twice. A reader sums them. Minutes last as
long as conversations do, or a week if that is longer, and hours for `stats_retention`.
"""

import asyncio
import math
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from injectors.text import iso_time
from proxy.accounting.counts import Counts, named
from proxy.conversations.labels import NO_VALUE
from proxy.ledger.compression import unpack
from state_store import Batch, Scope, Store

MINUTE, HOUR, DAY = 60, 3600, 86400
PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
_KINDS = {MINUTE: "stats", HOUR: "totals"}
_LEAST_FOR_MINUTES = 7 * DAY
_MAX_DAYS = 100_000
_RECORDS_AT_ONCE = 100

StoredRows = list[tuple[str, str, dict[str, int]]]
BY_LABEL = "label:"
_GROUPS_AT_ONCE = 200
_time = lru_cache(maxsize=4)(iso_time)


class Series(NamedTuple):
    """A tenant's totals, or those of one of its labels."""

    tenant: str
    label: str = ""

    def owner(self, length: int) -> str:
        """The name that the store has its minutes or its hours under."""
        name = f"{self.tenant}/label/{self.label}" if self.label else self.tenant
        return f"{name}/{_KINDS[length]}"


class Bucket(NamedTuple):
    """What one record holds the totals of."""

    series: Series
    value: str
    """The label's."""
    length: int
    start: int

    @property
    def scope(self) -> Scope:
        return Scope(self.series.owner(self.length), str(self.start // DAY))

    def key(self, process: str) -> str:
        key = f"{self.length}/{self.start // HOUR}/{self.start}/{process}"
        return f"{self.value}\t{key}" if self.series.label else key


class Period(NamedTuple):
    since: float
    until: float = math.inf

    def holds(self, start: int) -> bool:
        """A minute counts if any of it lies in the period."""
        return self.since // MINUTE * MINUTE <= start < self.until

    def meets(self, start: int, length: int) -> bool:
        return start + length > self.since and start < self.until


class TotalsRow(NamedTuple):
    start: int
    value: str
    model: str
    mode: str
    counts: dict[str, int]


def retentions(of_conversations: float, of_totals: float) -> dict[str, float]:
    """For the store, by kind."""
    return {_KINDS[MINUTE]: min(max(of_conversations, _LEAST_FOR_MINUTES), of_totals), _KINDS[HOUR]: of_totals}


async def _read_rows(
    store: Store, series: Series, period: Period, *, by_minute: bool = False
) -> AsyncIterator[TotalsRow]:
    """Exact to the minute. Where the minutes have expired, an hour counts in the period that it begins in."""
    for day in await days_of(store, series):
        if not period.meets(day * DAY, DAY):
            continue
        is_cut = not (period.holds(day * DAY) and period.holds((day + 1) * DAY - MINUTE))
        hours = await store.scan(Scope(series.owner(HOUR), str(day)), "")
        minutes = await _minutes(store, series, day, period, every=by_minute) if by_minute or is_cut else {}
        replaced: set[int] = set()
        for records in (minutes, hours):
            for number, (key, stored) in enumerate(records.items()):
                value, start = _value_and_start(key)
                if records is minutes:
                    replaced.add(start // HOUR)
                if period.holds(start) and (records is minutes or start // HOUR not in replaced):
                    for row in unpack(StoredRows, "stats", stored):
                        yield TotalsRow(start, value, *row)
                if number % _RECORDS_AT_ONCE == 0:
                    await asyncio.sleep(0)


async def days_of(store: Store, series: Series) -> list[int]:
    return sorted({int(day) for each in (MINUTE, HOUR) for day in await store.recent(series.owner(each), _MAX_DAYS)})


async def remove_value(store: Store, series: Series, value: str) -> None:
    for owner in map(series.owner, (MINUTE, HOUR)):
        for day in await store.recent(owner, _MAX_DAYS):
            if records := await store.scan(Scope(owner, day), f"{value}\t"):
                await store.write(Scope(owner, day), Batch(remove=list(records), keeps_age=True))
            await asyncio.sleep(0)


async def _minutes(store: Store, series: Series, day: int, period: Period, *, every: bool) -> Mapping[str, bytes]:
    """Every minute of a day, or those of the hours that the period cuts."""
    scope = Scope(series.owner(MINUTE), str(day))
    if every:
        return await store.scan(scope, "" if series.label else f"{MINUTE}/")
    starts = range(day * DAY, (day + 1) * DAY, HOUR)
    whole = {start for start in starts if period.holds(start) and period.holds(start + HOUR - MINUTE)}
    cut = [f"{MINUTE}/{start // HOUR}/" for start in starts if period.meets(start, HOUR) and start not in whole]
    if series.label and cut:
        records = await store.scan(scope, "")
        return {key: stored for key, stored in records.items() if key.rpartition("\t")[2].startswith(tuple(cut))}
    return {key: stored for prefix in cut for key, stored in (await store.scan(scope, prefix)).items()}


def _value_and_start(key: str) -> tuple[str, int]:
    value, _, rest = key.rpartition("\t")
    return value, int(rest.split("/")[2])


async def sums(store: Store, tenants: Sequence[str], period: Period, by: str) -> tuple[Counts, dict[str, Counts]]:
    """The totals over a period, in all and by group. There are no groups where `by` is empty."""
    overall: Counts = Counter()
    groups: dict[str, Counts] = defaultdict(Counter, {name: Counter() for name in tenants if by == "tenant"})
    label = by.removeprefix(BY_LABEL) if by.startswith(BY_LABEL) else ""
    # Labels are written last and read first, so that the totals hold all that they do.
    for tenant in tenants if label else ():
        async for row in _read_rows(store, Series(tenant, label), period):
            groups[row.value].update(row.counts)
    for tenant in tenants:
        async for row in _read_rows(store, Series(tenant), period, by_minute=by == "minute"):
            overall.update(row.counts)
            if by and not label:
                groups[_key(row, tenant, by)].update(row.counts)
    if label and (rest := await _rest(overall, list(groups.values())))["requests"]:
        groups[NO_VALUE].update(rest)
    return overall, groups


async def _rest(overall: Counts, parts: list[Counts]) -> Counts:
    """What had no label, had one before it was kept, or had one that has been erased."""
    rest = overall.copy()
    for number, part in enumerate(parts):
        rest.subtract(part)
        if number % _GROUPS_AT_ONCE == 0:
            await asyncio.sleep(0)
    rest = +rest
    # A zero that was reported is not the same as unknown.
    if rest["input_with_reads"]:
        rest.update(read=0)
    if rest["requests"] > rest["without_usage"] + rest["without_price"] + sum(named(rest, "rejected").values()):
        rest.update(nanodollars=0)
    return rest


def _key(row: TotalsRow, tenant: str, by: str) -> str:
    if by in PERIODS:
        return _time(row.start // PERIODS[by] * PERIODS[by]) or ""
    return {"model": row.model, "mode": row.mode, "tenant": tenant}[by]
