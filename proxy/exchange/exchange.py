"""One request to a model, from its body to the last byte of its reply."""

import asyncio
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from proxy.admission.destination import destination, model_of
from proxy.admission.keys import keys_in_query
from proxy.admission.tenants import Admitted, Tenant
from proxy.conversations.facts import BadFactError
from proxy.conversations.identity import Identity, bad_header, identify
from proxy.conversations.lineage import NewIds, trace
from proxy.conversations.lookup import load_carried, look_up
from proxy.conversations.request import InPath, ModelRequest
from proxy.conversations.tracking import is_long_fold, starting_state, track
from proxy.exchange.guards.budget import Meter
from proxy.exchange.guards.guard import Guard, cannot_guard
from proxy.exchange.guards.idle_rules import log_idle_rules
from proxy.exchange.recording import record
from proxy.exchange.report import Report
from proxy.exchange.send_loop import SendLoop
from proxy.exchange.settlement import settle
from proxy.history.prefixes import LONG_BYTES
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import RequestStats
from proxy.long_work import LONG_WORK_BYTES
from proxy.planning.message_threads import refuse_unknown_thread
from proxy.planning.plan import SendPlan, make_plan
from proxy.planning.policy import Inputs
from proxy.runtime import Runtime
from proxy.transport.client import RefusalError, too_large
from proxy.transport.upstream import Destination
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError

_USUAL_RATIO = 16  # Few histories are compressed further.


async def handle(admitted: Admitted, runtime: Runtime, report: Report) -> None:
    """The phases: read, route, plan, record, send, settle, finish."""
    tenant, plan, guard = admitted.tenant, None, None
    body, request = await _read(admitted, runtime, report)
    target = _route(admitted, body, request, runtime.settings.max_body, report)
    ledger = Ledger(runtime.ledger_cache, tenant.name, runtime.settings.store_timeout, report.note_store_error)
    meter = Meter(tenant.settings, ledger, report, target.url.host, len(body))
    if request:
        with _or_as_it_came(report):
            plan = await record(
                await _plan(request, tenant, target, ledger, meter, runtime), ledger, report.note_opened
            )
    if plan:
        guard = Guard.of(plan, ledger, report.notify)
    elif admitted.route.purpose == "generate" and tenant.is_guarded:
        raise cannot_guard(400, "the request could not be read; see X-Agentbar-Result")
    loop = SendLoop(admitted, target, body, plan, guard, ledger, runtime, report)
    body, request, plan = b"", None, None  # A stream can be long, and the loop lets go of them when it can.
    with closing(loop):
        try:
            await loop.run()
        finally:
            try:
                await settle(loop.sent, loop.reply(), ledger, runtime.clock(), report)
            finally:  # The client may hang up while the outcome is written.
                await meter.charge()
        await loop.finish()


async def _plan(
    request: ModelRequest, tenant: Tenant, target: Destination, ledger: Ledger, meter: Meter, runtime: Runtime
) -> SendPlan:
    inputs = await _inputs(request, tenant, target, ledger, meter, runtime)
    # Pruning a long history that is new to us reads every old result in it.
    is_long = bool(tenant.settings.prune) and is_long_fold(request.history, inputs.lineage)
    plan = await runtime.long_work.run(partial(make_plan, inputs), is_long=is_long, tenant=tenant.name)
    request.history.free_messages()
    return plan


async def _inputs(
    request: ModelRequest, tenant: Tenant, target: Destination, ledger: Ledger, meter: Meter, runtime: Runtime
) -> Inputs:
    """The phases before a plan: look up, trace, load, track, and take a step of the budget."""
    ids, now = NewIds.draw(), runtime.clock()
    lineage = trace(request, await look_up(request, ledger), ids, now)
    refuse_unknown_thread(request, lineage, tenant.settings)
    carried = await load_carried(request, lineage, ledger, tenant.settings, tenant.tracker, now)
    state = starting_state(lineage, tenant.tracker, carried.facts, now)
    is_long = is_long_fold(request.history, lineage, from_the_start=state.lacks_slices)
    if is_long and runtime.long_work.is_busy:  # In a burst, each that waits its turn would hold its history twice.
        request.history.free_messages()
    job = partial(track, request, lineage, carried, state, now)
    tracked = await runtime.long_work.run(job, is_long=is_long, tenant=tenant.name)
    view = tracked.state.view
    log_idle_rules(tenant, request, view)
    view.spending = await meter.admit(request, lineage, view, now)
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


@contextmanager
def _or_as_it_came(report: Report) -> Iterator[None]:
    """Ends the work on a request that we cannot read, or that meets a fault of ours, and says why."""
    try:
        yield
    except BadFactError as error:
        raise bad_header(f"X-Agentbar-Facts: {error}") from error
    except RefusalError:
        raise
    except (UnreadableError, RecursionError) as error:
        report.note("too_complex" if isinstance(error, TooComplexError) else "unreadable")
    except Exception as error:
        report.fail_open(error)


async def _read(admitted: Admitted, runtime: Runtime, report: Report) -> tuple[bytes, ModelRequest | None]:
    """The body as it came, and the request in it if we can read that. Raises RefusalError."""
    identity = identify(admitted.client.headers, keys_in_query(admitted.client.query))
    body = await admitted.client.body(runtime.settings.max_body)
    report.stats = RequestStats()
    request = None
    with _or_as_it_came(report):
        request = await _parse(body, identity, admitted, runtime)
    return body, request


def _route(admitted: Admitted, body: bytes, request: ModelRequest | None, max_body: int, report: Report) -> Destination:
    """The upstream for the request's model. Raises RefusalError."""
    client, route, tenant = admitted
    model = request.model if request else model_of(client, route, body, max_body)
    report.stats = RequestStats(model=model)
    target = destination(client, route, tenant.settings, model)
    report.url = target.url
    return target


async def _parse(body: bytes, identity: Identity, admitted: Admitted, runtime: Runtime) -> ModelRequest:
    client, route, tenant = admitted
    encoding = client.headers.get("content-encoding", "")
    if len(runtime.under_way) > 1 and (encoding or len(body) >= LONG_BYTES):
        # One long body for each turn of the loop. A burst of them would otherwise all be read before any was
        # sent, stalling every stream and holding every copy in memory at once.
        async with runtime.turnstile:
            await asyncio.sleep(0)
    plain = await _decompressed(body, encoding, admitted, runtime) if encoding else body
    seen = runtime.reader.recognise(plain, route.dialect, tenant.name)
    job = partial(runtime.reader.read_recognised, seen, identity, route.purpose, InPath(route.model, route.streams))
    return await runtime.long_work.run(job, is_long=seen.new_bytes >= LONG_WORK_BYTES, tenant=tenant.name)


async def _decompressed(body: bytes, encoding: str, admitted: Admitted, runtime: Runtime) -> bytes:
    """The plain body. Room is made for it first: for a usual size, and for the largest if that is too little."""
    client, max_body = admitted.client, runtime.settings.max_body
    try:
        for limit in sorted({min(len(body) * _USUAL_RATIO, max_body), max_body}):
            await client.make_room(len(body) + limit)
            with suppress(TooLargeError):
                job = partial(decompress, body, encoding, limit)
                is_long = limit >= _USUAL_RATIO * LONG_WORK_BYTES
                plain = await runtime.long_work.run(job, is_long=is_long, tenant=admitted.tenant.name)
                client.share.keep(len(body) + len(plain))
                return plain
    except UnreadableError:
        client.share.keep(len(body))
        raise
    raise too_large(max_body)
