"""One request to a model, from its body to the last byte of its reply."""

import asyncio

import httpx

from proxy.admission.destination import Destination, destination, model_of
from proxy.admission.routes import ApiRoute
from proxy.admission.tenants import Tenant
from proxy.conversations.facts import BadFactError
from proxy.conversations.identity import Identity
from proxy.conversations.request import ModelRequest
from proxy.exchange.bookkeeping import Bookkeeping
from proxy.exchange.delivery import REFUSED, Delivery
from proxy.exchange.served_tools import Rounds
from proxy.history.prefixes import LONG_BYTES
from proxy.planning.outgoing import Outgoing, outgoing_for
from proxy.planning.plan import Preparation
from proxy.providers.lessons import is_binding_error
from proxy.runtime import Runtime
from proxy.transport.client import Client, RefusalError, too_large
from proxy.transport.relay import decoded, reply_headers, whole_body
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError


class Exchange:
    target: Destination

    def __init__(self, runtime: Runtime, client: Client, route: ApiRoute, tenant: Tenant, identity: Identity) -> None:
        self.books = Bookkeeping(runtime, tenant.name, route.purpose, client.our_headers)
        self._runtime = runtime
        self._client = client
        self._route = route
        self._tenant = tenant
        self._identity = identity
        self._body = b""
        self._preparation: Preparation | None = None
        self._outgoing: Outgoing | None = None
        self._response: httpx.Response | None = None

    async def run(self) -> None:
        self._body = await self._client.body(self._runtime.settings.max_body)
        try:
            await self._prepare()
            response = await self._send(self._outgoing)
            if accepted := await self._recover(response) if response.status_code in REFUSED else response:
                await self._relay(accepted)
        finally:
            if self._response:
                await self._response.aclose()
            await self.books.settle()
            self.books.account()

    async def _prepare(self) -> None:
        """Read, recall, track, render, record and rewrite. What we cannot read goes on as it came."""
        runtime, books = self._runtime, self.books
        try:
            request = await self._read()
            self._aim(request.model)
            now, host = runtime.clock(), self.target.url.host
            lessons = runtime.lessons.about((self._tenant.name, self.target.base, request.model), now)
            preparation = Preparation(request, self._tenant, self._route.purpose, host, lessons, now)
            self._outgoing, self._preparation = await books.prepare(preparation), preparation
            return
        except TooLargeError:
            raise too_large(runtime.settings.max_body) from None
        except BadFactError as error:
            raise RefusalError(400, "bad_header", f"X-Agentbar-Facts: {error}") from error
        except RefusalError:
            raise
        except (UnreadableError, RecursionError) as error:
            books.note("too_complex" if isinstance(error, TooComplexError) else "unreadable")
        except Exception as error:
            books.fail_open(error)
        self._aim(books.bill.model or model_of(self._client, self._route, self._body, runtime.settings.max_body))

    async def _read(self) -> ModelRequest:
        runtime, encoding = self._runtime, self._client.headers.get("content-encoding", "")
        if len(runtime.under_way) > 1 and (encoding or len(self._body) >= LONG_BYTES):
            # One long body for each turn of the loop. A burst of them would otherwise all be read before any was
            # sent, stalling every stream and holding every copy in memory at once.
            async with runtime.turnstile:
                await asyncio.sleep(0)
        plain = decompress(self._body, encoding, runtime.settings.max_body)
        request = runtime.reader.read(plain, self._route.dialect, self._identity, self._tenant.name)
        request.summarises = request.summarises or self._route.purpose == "compact"
        return request

    def _aim(self, model: str) -> None:
        self.books.bill.model = model
        self.target = destination(self._client, self._route, self._tenant.settings, model)
        self.books.host = self.target.url.host

    async def _send(self, outgoing: Outgoing | None) -> httpx.Response:
        if self._response:
            await self._response.aclose()
        target, ending = self.target, self.books.ending
        headers = outgoing.headers(target.headers, self._client.headers) if outgoing else target.headers
        body = outgoing.body(self._route.dialect.history_field) if outgoing and outgoing.changed else self._body
        seconds, ending.status = self._runtime.settings.idle_timeout, 0
        self._response = await self._runtime.upstreams.send("POST", target, headers, body, seconds)
        ending.status = self._response.status_code
        return self._response

    async def _recover(self, refusal: httpx.Response) -> httpx.Response | None:
        """Resend once where the refusal may be our doing. None means that the refusal itself has gone to the client."""
        preparation, first, books = self._preparation, self._outgoing, self.books
        data = await whole_body(refusal)
        complaint = decoded(refusal, data)[:20_000].decode(errors="replace")
        unbound = is_binding_error(complaint)
        if unbound and books.degraded:
            raise RefusalError(503, "store_unavailable", "this history needs blocks from the store, which is down", 2)
        await books.settle()
        second = None
        if preparation:
            preparation.retry(plain=not unbound, drops_thinking=unbound)
            second = outgoing_for(preparation, plain=not unbound)
        if not preparation or not first or not second or (second.fields, second.items) == (first.fields, first.items):
            await self._client.answer(refusal.status_code, reply_headers(refusal, b"content-length"), data)
            return None
        await books.prepare_again(preparation, "thinking_dropped" if unbound else "resent")
        self._outgoing = second
        response = await self._send(second)
        if response.is_success and not unbound:
            subject = (self._tenant.name, self.target.base, books.bill.model)
            learned = self._runtime.lessons.learn(subject, complaint, first.added_fields, preparation.now)
            books.note(*(f"learned_{lesson}" for lesson in learned))
        return response

    async def _relay(self, response: httpx.Response) -> None:
        rounds, generates = None, response.is_success and self._route.purpose == "generate"
        hides_usage = bool(self._outgoing and "stream_options" in self._outgoing.added_fields)
        if generates and self._preparation and self._outgoing and self._preparation.attempt.served:
            rounds = Rounds(self._preparation, self._outgoing, self.books.degraded, self._runtime.clock)
        self._body, self._preparation, self._outgoing = b"", None, None  # The upstream has it; a stream can be long.
        await Delivery(self._client, self._route.dialect, self.books, self._send, rounds).deliver(response, hides_usage)
