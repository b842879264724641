"""The routes that take many conversations at once: the list, its labels, and erasure by label."""

import asyncio
import re
from collections.abc import Sequence

from starlette.requests import Request
from starlette.responses import Response

from proxy.accounting.budgets import BUDGETS, forget_value
from proxy.accounting.counts import request_counts, spending, total
from proxy.accounting.totals import Series
from proxy.admin.access import Access
from proxy.admin.answers import Erased, Labels, Page, Row
from proxy.admin.parameters import bounds, choice, invalid, labels, number
from proxy.admin.queries import calls_by_rule, json_response, labelled, ledger_for, naming, outcomes
from proxy.admission.tenants import Tenant
from proxy.config.settings import Settings
from proxy.conversations.erasure import erase
from proxy.conversations.identity import MAX_ID_CHARS
from proxy.ledger import tags
from proxy.runtime import Runtime
from state_store import Filter, matching, select

CAUSES = (
    "first_request",
    "expired",
    "model_changed",
    "tools_changed",
    "system_changed",
    "history_changed",
    "pruned",
    "status_block",
    "too_short",
    "no_marker",
    "unknown",
)
"""A mistyped one would otherwise look like a cause that no conversation has."""


class Lists:
    def __init__(self, runtime: Runtime, access: Access) -> None:
        self._runtime = runtime
        self._access = access
        self._series: tuple[Settings | None, Sequence[str]] = None, ()

    async def labels(self, request: Request) -> Response:
        """Also those that are no longer kept, while they have totals. Only a new config drops one."""
        tenant, runtime = self._access.tenant(request), self._runtime
        if self._series[0] is not runtime.settings:
            await runtime.stats.flush()
            self._series = runtime.settings, await runtime.store.tenants()
        earlier = (each.split("/")[2] for each in self._series[1] if each.startswith(f"{tenant.name}/label/"))
        return json_response(Labels(tenant=tenant.name, labels=[*dict.fromkeys([*tenant.settings.labels, *earlier])]))

    async def page(self, request: Request) -> Response:
        tenant = self._access.tenant(request)
        limit, offset = number(request, "limit", 50, 1, 500), number(request, "offset", 0, 0, 10**9)
        store, (since, until) = self._runtime.store, bounds(request, self._runtime.clock())
        wanted = await self._filter(request, tenant, since or 0)
        # The newest come first, so those from `until` on are passed over as an offset is.
        later = 0 if until is None else (await select(store, tenant.name, wanted._replace(since=until), 0)).total
        found = await select(store, tenant.name, wanted, limit, later + offset)
        rows = [row for name in found.names if (row := await self._summary(tenant, name))]
        matches = max(0, found.total - later)
        following = offset + limit if matches > offset + limit else None
        return json_response(Page(conversations=rows, total=matches, next_offset=following))

    async def erase(self, request: Request) -> Response:
        tenant, runtime = self._access.tenant(request), self._runtime
        # To pass over a filter would erase more than was meant.
        if other := next((name for name in request.query_params if name not in ("label", "tenant")), None):
            raise invalid(other, f"an erasure takes one label and no other filter; remove {other}")
        if len(given := await labels(request, runtime.store, tenant)) != 1:
            raise invalid("label", "name the conversations to erase with one label=NAME:VALUE")
        label, value = given[0]
        names = await matching(runtime.store, tenant.name, Filter([tags.label(label, value)]))
        for name in names:
            await erase(ledger_for(runtime, tenant.name), tenant.tracker, name, runtime.clock())
            await asyncio.sleep(0)
        await forget_value(ledger_for(runtime, tenant.name).beside(BUDGETS), label, value)
        await runtime.stats.forget(Series(tenant.name, label), value)
        return json_response(Erased(tenant=tenant.name, erased=len(names)))

    async def _filter(self, request: Request, tenant: Tenant, since: float) -> Filter:
        wanted = [tags.label(*each) for each in await labels(request, self._runtime.store, tenant)]
        cause, alert = choice(request, "cause", CAUSES), choice(request, "alert", ("open",))
        rule, month = (request.query_params.get(name, "") for name in ("rule", "month"))
        if month and not re.fullmatch("[0-9]{4}-(0[1-9]|1[0-2])", month):
            raise invalid("month", "month must be a year and a month, such as 2027-01")
        if cause or alert or rule or month:
            await self._runtime.migrations.complete(tenant.name)
            wanted += filter(None, [cause and tags.cause(cause), alert and tags.OPEN_ALERT])
            wanted += filter(None, [rule and tags.rule(rule), month and tags.month(month)])
        part, prefix = (request.query_params.get(name, "")[: MAX_ID_CHARS + 1] for name in ("q", "prefix"))
        return Filter(wanted, part, prefix, since)

    async def _summary(self, tenant: Tenant, name: str) -> Row | None:
        ledger = ledger_for(self._runtime, tenant.name)
        head = await ledger.head(name)
        if not (main := head.main()) and await ledger.stored(name, "facts") is None:
            return None
        billed = [each.stats for each in (await outcomes(self._runtime, tenant.name, name)).values()]
        return {
            "id": name,
            "tenant": tenant.name,
            **await naming(self._runtime, ledger, name),
            "model": main.model if main else None,
            **labelled(billed),
            **calls_by_rule(billed),
            "threads": [thread.id for thread in head.threads],
            "alerts": [alert for thread in head.threads for alert in thread.alerts],
            "alerted_threads": [thread.id for thread in head.threads if thread.alerts],
            **spending(total(map(request_counts, billed))),
        }
