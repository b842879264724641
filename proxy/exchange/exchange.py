"""One request to a model, from its body to the last byte of its reply."""

import asyncio
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from typing import TypeVar

from proxy.admission.destination import destination, model_of
from proxy.admission.keys import is_signed, keys_in_query
from proxy.admission.routes import ApiRoute
from proxy.admission.tenants import Tenant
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
from proxy.transport.client import ClientConnection, RefusalError, too_large
from proxy.transport.upstream import Destination
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError

T = TypeVar("T")

_USUAL_RATIO = 16  # Few histories are compressed further.


class Exchange:
    """A request that has been admitted."""

    def __init__(
        self, client: ClientConnection, route: ApiRoute, tenant: Tenant, runtime: Runtime, report: Report
    ) -> None:
        self.client, self.route, self.tenant, self.runtime, self.report = client, route, tenant, runtime, report
        self.ledger = Ledger(runtime.ledger_cache, tenant.name, runtime.settings.store_timeout, report.note_store_error)
        self.max_body = runtime.settings.max_body
        self.is_signed = is_signed(client.headers, client.query) and not tenant.settings.lends_keys
        """It has a signature that goes upstream, and that any change of ours would break."""

    async def handle(self) -> None:
        """The phases: read, route, plan, record, send, settle, finish."""
        client, route, ledger, report = self.client, self.route, self.ledger, self.report
        body, request = await self._read()
        model = request.model if request else model_of(client, route, body, self.max_body)
        report.stats = RequestStats(model=model)
        target, plan, guard = self.destination(model), None, None
        meter = Meter(self.tenant.settings, ledger, report, target.url.host, len(body))
        try:
            if request:
                plan = await record(await self._plan(request, target, meter), ledger, report.note_opened)
        except RefusalError:
            raise
        except Exception as error:
            self._go_on_unread(error)
        if plan:
            guard = Guard.of(plan, ledger, report.notify)
        elif route.purpose == "generate" and self.tenant.is_guarded:
            raise cannot_guard(400, "the request could not be read; see X-Agentbar-Result")
        loop = SendLoop(client, route.dialect, target, body, plan, guard, ledger, self.runtime, report)
        body, request, plan = b"", None, None  # A stream can be long, and the loop lets go of them when it can.
        with closing(loop):
            try:
                await loop.run()
            finally:
                try:
                    await settle(loop.sent, loop.reply(), ledger, self.runtime.clock(), report)
                finally:  # The client may hang up while the outcome is written.
                    await meter.charge()
            await loop.finish()

    def destination(self, model: str) -> Destination:
        """Raises RefusalError."""
        target = destination(self.client, self.route, self.tenant.settings, model)
        self.report.url = target.url
        return target

    async def _read(self) -> tuple[bytes, ModelRequest | None]:
        """The body as it came, and the request in it if we can read that. Raises RefusalError."""
        identity = identify(self.client.headers, keys_in_query(self.client.query))
        body = await self.client.body(self.max_body)
        self.report.stats = RequestStats()
        try:
            return body, await self._parse(body, identity)
        except RefusalError:
            raise
        except Exception as error:
            self._go_on_unread(error)
            return body, None

    async def _parse(self, body: bytes, identity: Identity) -> ModelRequest:
        runtime, route, encoding = self.runtime, self.route, self.client.headers.get("content-encoding", "")
        if len(runtime.under_way) > 1 and (encoding or len(body) >= LONG_BYTES):
            # One long body for each turn of the loop. A burst of them would otherwise all be read before any was
            # sent, stalling every stream and holding every copy in memory at once.
            async with runtime.turnstile:
                await asyncio.sleep(0)
        plain = await self._decompressed(body, encoding) if encoding else body
        seen = runtime.reader.recognise(plain, route.dialect, self.tenant.name)
        job = partial(runtime.reader.read_recognised, seen, identity, route.purpose, InPath(route.model, route.streams))
        return await self._beside_the_loop(job) if seen.new_bytes >= LONG_WORK_BYTES else job()

    async def _decompressed(self, body: bytes, encoding: str) -> bytes:
        """The plain body. Room is made for it first: for a usual size, and for the largest if that is too little."""
        try:
            for limit in sorted({min(len(body) * _USUAL_RATIO, self.max_body), self.max_body}):
                await self.client.make_room(len(body) + limit)
                with suppress(TooLargeError):
                    job = partial(decompress, body, encoding, limit)
                    plain = await self._beside_the_loop(job) if limit >= _USUAL_RATIO * LONG_WORK_BYTES else job()
                    self.client.share.keep(len(body) + len(plain))
                    return plain
        except UnreadableError:
            self.client.share.keep(len(body))
            raise
        raise too_large(self.max_body)

    async def _plan(self, request: ModelRequest, target: Destination, meter: Meter) -> SendPlan:
        """Looks up, traces, loads and tracks, and takes a step of the budget."""
        tenant, runtime, ledger, history = self.tenant, self.runtime, self.ledger, request.history
        ids, now = NewIds.draw(), runtime.clock()
        lineage = trace(await look_up(request, ledger), ids, now)
        refuse_unknown_thread(request, lineage, tenant.settings)
        carried = await load_carried(request, lineage, ledger, tenant.settings, tenant.tracker, now)
        state = starting_state(lineage, tenant.tracker, carried.facts, now)
        is_long = is_long_fold(history, lineage, from_the_start=state.lacks_slices)
        if is_long and runtime.long_work.is_busy:  # In a burst, each that waits its turn would hold its history twice.
            history.free_messages()
        tracking = partial(track, request, lineage, carried, state, now)
        tracked = await self._beside_the_loop(tracking) if is_long else tracking()
        view = tracked.state.view
        log_idle_rules(tenant, request, view)
        view.spending = await meter.admit(request, lineage, view, now)
        inputs = Inputs(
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
        # Pruning a long history that is new to us reads every old result in it.
        prunes_much = tenant.settings.prune and is_long_fold(history, lineage)
        plan = await self._beside_the_loop(partial(make_plan, inputs)) if prunes_much else make_plan(inputs)
        history.free_messages()
        return plan

    async def _beside_the_loop(self, job: Callable[[], T]) -> T:
        return await self.runtime.long_work.run(job, tenant=self.tenant.name)

    def _go_on_unread(self, error: Exception) -> None:
        """Says why a request goes as it came: we cannot read it, or it has met a fault of ours. Raises RefusalError."""
        if isinstance(error, BadFactError):
            raise bad_header(f"X-Agentbar-Facts: {error}") from error
        if isinstance(error, UnreadableError | RecursionError):
            self.report.note("too_complex" if isinstance(error, TooComplexError) else "unreadable")
        else:
            self.report.fail_open(error)
