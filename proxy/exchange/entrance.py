"""The entrance for API traffic: admits a request, hands it on, and answers whatever goes wrong."""

from contextlib import closing

from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from proxy.accounting.prices import cost_of
from proxy.accounting.relayed import ReplyEnd
from proxy.admission.destination import model_of
from proxy.admission.keys import keys_in_query
from proxy.admission.routes import ApiRoute, route_of
from proxy.config.tenant import GOOGLE_KEY_HEADER
from proxy.dialects.base import THREAD_NOT_FOUND
from proxy.dialects.usage import cost_in_headers
from proxy.exchange.exchange import Exchange
from proxy.exchange.guards.budget import Meter
from proxy.exchange.guards.guard import cannot_guard
from proxy.exchange.report import Report
from proxy.ledger.records import RequestStats
from proxy.runtime import Runtime
from proxy.transport.client import ClientConnection, HungUpError, RefusalError
from proxy.transport.response import Response
from proxy.transport.upstream import TRANSPORT_ERRORS, failure

_UPLOADS = ("multipart/", "application/octet-stream", "audio/", "image/", "video/")
_UPLOAD_BYTES = 512 << 10  # What the buffers on its way hold of an upload.
_HUNG_UP = 499  # As nginx logs it.


async def serve(runtime: Runtime, scope: Scope, receive: Receive, send: Send, path: str) -> None:
    client = ClientConnection(scope, receive, send, runtime.settings.idle_timeout, runtime.budget.share())
    has_googles_key = GOOGLE_KEY_HEADER in client.headers or bool(keys_in_query(client.query))
    route = route_of(client.method, path, "anthropic-version" in client.headers, has_googles_key)
    report = Report(runtime, client, route)
    runtime.under_way.add(client)
    try:
        with client:
            await _hand_on(Exchange(client, route, runtime.tenants.admit(client, route), runtime, report))
    except RefusalError as refusal:
        refusal.__traceback__ = None  # A frame that holds it would keep the body until the collector came.
        if refusal.code == "overloaded":
            await client.drain_if_closing(runtime.settings.max_body)
        await _refuse(refusal, client, route, report)
    except (HungUpError, *TRANSPORT_ERRORS) as error:
        if isinstance(error, HungUpError) or report.url is None:
            report.trouble = str(error) if isinstance(error, HungUpError) else "client_hung_up"
            client.status = client.status or _HUNG_UP
        elif client.status:
            report.trouble = "upstream_cut"  # We return with the reply unfinished, so the client sees it cut too.
        else:
            await _refuse(failure(error, report.url), client, route, report)
    finally:
        runtime.under_way.discard(client)
        report.close()


async def _hand_on(exchange: Exchange) -> None:
    tenant, declared = exchange.tenant, exchange.client.declared_bytes or 0
    exchange.report.note_tenant(tenant.name, tenant.settings.labels)
    if _is_upload(exchange):
        await exchange.client.make_room(min(declared or _UPLOAD_BYTES, _UPLOAD_BYTES))
    else:
        await exchange.client.make_room(declared if declared <= exchange.max_body else 0)  # Or it is never held.
    answer = _pass_through if exchange.route.purpose == "relay" or exchange.is_signed else Exchange.handle
    if tenant.settings.max_concurrent or tenant.settings.requests_per_minute:
        async with tenant.limiter.counting(tenant.settings, exchange.runtime.settings.store_timeout):
            await answer(exchange)
    else:
        await answer(exchange)


def _is_upload(exchange: Exchange) -> bool:
    """An upload can be larger than any request to a model, and is passed on as it comes."""
    if exchange.route.purpose != "relay" or exchange.client.declared_bytes == 0 or exchange.route.generates:
        return False
    kind = exchange.client.headers.get("content-type", "")
    return not ("json" in kind or (exchange.tenant.settings.routes and not kind.startswith(_UPLOADS)))


