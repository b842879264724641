"""The routes that take many conversations at once: the list, its tenants and labels, and erasure by label."""

import asyncio

from proxy.accounting.budgets import BUDGETS, forget_value
from proxy.accounting.counts import request_counts, spending, total
from proxy.accounting.totals import Series
from proxy.admin.access import AdminRequest, invalid
from proxy.admin.answers import Erased, Labels, Page, Row, Tenants
from proxy.admin.parameters import LabelQuery, PageQuery, check_label
from proxy.admin.stored import StoredConversation, calls_by_rule, labelled, ledger_for
from proxy.conversations.erasure import erase
from proxy.conversations.identity import MAX_ID_CHARS
from proxy.ledger import tags
from state_store import Filter, matching, select


async def tenants(request: AdminRequest) -> Tenants:
    """The tenants that this key opens."""
    return Tenants(tenants=list(request.tenants))


async def labels(request: AdminRequest) -> Labels:
    """The names of the labels that the tenant keeps, or has totals of."""
    tenant, runtime, known = request.tenant, request.runtime, request.app.state
    if getattr(known, "settings", None) is not runtime.settings:  # Only a new config drops a label.
        await runtime.stats.flush()
        known.settings, known.series = runtime.settings, await runtime.store.tenants()
    earlier = (each.split("/")[2] for each in known.series if each.startswith(f"{tenant.name}/label/"))
    return Labels(tenant=tenant.name, labels=[*dict.fromkeys([*tenant.settings.labels, *earlier])])


async def page(request: AdminRequest) -> Page:
    """The conversations that meet every filter, newest first."""
    tenant, store, query = request.tenant.name, request.runtime.store, request.query(PageQuery)
    wanted = await _filter(request, query)
    # The newest come first, so those from `until` on are passed over as an offset is.
    later = 0 if query.until is None else (await select(store, tenant, wanted._replace(since=query.until), 0)).total
    found = await select(store, tenant, wanted, query.limit, later + query.offset)
    rows = [row for name in found.names if (row := await _row(request.conversation(name)))]
    matches, following = max(0, found.total - later), query.offset + query.limit
    return Page(conversations=rows, total=matches, next_offset=following if matches > following else None)


async def erase_label(request: AdminRequest) -> Erased:
    """Erase every conversation of one label, and its own totals."""
    tenant, runtime = request.tenant, request.runtime
    # To pass over a filter would erase more than was meant.
    if other := next((name for name in request.query_params if name not in LabelQuery.model_fields), None):
        raise invalid(other, f"an erasure takes one label and no other filter; remove {other}")
    if len(given := request.query(LabelQuery).label) != 1:
        raise invalid("label", "name the conversations to erase with one label=NAME:VALUE")
    label, value = given[0]
    await check_label(label, "label", runtime.store, [tenant])
    names = await matching(runtime.store, tenant.name, Filter([tags.label(label, value)]))
    for name in names:
        await erase(ledger_for(runtime, tenant), tenant.tracker, name, runtime.clock())
        await asyncio.sleep(0)
    await forget_value(ledger_for(runtime, tenant).beside(BUDGETS), label, value)
    await runtime.stats.forget(Series(tenant.name, label), value)
    return Erased(tenant=tenant.name, erased=len(names))


async def _filter(request: AdminRequest, query: PageQuery) -> Filter:
    for name, _ in query.label:
        await check_label(name, "label", request.runtime.store, [request.tenant])
    wanted = [tags.label(*each) for each in query.label]
    if query.cause or query.alert or query.rule or query.month:
        await request.runtime.migrations.complete(request.tenant.name)
        wanted += filter(None, [query.cause and tags.cause(query.cause), query.alert and tags.OPEN_ALERT])
        wanted += filter(None, [query.rule and tags.rule(query.rule), query.month and tags.month(query.month)])
    return Filter(wanted, query.q[: MAX_ID_CHARS + 1], query.prefix[: MAX_ID_CHARS + 1], query.since or 0)


async def _row(stored: StoredConversation) -> Row | None:
    head = await stored.ledger.head(stored.name)
    if not (main := head.main()) and await stored.ledger.stored(stored.name, "facts") is None:
        return None
    billed = await stored.request_stats()
    return {
        "id": stored.name,
        "tenant": stored.ledger.tenant,
        **await stored.naming(),
        "model": main.model if main else None,
        **labelled(billed),
        **calls_by_rule(billed),
        "threads": [thread.id for thread in head.threads],
        "alerts": [alert for thread in head.threads for alert in thread.alerts],
        "alerted_threads": [thread.id for thread in head.threads if thread.alerts],
        **spending(total(map(request_counts, billed))),
    }
