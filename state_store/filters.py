"""Filters a tenant's scopes, and counts the matches."""

import asyncio
import heapq
from collections.abc import Sequence
from typing import NamedTuple

from state_store.protocol import Store

_SORTED_AT_ONCE = 3000


class Filter(NamedTuple):
    """What a scope must meet, all of it."""

    tags: Sequence[str] = ()
    part: str = ""
    prefix: str = ""
    since: float = 0


class Selection(NamedTuple):
    names: list[str]
    """One page, the most recently written first."""
    total: int


async def select(store: Store, tenant: str, wanted: Filter, limit: int, offset: int = 0) -> Selection:
    if not (wanted.tags or wanted.part or wanted.prefix):
        total = await store.count(tenant, wanted.since)
        size = min(limit, total - offset)
        return Selection(list(await store.recent(tenant, size, offset)) if size > 0 else [], total)
    found = await matching(store, tenant, wanted)

    def newest() -> list[str]:
        return heapq.nlargest(offset + limit, found, key=lambda name: (found[name], name))[offset:]

    return Selection(await asyncio.to_thread(newest) if len(found) > _SORTED_AT_ONCE else newest(), len(found))


async def matching(store: Store, tenant: str, wanted: Filter) -> dict[str, float]:
    """Every match, with the time of its last write. Other work runs between two pages."""
    found: dict[str, float] | None = None
    for tag in wanted.tags or [""]:
        earlier, found = found, {}
        async for page in store.listing(tenant, tag, wanted.part or wanted.prefix):
            for name, at in page.items():
                if at >= wanted.since and name.startswith(wanted.prefix) and (earlier is None or name in earlier):
                    found[name] = at
            await asyncio.sleep(0)
    return found or {}