async def _pass_through(exchange: Exchange) -> None:
    """Relays a request that we do not read: it is not one to a model, its format is none of ours, or it is signed."""
    client, route, tenant, report = exchange.client, exchange.route, exchange.tenant, exchange.report
    is_open = route.is_among(client.method, tenant.settings.allow_routes)
    if route.reaches_a_model(client.method) and tenant.is_guarded and not is_open:
        cure = f'send it in an API that agentbar reads, or let it pass with allow_routes = ["POST {route.written}"]'
        raise cannot_guard(400, f"this request could only be relayed; {cure}")
    response, meter = await _send_on(exchange)
    client.share.give_back()
    stats, end = report.stats, ReplyEnd(response.header(b"content-encoding"))
    with closing(response):
        try:
            await client.start(response.status, response.headers_for_client())
            async for chunk in response:
                await client.send(chunk)
                if stats:
                    end.feed(chunk)
        finally:  # A reply that began is paid for, though it was cut.
            if stats and report.url and response.is_success:
                usage = end.usage(cost_in_headers(response.header))
                cost = cost_of(usage, [stats.model], report.url.host, tenant.settings, exchange.runtime.clock())
                report.stats = replace(stats, usage=usage, cost=cost)
            if meter:
                await meter.charge()
        await client.finish()


async def _send_on(exchange: Exchange) -> tuple[Response, Meter | None]:
    client, route, runtime, report = exchange.client, exchange.route, exchange.runtime, exchange.report
    settings, is_upload, is_billed = exchange.tenant.settings, _is_upload(exchange), route.is_billed(client.method)
    body = b"" if is_upload else await client.body(exchange.max_body)
    model = model_of(client, route, body, exchange.max_body) if settings.routes or is_billed else ""
    report.stats = RequestStats(model=model) if is_billed else None
    if route.generates:
        report.note("signed" if exchange.is_signed else "relay_only")
    target, meter = exchange.destination(model), None
    if is_billed and settings.budgets:
        meter = Meter(settings, exchange.ledger, report, target.url.host, len(body))
        report.note_relayed(settings, model)
        await meter.admit_relayed(model, runtime.clock())
    if is_upload:
        target.headers += [header for header in client.raw_headers if header[0] == b"content-length"]
    content, seconds = client if is_upload else body, runtime.settings.idle_timeout
    response = await runtime.upstreams.send(client.method, target, target.headers, content, seconds)
    report.upstream_status = response.status
    if exchange.is_signed and response.status in (401, 403):
        await _check_signature(response)
    return response, meter


async def _refuse(refusal: RefusalError, client: ClientConnection, route: ApiRoute, report: Report) -> None:
    report.trouble = refusal.code
    if refusal.code == THREAD_NOT_FOUND:
        report.stats = None  # It is no error: the client sends the same step again, and that is counted.
    elif report.tenant and route.is_billed(client.method):
        report.stats = report.stats or RequestStats()
        report.is_rejected = not (report.upstream_status or report.stats.usage or refusal.code.startswith("upstream_"))
    if not client.status:
        await client.refuse(refusal, route.dialect)
    elif route.purpose != "relay":  # A later round has failed, and the stream is under way.
        await client.send(route.dialect.error_event(refusal.status, refusal.code, str(refusal)))


async def _check_signature(response: Response) -> None:
    """Raises RefusalError where a SigV4 signature did not match, since AWS's own error names no cure."""
    response.put_back(data := await response.read())
    complaint = response.header(b"x-amzn-errortype").encode() + response.decoded(data)
    if b"signature" in complaint.lower() and b"expired" not in complaint.lower():
        raise RefusalError(
            403,
            "signature_not_relayable",
            "the upstream refused the request's AWS signature. SigV4 covers the host, so a request that is signed for "
            "this proxy's address is not valid at the upstream's. Send a bearer key instead (for Bedrock, "
            "AWS_BEARER_TOKEN_BEDROCK), or sign behind agentbar",
        )
