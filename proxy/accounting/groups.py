"""Sums of the stored totals over a period, in all and by group."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from injectors.text import iso_time
from proxy.accounting.counts import Counts
from proxy.accounting.totals import DAY, HOUR, MINUTE, Period, Row, Series, read_rows
from proxy.conversations.labels import NO_VALUE
from state_store import Store

PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
BY_LABEL = "label:"
_GROUPS_AT_ONCE = 200
_time = lru_cache(maxsize=4)(iso_time)


class Sums(NamedTuple):
    overall: Counts
    groups: dict[str, Counts]


async def sums(store: Store, tenants: Sequence[str], period: Period, by: str) -> Sums:
    """Without groups where `by` is empty."""
    overall: Counts = Counter()
    groups: dict[str, Counts] = defaultdict(Counter, {name: Counter() for name in tenants if by == "tenant"})
    label = by.removeprefix(BY_LABEL) if by.startswith(BY_LABEL) else ""
    # Labels are written last and read first, so that the totals hold all that they do.
    for tenant in tenants if label else ():
        async for row in read_rows(store, Series(tenant, label), period):
            groups[row.value].update(row.counts)
    for tenant in tenants:
        async for row in read_rows(store, Series(tenant), period, by_minute=by == "minute"):
            overall.update(row.counts)
            if by and not label:
                groups[_key(row, tenant, by)].update(row.counts)
    if label and (rest := await _rest(overall, list(groups.values())))["requests"]:
        groups[NO_VALUE].update(rest)
    return Sums(overall, groups)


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
    if rest["requests"] > rest["without_usage"] + rest["without_price"]:
        rest.update(nanodollars=0)
    return rest


def _key(row: Row, tenant: str, by: str) -> str:
    if by in PERIODS:
        return _time(row.start // PERIODS[by] * PERIODS[by]) or ""
    return {"model": row.model, "mode": row.mode, "tenant": tenant}[by]
