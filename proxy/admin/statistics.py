"""The stats route."""

import asyncio
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from functools import partial
from typing import Any, TypeVar

from starlette.requests import Request
from starlette.responses import Response

from injectors.values import iso_time
from proxy.accounting import holdout
from proxy.accounting.counts import figures, outcome_counts, total
from proxy.accounting.stats import DAY, HOUR, MINUTE, Row
from proxy.admin.access import Access, AdminError
from proxy.admin.queries import MANY_RECORDS, OutcomeStats, choice, json_response, ledger_for, naming, outcomes
from proxy.config.values import seconds
from proxy.runtime import Runtime

T = TypeVar("T")

_PERIODS = {"minute": MINUTE, "hour": HOUR, "day": DAY}
GROUPINGS = ("model", "mode", "tenant", "conversation", *_PERIODS)
_MAX_CONVERSATIONS = 1000
_NOT_IN_OUTCOMES = ("block_tokens_estimate", "results", "reasons", "requests_only_relayed")
_EPOCH_SECONDS = 10**9  # A bare number from here on is a moment, not a length of time.


class Statistics:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime = runtime
        self._access = access

    async def stats(self, request: Request) -> Response:
        opened, by = self._access.tenants(request), choice(request, "by", GROUPINGS)
        # The operator who names no tenant, where none is called `default`, means all of them.
        every = "tenant" not in request.query_params and (by == "tenant" or "default" not in opened)
        tenants = list(opened.values()) if every else [self._access.tenant(request)]
        since = self._since(request.query_params.get("since", ""))
        compares = choice(request, "holdout", ("on", "off")) != "off"
        await self._runtime.stats.flush()
        rows = {each.name: await self._runtime.stats.rows(each.name, since, by == "minute") for each in tenants}
        answer: dict[str, Any] = {"tenant": tenants[0].name if len(tenants) == 1 else None, "since": iso_time(since)}
        work, is_long = self._runtime.long_work, sum(map(len, rows.values())) >= MANY_RECORDS
        answer |= await work.run(partial(_overall, rows), is_long=is_long)
        if by == "conversation":
            answer |= {"by": by, "groups": await self._by_conversation(list(rows), since)}
        elif by:
            answer |= {"by": by, "groups": await work.run(partial(_grouped, rows, by), is_long=is_long)}
        if compares and len(tenants) == 1 and tenants[0].settings.holdout:
            answer["holdout"] = await self._holdout(tenants[0].name, since)
        return json_response(answer)

    async def _holdout(self, tenant: str, since: float) -> dict[str, Any]:
        found = await self._conversations(tenant, since, lambda billed: holdout.measure([x.stats for x in billed]))
        job = partial(holdout.compare, filter(None, found.values()))
        return await self._runtime.long_work.run(job, is_long=len(found) >= MANY_RECORDS)

    async def _by_conversation(self, tenants: list[str], since: float) -> list[dict[str, Any]]:
        groups = []
        for tenant in tenants:
            for name, known in sorted((await self._conversations(tenant, since, _figures_of)).items()):
                known |= await naming(self._runtime, ledger_for(self._runtime, tenant), name)
                await asyncio.sleep(0)
                groups.append({"key": name, "tenant": tenant, **known, **dict.fromkeys(_NOT_IN_OUTCOMES)})
        return groups

    async def _conversations(
        self, tenant: str, since: float, summarise: Callable[[list[OutcomeStats]], T]
    ) -> dict[str, T]:
        """A summary of each whole conversation that was active in the period. Other requests run between two."""
        found, work = {}, self._runtime.long_work
        for name in await self._runtime.store.recent(tenant, _MAX_CONVERSATIONS):
            billed = list((await outcomes(self._runtime, tenant, name)).values())
            if billed and billed[-1].at >= since:
                found[name] = await work.run(partial(summarise, billed), is_long=len(billed) >= MANY_RECORDS)
        return found

    def _since(self, given: str) -> float:
        now = self._runtime.clock()
        try:
            length = seconds(given or self._runtime.settings.retention)
            is_a_moment = given.replace(".", "").isdecimal() and length >= _EPOCH_SECONDS
            return min(length, now + DAY) if is_a_moment else max(0, now - length)
        except ValueError:
            pass
        try:
            moment = datetime.fromisoformat(given.replace(" ", "+") if "T" in given else given)
            return min(max(0, moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()), now + DAY)
        except (ValueError, OverflowError):
            raise AdminError(422, "invalid", "since must be a duration such as 24h, or an ISO time", "since") from None


def _figures_of(billed: list[OutcomeStats]) -> dict[str, Any]:
    return figures(total(outcome_counts(each.stats, each.status) for each in billed))


def _overall(rows: dict[str, list[Row]]) -> dict[str, Any]:
    return figures(total(row.counts for tenants_rows in rows.values() for row in tenants_rows))


def _grouped(rows: dict[str, list[Row]], by: str) -> list[dict[str, Any]]:
    groups: dict[str, list[Mapping[str, int]]] = {name: [] for name in rows} if by == "tenant" else {}
    for tenant, tenants_rows in rows.items():
        for row in tenants_rows:
            groups.setdefault(_key(row, tenant, by), []).append(row.counts)
    return [{"key": key, **figures(total(groups[key]))} for key in sorted(groups)]


def _key(row: Row, tenant: str, by: str) -> str:
    if by in _PERIODS:
        return iso_time(row.start // _PERIODS[by] * _PERIODS[by]) or ""
    return {"model": row.model, "mode": row.mode, "tenant": tenant}[by]
