"""The stats route."""

import asyncio
import math
from collections.abc import Callable, Iterable
from typing import TypeVar
from urllib.parse import urlencode

from starlette.responses import Response

from injectors.text import iso_time
from proxy.accounting import holdout
from proxy.accounting.counts import Counts, Figures, figures, outcome_counts, total
from proxy.accounting.misses import advise
from proxy.accounting.totals import BY_LABEL, Period, sums
from proxy.admin.access import AdminRequest
from proxy.admin.answers import Group, Stats
from proxy.admin.parameters import StatsQuery, check_label
from proxy.admin.spreadsheet import as_csv
from proxy.admin.stored import OutcomeStats, StoredConversation, work_through
from proxy.admission.tenants import Tenant
from proxy.ledger import tags
from proxy.runtime import Runtime
from state_store import Filter, matching, select

T = TypeVar("T")

_MAX_CONVERSATIONS = 1000
_MAX_COMPARED = 3000  # In each group.
_CSV_HEADERS = {"cache-control": "no-store", "content-disposition": 'attachment; filename="agentbar-stats.csv"'}
_NO_BLOCKS = 'too little data: with mode = "observe" no conversation gets a block, so none is drawn'


async def stats(request: AdminRequest) -> Stats | Response:
    """Totals."""
    runtime, query = request.runtime, request.query(StatsQuery)
    # The operator who names no tenant, where none is called `default`, means all of them.
    every = not query.tenant and (query.by == "tenant" or "default" not in request.tenants)
    tenants = list(request.tenants.values()) if every else [request.tenant]
    if query.by.startswith(BY_LABEL):
        await check_label(query.by.removeprefix(BY_LABEL), "by", runtime.store, tenants)
    for tenant in tenants:
        await runtime.migrations.complete(tenant.name)
    answer = await _answer(runtime, tenants, period := _period(runtime, query), query.by)
    if query.format == "csv":
        text = await work_through(runtime, lambda _: as_csv(dict(answer)), answer.get("groups", []))
        return Response(text, headers=_CSV_HEADERS, media_type="text/csv")
    if query.holdout == "on" and len(tenants) == 1:
        comparison = await _holdout(runtime, tenants[0], period)
        if tenants[0].settings.holdout or any(comparison["conversations"].values()):
            answer["holdout"] = comparison
    return answer


def _period(runtime: Runtime, query: StatsQuery) -> Period:
    if query.until is not None:
        return Period(query.since or 0, query.until)
    kept = runtime.settings.stats_retention or runtime.settings.retention
    return Period(max(0, runtime.clock() - kept) if query.since is None else query.since)


async def _answer(runtime: Runtime, tenants: list[Tenant], period: Period, by: str) -> Stats:
    await runtime.stats.flush()
    names = [each.name for each in tenants]
    overall, groups = await sums(runtime.store, names, period, "" if by == "conversation" else by)
    answer = Stats(
        tenant=names[0] if len(names) == 1 else None,
        since=iso_time(period.since),
        until=iso_time(period.until) if math.isfinite(period.until) else None,
        **figures(overall),
    )
    tables = {f"[tenants.{each.name}]" if runtime.settings.tenants else "[defaults]": each.settings for each in tenants}
    for cause, loss in answer["losses"].items():
        # Without `until`, which would leave out a conversation that lost in the period and went on.
        query = urlencode({"tenant": answer["tenant"], "cause": cause, "since": answer["since"] or ""})
        loss["conversations"] = answer["tenant"] and f"/admin/conversations?{query}"
        advise(cause, loss, tables)
    if by == "conversation":
        listed, unread = await _by_conversation(runtime, tenants, period)
        answer |= {"by": by, "groups": listed, "conversations_not_read": unread}
    elif by:
        answer |= {"by": by, "groups": await work_through(runtime, _with_figures, groups)}
    return answer


async def _holdout(runtime: Runtime, tenant: Tenant, period: Period) -> holdout.HoldoutResult:
    """Each group is sampled by itself, so that a small one is not lost among the newest of the other."""
    names: list[str] = []
    for group in ("treated", "held_out"):
        members = await matching(runtime.store, tenant.name, Filter([tags.group(group)], since=period.since))
        names += sorted(members, key=members.__getitem__)[:: math.ceil(len(members) / _MAX_COMPARED) or 1]
    found = await _summaries(runtime, tenant, names, period, lambda ran: holdout.measure([x.stats for x in ran]))
    comparison = await work_through(runtime, holdout.compare, list(filter(None, found.values())))
    is_idle = tenant.settings.mode == "observe" and not comparison["enough_data"]
    return comparison | {"note": _NO_BLOCKS} if is_idle else comparison


async def _by_conversation(runtime: Runtime, tenants: list[Tenant], period: Period) -> tuple[list[Group], int]:
    """The newest conversations of each tenant, and how many more there are."""
    groups, unread = list[Group](), 0
    for tenant in tenants:
        names, active = await select(runtime.store, tenant.name, Filter(since=period.since), _MAX_CONVERSATIONS)
        unread += max(0, active - _MAX_CONVERSATIONS)
        for name, known in sorted((await _summaries(runtime, tenant, names, period, _figures_of)).items()):
            named = await StoredConversation(runtime, tenant, name).naming()
            await asyncio.sleep(0)
            groups.append({"key": name, "tenant": tenant.name, **known, **named})
    return groups, unread


async def _summaries(
    runtime: Runtime, tenant: Tenant, names: Iterable[str], period: Period, summarise: Callable[[list[OutcomeStats]], T]
) -> dict[str, T]:
    """Of each whole conversation that was active in the period. Other requests run between two."""
    found = {}
    for name in names:
        billed = list((await StoredConversation(runtime, tenant, name).outcomes()).values())
        if any(period.since <= each.at < period.until for each in billed):
            found[name] = await work_through(runtime, summarise, billed)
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
