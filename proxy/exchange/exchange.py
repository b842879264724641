"""One request to a model, from its body to the last byte of its reply."""

from functools import partial

from proxy.admission.gateway import Admitted
from proxy.conversations.lineage import NewIds, trace
from proxy.conversations.lookup import load_carried, look_up
from proxy.conversations.tracking import track
from proxy.exchange.asking import Asking
from proxy.exchange.folding import is_long_fold
from proxy.exchange.reading import aim, or_as_it_came, read
from proxy.exchange.recording import record
from proxy.exchange.report import Report
from proxy.exchange.services import Services
from proxy.exchange.settlement import settle
from proxy.ledger.ledger import Ledger
from proxy.planning.inputs import Inputs
from proxy.planning.plan import make_plan


async def handle(admitted: Admitted, services: Services, report: Report) -> None:
    """The phases: read, aim, look up, trace, load, track, plan, record, ask, settle, finish."""
    tenant, inputs, plan = admitted.tenant, None, None
    body, request = await read(admitted, services, report)
    target = aim(admitted, body, request, services.settings.max_body, report)
    ledger = Ledger(services.ledger_cache, tenant.name, services.settings.store_timeout, report.note_store_error)
    if request:
        with or_as_it_came(report):
            ids, now = NewIds.draw(), services.clock()
            known = await look_up(request, ledger)
            lineage = trace(request, known, ids, now)
            carried = await load_carried(request, lineage, ledger, tenant.settings, tenant.tracker, now)
            tracked = await services.long_work.run(
                partial(track, request, lineage, carried, tenant.tracker, now),
                is_long=is_long_fold(request.history, lineage),
            )
            inputs = Inputs(
                request=request,
                lineage=lineage,
                tracked=tracked,
                kept=carried.kept,
                tenant=tenant.name,
                settings=tenant.settings,
                upstream=target.base,
                host=target.url.host,
                lessons=services.lessons.about((tenant.name, target.base, request.model), now),
                attempt_id=ids.attempt,
                now=now,
                degraded=ledger.degraded,
            )
            plan = await record(make_plan(inputs), ledger)
    async with Asking(
        admitted, target, body=body, plan=plan, ledger=ledger, services=services, report=report
    ) as asking:
        body, request, inputs, plan = b"", None, None, None  # A stream can be long, and `asking` lets go of them.
        try:
            await asking.ask()
        finally:
            await settle(asking.sent, asking.reply(), ledger, services.clock(), report)
        await asking.finish()
