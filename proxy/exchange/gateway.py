"""The entrance for API traffic: admits a request, hands it on, and answers whatever goes wrong."""

import time
from typing import Any

import httpx
from starlette.types import Receive, Scope, Send

from proxy.admission.destination import destination, model_of
from proxy.admission.routes import ApiRoute, route_of
from proxy.admission.tenants import Tenant
from proxy.conversations.identity import BadHeaderError, identify
from proxy.exchange.exchange import Exchange
from proxy.logs import log_request
from proxy.runtime import Runtime
from proxy.transport.client import Client, HungUpError, RefusalError
from proxy.transport.relay import relay_untouched
from proxy.transport.upstream import TRANSPORT_ERRORS, failure

_UPLOADS = ("multipart/", "application/octet-stream", "audio/", "image/", "video/")
_HUNG_UP = 499  # As nginx logs it.


class Gateway:
    def __init__(self, runtime: Runtime, scope: Scope, receive: Receive, send: Send, path: str) -> None:
        self._runtime = runtime
        self._client = client = Client(scope, receive, send, runtime.settings.idle_timeout)
        self._route: ApiRoute = route_of(client.method, path, "anthropic-version" in client.headers)
        self._tenant: Tenant | None = None
        self._exchange: Exchange | None = None
        self._url: httpx.URL | None = None
        self._trouble = ""

    async def serve(self) -> None:
        client, started = self._client, time.perf_counter()
        self._runtime.under_way.add(self)
        try:
            async with client.hangup:
                try:
                    await self._admit()
                finally:
                    client.stop_watching()
        except RefusalError as refusal:
            await self._refuse(refusal)
        except (HungUpError, *TRANSPORT_ERRORS) as error:
            url = self._exchange.target.url if self._exchange and hasattr(self._exchange, "target") else self._url
            if isinstance(error, HungUpError) or client.hangup.expired() or url is None:
                self._trouble, client.status = "client_hung_up", client.status or _HUNG_UP
            elif client.status:
                self._trouble = "upstream_cut"  # We return with the reply unfinished, so the client sees it cut too.
            else:
                await self._refuse(failure(error, url))
        finally:
            self._runtime.under_way.discard(self)
            self._report(time.perf_counter() - started)

    async def _admit(self) -> None:
        runtime, client = self._runtime, self._client
        if "websocket" in client.headers.get("upgrade", "").lower():
            raise RefusalError(426, "websocket_not_supported", "WebSocket is not relayed; use HTTP")
        self._tenant = tenant = runtime.tenants.admit(self._route.tenant, client.headers)
        if self._route.climbs:
            raise RefusalError(400, "bad_path", "a path cannot hold . or .. segments")
        if not (tenant.settings.max_concurrent or tenant.settings.requests_per_minute):
            await self._hand_on(tenant)
            return
        await tenant.limiter.enter(tenant.settings, runtime.settings.store_timeout)
        try:
            await self._hand_on(tenant)
        finally:
            tenant.limiter.running -= 1
            if tenant.settings.max_concurrent:
                await tenant.limiter.announce(runtime.settings.store_timeout)

    async def _hand_on(self, tenant: Tenant) -> None:
        if self._route.purpose == "relay":
            await self._relay(tenant)
            return
        try:
            identity = identify(self._client.headers)
        except BadHeaderError as error:
            raise RefusalError(400, "bad_header", str(error)) from error
        self._exchange = Exchange(self._runtime, self._client, self._route, tenant, identity)
        await self._exchange.run()

    async def _relay(self, tenant: Tenant) -> None:
        client, settings = self._client, self._runtime.settings
        has_body = client.headers.get("content-length", "0") != "0" or "transfer-encoding" in client.headers
        # An upload can be larger than any request to a model, and is passed on as it comes.
        kind = client.headers.get("content-type", "")
        may_name_a_model = "json" in kind or (tenant.settings.routes and not kind.startswith(_UPLOADS))
        is_upload = has_body and not may_name_a_model
        body = b"" if is_upload else await client.body(settings.max_body)
        model = model_of(client, self._route, body, settings.max_body) if tenant.settings.routes else ""
        target = destination(client, self._route, tenant.settings, model)
        self._url = target.url
        if is_upload:
            target.headers += [header for header in client.raw_headers if header[0] == b"content-length"]
        content = client.chunks() if is_upload else body
        upstreams = self._runtime.upstreams
        response = await upstreams.send(client.method, target, target.headers, content, settings.idle_timeout)
        try:
            await relay_untouched(client, response)
        finally:
            await response.aclose()

    async def _refuse(self, refusal: RefusalError) -> None:
        self._trouble = refusal.code
        if self._client.status:  # A later round has failed, and the stream is under way.
            await self._client.send(self._route.dialect.error_event(refusal.status, refusal.code, str(refusal)))
        else:
            await self._client.refuse(refusal, self._route.dialect)

    def _report(self, seconds: float) -> None:
        client, route, exchange = self._client, self._route, self._exchange
        tenant = self._tenant.name if self._tenant else ""
        self._runtime.metrics.count_response(tenant, route.purpose, client.status, seconds)
        line: dict[str, Any] = {"tenant": tenant, "dialect": route.dialect.name, "purpose": route.purpose}
        line |= {"status": client.status, "ms": round(seconds * 1000, 1)}
        if self._trouble:
            line["error"] = self._trouble
        if exchange:
            books, bill = exchange.books, exchange.books.bill
            line |= {"conversation": client.our_headers.get("x-agentbar-conversation"), "thread": bill.thread}
            line |= {"step": bill.step, "model": bill.model, "mode": bill.mode, "result": books.result}
            line |= {"reasons": books.reasons, "usage": bill.usage, "miss": bill.miss and bill.miss.cause}
        log_request(line)
