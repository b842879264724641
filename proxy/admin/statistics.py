"""The stats route."""

import asyncio
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeVar
from urllib.parse import urlencode

from starlette.requests import Request
from starlette.responses import Response

from injectors.text import iso_time
from proxy.accounting import holdout
from proxy.accounting.counts import Counts, Figures, figures, outcome_counts, total
from proxy.accounting.cures import advise
from proxy.accounting.totals import BY_LABEL, PERIODS, Period, sums
from proxy.admin.access import Access
from proxy.admin.answers import Group, Stats
from proxy.admin.parameters import bounds, check_label, choice
from proxy.admin.queries import MANY_RECORDS, OutcomeStats, json_response, ledger_for, naming, outcomes
from proxy.admin.spreadsheet import as_csv
from proxy.admission.tenants import Tenant
from proxy.ledger import tags
from proxy.runtime import Runtime
from state_store import Filter, matching, select

T = TypeVar("T")

GROUPINGS = ("model", "mode", "tenant", "conversation", *PERIODS)
_MAX_CONVERSATIONS = 1000
_MAX_COMPARED = 3000  # In each group.
_CSV_HEADERS = {"cache-control": "no-store", "content-disposition": 'attachment; filename="agentbar-stats.csv"'}
_NO_BLOCKS = 'too little data: with mode = "observe" no conversation gets a block, so none is drawn'


class Statistics:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime = runtime
        self._access = access

    async def stats(self, request: Request) -> Response:
        opened, by = self._access.tenants(request), request.query_params.get("by", "")
        # The operator who names no tenant, where none is called `default`, means all of them.
        every = "tenant" not in request.query_params and (by == "tenant" or "default" not in opened)
        tenants = list(opened.values()) if every else [self._access.tenant(request)]
        if by.startswith(BY_LABEL):
            await check_label(by.removeprefix(BY_LABEL), "by", self._runtime.store, tenants)
        else:
            choice(request, "by", (*GROUPINGS, f"{BY_LABEL}NAME"))
        period, is_csv = self._period(request), choice(request, "format", ("json", "csv")) == "csv"
        compares = choice(request, "holdout", ("on", "off")) != "off"
        for tenant in tenants:
            await self._runtime.migrations.complete(tenant.name)
        answer = await self._answer([tenant.name for tenant in tenants], period, by)
        has_tables = bool(self._runtime.settings.tenants)
        tables = {f"[tenants.{each.name}]" if has_tables else "[defaults]": each.settings for each in tenants}
        for cause, loss in answer["losses"].items():
            advise(cause, loss, tables)
        if is_csv:
            is_long = len(answer.get("groups", ())) >= MANY_RECORDS
            text = await self._runtime.long_work.run(partial(as_csv, dict(answer)), is_long=is_long)
            return Response(text, headers=_CSV_HEADERS, media_type="text/csv")
        if compares and len(tenants) == 1:
            comparison = await self._holdout(tenants[0], period)
            if tenants[0].settings.holdout or any(comparison["conversations"].values()):
                answer["holdout"] = comparison
        return json_response(answer)

    def _period(self, request: Request) -> Period:
        now, settings = self._runtime.clock(), self._runtime.settings
        since, until = bounds(request, now)
        if until is None:
            return Period(max(0, now - (settings.stats_retention or settings.retention)) if since is None else since)
        return Period(since or 0, until)

    async def _answer(self, tenants: list[str], period: Period, by: str) -> Stats:
        await self._runtime.stats.flush()
        overall, groups = await sums(self._runtime.store, tenants, period, "" if by == "conversation" else by)
        answer = Stats(
            tenant=tenants[0] if len(tenants) == 1 else None,
            since=iso_time(period.since),
            until=iso_time(period.until) if math.isfinite(period.until) else None,
            **figures(overall),
        )
        for cause, loss in answer["losses"].items():
            # Without `until`, which would leave out a conversation that lost in the period and went on.
            query = urlencode({"tenant": answer["tenant"], "cause": cause, "since": answer["since"] or ""})
            loss["conversations"] = answer["tenant"] and f"/admin/conversations?{query}"
        if by == "conversation":
            listed, unread = await self._by_conversation(tenants, period)
            answer |= {"by": by, "groups": listed, "conversations_not_read": unread}
        elif by:
            job, is_long = partial(_with_figures, groups), len(groups) >= MANY_RECORDS
            answer |= {"by": by, "groups": await self._runtime.long_work.run(job, is_long=is_long)}
        return answer

    async def _holdout(self, tenant: Tenant, period: Period) -> holdout.HoldoutResult:
        """Each group is sampled by itself, so that a small one is not lost among the newest of the other."""
        names: list[str] = []
        for group in ("treated", "held_out"):
            members = await matching(self._runtime.store, tenant.name, Filter([tags.group(group)], since=period.since))
            names += sorted(members, key=members.__getitem__)[:: math.ceil(len(members) / _MAX_COMPARED) or 1]
        found = await self._summaries(tenant.name, names, period, lambda ran: holdout.measure([x.stats for x in ran]))
        job = partial(holdout.compare, filter(None, found.values()))
        comparison = await self._runtime.long_work.run(job, is_long=len(found) >= MANY_RECORDS)
        is_idle = tenant.settings.mode == "observe" and not comparison["enough_data"]
        return comparison | {"note": _NO_BLOCKS} if is_idle else comparison

    async def _by_conversation(self, tenants: list[str], period: Period) -> tuple[list[Group], int]:
        """The newest conversations of each tenant, and how many more there are."""
        groups, unread = list[Group](), 0
        for tenant in tenants:
            names, active = await select(self._runtime.store, tenant, Filter(since=period.since), _MAX_CONVERSATIONS)
            unread += max(0, active - _MAX_CONVERSATIONS)
            for name, known in sorted((await self._summaries(tenant, names, period, _figures_of)).items()):
                named = await naming(self._runtime, ledger_for(self._runtime, tenant), name)
                await asyncio.sleep(0)
                groups.append({"key": name, "tenant": tenant, **known, **named})
        return groups, unread

    async def _summaries(
        self, tenant: str, names: Iterable[str], period: Period, summarise: Callable[[list[OutcomeStats]], T]
    ) -> dict[str, T]:
        """Of each whole conversation that was active in the period. Other requests run between two."""
        found, work = {}, self._runtime.long_work
        for name in names:
            billed = list((await outcomes(self._runtime, tenant, name)).values())
            if any(period.since <= each.at < period.until for each in billed):
                found[name] = await work.run(partial(summarise, billed), is_long=len(billed) >= MANY_RECORDS)
        return found


def _figures_of(billed: list[OutcomeStats]) -> Figures:
    """With None for what only the totals know."""
    return figures(total(outcome_counts(each.stats, each.status) for each in billed)) | {
        "rejected": None,
        "requests_only_relayed": None,
        "block_tokens_estimate": None,
        "results": None,
        "reasons": None,
        "webhook_failures": None,
    }


def _with_figures(groups: dict[str, Counts]) -> list[Group]:
    return [{"key": key, **figures(groups[key])} for key in sorted(groups)]
