"""One request to a model, from its body to the last byte of its reply."""

import logging

import httpx

from proxy.accounting.counts import counts_of
from proxy.conversations.facts import BadFactError
from proxy.conversations.identity import Identity
from proxy.conversations.ledger import Ledger
from proxy.conversations.records import Bill, Outcome, pack
from proxy.dialects.usage import usage_of
from proxy.exchange.client import Client, RefusalError, too_large
from proxy.exchange.preparation import Outgoing, Preparation
from proxy.exchange.relay import StreamRelay, decoded, is_stream, raw_chunks, relay_body, reply_headers, whole_body
from proxy.exchange.rounds import Rounds
from proxy.exchange.routes import ApiRoute
from proxy.exchange.settlement import Ending, Settlement
from proxy.exchange.tenants import Tenant
from proxy.exchange.upstream import Destination, destination
from proxy.logs import log_fault
from proxy.providers.lessons import is_binding_error
from proxy.runtime import Runtime
from proxy.wire.compression import TooLargeError, can_decode, decompress
from proxy.wire.slices import Json, UnreadableError, opens_with, read_object, write
from state_store import Batch, NewerFormatError, StoreError

_log = logging.getLogger("agentbar")
_REFUSED = (400, 422)
_RESHAPED = (b"content-length", b"content-encoding")


