"""One request to a model, from its body to the last byte of its reply."""

from functools import partial

from proxy.admission.gateway import Admitted
from proxy.admission.tenants import Tenant
from proxy.conversations.lineage import NewIds, trace
from proxy.conversations.lookup import load_carried, look_up
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import is_long_fold, track
from proxy.exchange.asking import Asking
from proxy.exchange.guards.budget import add_cost, take_step
from proxy.exchange.guards.guard import Guard, refuse_unread
from proxy.exchange.guards.paths import log_unmatched_paths
from proxy.exchange.reading import aim, or_as_it_came, read
from proxy.exchange.recording import record
from proxy.exchange.report import Report
from proxy.exchange.settlement import settle
from proxy.ledger.ledger import Ledger
from proxy.planning.inputs import Inputs
from proxy.planning.message_threads import refuse_unknown_thread
from proxy.planning.plan import Plan, make_plan
from proxy.runtime import Runtime
from proxy.transport.upstream import Destination


async def handle(admitted: Admitted, runtime: Runtime, report: Report) -> None:
    """The phases: read, aim, plan, record, ask, settle, finish."""
    tenant, plan, guard = admitted.tenant, None, None
    body, request = await read(admitted, runtime, report)
    target = aim(admitted, body, request, runtime.settings.max_body, report)
    ledger = Ledger(runtime.ledger_cache, tenant.name, runtime.settings.store_timeout, report.note_store_error)
    if request:
        with or_as_it_came(report):
            plan = await record(await _plan(request, tenant, target, ledger, runtime), ledger, report.note_opened)
    if plan:
        guard = Guard.of(plan, ledger)
    elif admitted.route.purpose == "generate":
        refuse_unread(tenant.settings)
    async with Asking(
        admitted, target, body=body, plan=plan, guard=guard, ledger=ledger, runtime=runtime, report=report
    ) as asking:
        body, request, plan = b"", None, None  # A stream can be long, and `asking` lets go of them.
        try:
            await asking.ask()
        finally:
            await settle(asking.sent, asking.reply(), ledger, runtime.clock(), report)
            if asking.sent and report.stats:
                await add_cost(ledger, asking.sent, report.stats)
        await asking.finish()


async def _plan(request: ModelRequest, tenant: Tenant, target: Destination, ledger: Ledger, runtime: Runtime) -> Plan:
    """Pruning a long history that is new to us reads every old result in it."""
    inputs = await _inputs(request, tenant, target, ledger, runtime)
    is_long = tenant.settings.prune == "auto" and is_long_fold(request.history, inputs.lineage)
    plan = await runtime.long_work.run(partial(make_plan, inputs), is_long=is_long)
    request.history.let_go_of_messages()
    return plan


async def _inputs(
    request: ModelRequest, tenant: Tenant, target: Destination, ledger: Ledger, runtime: Runtime
) -> Inputs:
    """The phases before a plan: look up, trace, load, track, and take a step of the budget."""
    ids, now = NewIds.draw(), runtime.clock()
    lineage = trace(request, await look_up(request, ledger), ids, now)
    refuse_unknown_thread(request, lineage, tenant.settings)
    carried = await load_carried(request, lineage, ledger, tenant.settings, tenant.tracker, now)
    tracked = await runtime.long_work.run(
        partial(track, request, lineage, carried, tenant.tracker, now), is_long=is_long_fold(request.history, lineage)
    )
    view = tracked.state.view
    log_unmatched_paths(tenant.name, view)
    view.spending = await take_step(request, lineage, view, tenant.settings, ledger)
    return Inputs(
        request=request,
        lineage=lineage,
        tracked=tracked,
        kept=carried.kept,
        rewrite_cache=runtime.rewrite_cache,
        tenant=tenant.name,
        settings=tenant.settings,
        upstream=target.base,
        host=target.url.host,
        lessons=runtime.lessons.about((tenant.name, target.base, request.model), now),
        attempt_id=ids.attempt,
        now=now,
        degraded=ledger.degraded,
    )