class Exchange:
    target: Destination

    def __init__(self, runtime: Runtime, client: Client, route: ApiRoute, tenant: Tenant, identity: Identity) -> None:
        self.runtime, self.client, self.route, self.tenant, self.identity = runtime, client, route, tenant, identity
        self.reasons: list[str] = []
        self.result = "skipped"
        self.bill = Bill()
        self._ledger = self._new_ledger()
        self._body = b""
        self._preparation: Preparation | None = None
        self._outgoing: Outgoing | None = None
        self._settlement: Settlement | None = None
        self._response: httpx.Response | None = None
        self._ending = Ending()
        self._stream: StreamRelay | None = None
        self._settled = False

    async def run(self) -> None:
        self._body = await self.client.body(self.runtime.settings.max_body)
        try:
            await self._prepare()
            response = await self._send(self._outgoing)
            if accepted := await self._recover(response) if response.status_code in _REFUSED else response:
                await self._relay(accepted)
        finally:
            if self._response:
                await self._response.aclose()
            if self._stream:  # It was cut, at one end or the other.
                self._take(self._stream.watcher.body())
            await self._settle()
            self._account()

    async def _prepare(self) -> None:
        """Read, recall, track, render, record and rewrite. What we cannot read goes on as it came."""
        runtime, settings, request = self.runtime, self.tenant.settings, None
        try:
            plain = decompress(self._body, self.client.headers.get("content-encoding", ""), runtime.settings.max_body)
            request = runtime.reader.read(plain, self.route.dialect, self.identity, self.tenant.name)
            request.summarises = request.summarises or self.route.purpose == "compact"
            self.target, self.bill.model = destination(self.client, self.route, settings, request.model), request.model
            now = runtime.clock()
            lessons = runtime.lessons.about((self.tenant.name, self.target.base, request.model), now)
            preparation = Preparation(request, self.tenant, self.route.purpose, self.target.url.host, lessons, now)
            try:
                await preparation.plan(self._ledger)
                outgoing = preparation.outgoing()  # First, so that what cannot be rewritten is never recorded.
                await self._record(preparation)
            except StoreError as error:
                self._degrade(error, preparation)
                await preparation.plan(self._ledger)
                outgoing = preparation.outgoing()
            self._adopt(preparation, outgoing)
            return
        except TooLargeError:
            raise too_large(runtime.settings.max_body) from None
        except BadFactError as error:
            raise RefusalError(400, "bad_header", f"X-Agentbar-Facts: {error}") from error
        except RefusalError:
            raise
        except (UnreadableError, RecursionError):
            self.reasons.append("unreadable")
        except Exception as error:
            self._fail_open(error)
        self.target = destination(self.client, self.route, settings, request.model if request else "")
        self._announce()

    async def _record(self, preparation: Preparation) -> None:
        if self.route.purpose != "count" and not self._ledger.degraded:
            await preparation.record(self._ledger)

    def _degrade(self, error: StoreError, preparation: Preparation) -> None:
        self._note_store_error(error)
        # A write that ran out of time may have landed all the same, and that attempt is never sent.
        if hasattr(preparation, "attempt") and not isinstance(error, NewerFormatError):
            void = {f"outcome/{preparation.attempt.id}": pack(Outcome(preparation.now, 0, Bill()))}
            self._ledger.write_later(preparation.found.conversation, Batch(void))
        self._ledger.degrade()

    def _adopt(self, preparation: Preparation, outgoing: Outgoing) -> None:
        self._preparation, self._outgoing, self._settlement = preparation, outgoing, Settlement.of(preparation)
        self.bill, self._settled = self._settlement.bill, False
        withheld = preparation.policy.no_block or self._ledger.degraded or preparation.attempt.shown is None
        self.result = "injected" if preparation.attempt.block else "skipped" if withheld else "unchanged"
        self.reasons = list(dict.fromkeys(filter(None, [*self.reasons, *preparation.reasons])))
        self._announce()

    def _announce(self) -> None:
        headers = self.client.our_headers
        if self._settlement:
            headers["x-agentbar-conversation"] = self._settlement.found.conversation
            headers["x-agentbar-thread"] = self._settlement.found.thread
        headers["x-agentbar-result"] = self.result + (f"; reason={','.join(self.reasons)}" if self.reasons else "")

    async def _send(self, outgoing: Outgoing | None) -> httpx.Response:
        if self._response:
            await self._response.aclose()
        body, headers = self._body, self.target.headers
        if outgoing:
            changes = self._header_changes(outgoing)
            headers = [each for each in headers if each[0] not in changes]
            headers += [(name, value.encode()) for name, value in changes.items() if value]
        if outgoing and outgoing.changed:
            items = {} if outgoing.items is None else {self.route.dialect.history_field: outgoing.items}
            body = write(outgoing.fields | items)
        seconds, self._ending.status = self.runtime.settings.idle_timeout, 0
        self._response = await self.runtime.upstreams.send("POST", self.target.url, headers, body, seconds)
        self._ending.status = self._response.status_code
        return self._response

    def _header_changes(self, outgoing: Outgoing) -> dict[bytes, str]:
        """An empty value removes the header."""
        given, changes = self.client.headers, {b"content-encoding": ""} if outgoing.changed else {}
        if accepted := given.get("accept-encoding"):
            streams = opens_with(outgoing.fields.get("stream"), b"t")  # A compressor holds events back.
            readable = [] if streams else [name for name in accepted.split(",") if can_decode(name)]
            changes[b"accept-encoding"] = ",".join(readable).strip() or "identity"
        for name, value in outgoing.added_headers.items():
            listed = [each.decode() for key, each in self.target.headers if key == name.encode()]
            changes[name.encode()] = ",".join(listed + [value] * all(value not in each for each in listed))
        return changes

    async def _recover(self, refusal: httpx.Response) -> httpx.Response | None:
        """Resend once where the refusal may be our doing. None means that the refusal itself has gone to the client."""
        preparation, first = self._preparation, self._outgoing
        data = await whole_body(refusal)
        complaint = decoded(refusal, data)[:20_000].decode(errors="replace")
        unbound = is_binding_error(complaint)
        if unbound and self._ledger.degraded:
            raise RefusalError(503, "store_unavailable", "this history needs blocks from the store, which is down", 2)
        second = None
        if preparation and first:
            preparation.retry(plain=not unbound, drops_thinking=unbound)
            second = preparation.outgoing(plain=not unbound)
        await self._settle()
        if not preparation or not first or not second or (second.fields, second.items) == (first.fields, first.items):
            await self.client.answer(refusal.status_code, reply_headers(refusal, b"content-length"), data)
            return None
        self.reasons.append("thinking_dropped" if unbound else "resent")
        self._ledger, self._ending = self._new_ledger(self._ledger.degraded), Ending()
        try:
            await self._record(preparation)
        except StoreError as error:
            self._degrade(error, preparation)
        self._adopt(preparation, second)
        response = await self._send(second)
        if response.is_success and not unbound:
            subject = (self.tenant.name, self.target.base, self.bill.model)
            learned = self.runtime.lessons.learn(subject, complaint, first.added_fields, preparation.now)
            self.reasons += (f"learned_{lesson}" for lesson in learned)
            self._announce()
        return response

    async def _relay(self, response: httpx.Response) -> None:
        rounds = None
        hides_usage = bool(self._outgoing and "stream_options" in self._outgoing.added_fields)
        if self._preparation and self._outgoing and self._preparation.attempt.served and response.is_success:
            rounds = Rounds(self._preparation, self._outgoing, self._ledger.degraded)
        self._body, self._preparation, self._outgoing = b"", None, None  # The upstream has it; a stream can be long.
        if is_stream(response):
            await self._relay_stream(response, hides_usage, rounds)
        elif rounds and self.route.purpose == "generate":
            await self._relay_rounds(response, rounds)
        else:
            await relay_body(self.client, response, self._settle_whole)

    async def _relay_stream(self, response: httpx.Response, hides_usage: bool, rounds: Rounds | None) -> None:
        client, dialect = self.client, self.route.dialect
        merger = dialect.merger(rounds.ours) if rounds else None
        await client.start(response.status_code, reply_headers(response, *_RESHAPED))
        while True:
            chunks = response.aiter_bytes() if "content-encoding" in response.headers else raw_chunks(response)
            self._stream = stream = StreamRelay(dialect, hides_usage, merger)
            held = await stream.until_end(client, chunks)
            self._stream = None
            self._take(stream.watcher.body(), rounds)
            if not (merger and rounds and (outgoing := self._next_round(rounds))):
                break
            await client.send(held)
            merger.next_round()
            await anext(chunks, None)  # Read to its end, so that the connection can be used again.
            if not is_stream(response := await self._send(outgoing)):
                cause = read_object(decoded(response, await whole_body(response))).get("error") or ""
                message = f"the upstream answered a later round with {response.status_code} {write(cause).decode()}"
                raise RefusalError(502, "round_failed", message[:2000])
        self._ending.complete = True
        await self._settle()
        await client.send(stream.in_order(held, merger.close(self._ending.reply or {}) if merger else b""))
        async for chunk in chunks:
            await client.send(chunk)
        await client.finish()

    async def _relay_rounds(self, response: httpx.Response, rounds: Rounds) -> None:
        data = await whole_body(response)
        while response.is_success:
            self._take(read_object(decoded(response, data)), rounds)
            if not (outgoing := self._next_round(rounds)):
                break
            data = await whole_body(response := await self._send(outgoing))
        self._ending.complete = True
        await self._settle()
        if response.is_success and self._ending.hidden:
            await self.client.answer(
                response.status_code, reply_headers(response, *_RESHAPED), write(self._ending.reply)
            )
        else:
            await self.client.answer(response.status_code, reply_headers(response, b"content-length"), data)

    def _take(self, body: Json, rounds: Rounds | None = None) -> None:
        bodies = self._ending.rounds = [*(self._ending.rounds or ()), body]
        self._ending.reply = self.route.dialect.merge(bodies, rounds.ours) if rounds else body

    def _next_round(self, rounds: Rounds) -> Outgoing | None:
        outgoing = rounds.take((self._ending.rounds or [{}])[-1], self.runtime.clock())
        self._ending.hidden = rounds.hidden()
        return outgoing

    async def _settle_whole(self, body: Json) -> None:
        if 200 <= self._ending.status < 300:
            self._take(body)
        self._ending.complete = body.get("status") not in ("queued", "in_progress")
        await self._settle()

    async def _settle(self) -> None:
        if self._settled or self.route.purpose == "count":
            return
        self._settled = True
        if not self._settlement:
            self.bill.usage = [usage_of(body) for body in self._ending.rounds or ()]
            return
        ledger = self._new_ledger(self._ledger.degraded)
        try:
            await self._settlement.settle(ledger, self._ending, self.target.url.host, self.runtime.clock())
        except StoreError as error:
            self._note_store_error(error)
        except Exception as error:
            self._fail_open(error)
        if self._settlement.echoed:
            self.reasons.append("echoed")

    def _account(self) -> None:
        if self.route.purpose != "count":
            block = self._settlement.attempt.block if self._settlement else None
            counts = counts_of(self.bill, self._ending.status, self.result, self.reasons, block.text if block else "")
            self.runtime.stats.add(self.tenant.name, self.bill, counts, 200 <= self._ending.status < 300)

    def _new_ledger(self, degraded: bool = False) -> Ledger:
        ledger = Ledger(self.runtime.books, self.tenant.name, self.runtime.settings.store_timeout)
        if degraded:
            ledger.degrade()
        return ledger

    def _note_store_error(self, error: StoreError) -> None:
        self.reasons.append("newer_format" if isinstance(error, NewerFormatError) else "store_unavailable")
        self.runtime.report_store_error(error)

    def _fail_open(self, error: Exception) -> None:
        if not self.runtime.fails_open:
            raise error
        self.reasons.append("internal_error")
        log_fault(_log, "a request was relayed as it came, after a fault of ours", error)
