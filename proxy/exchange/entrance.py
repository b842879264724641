"""The entrance for API traffic: admits a request, hands it on, and answers whatever goes wrong."""

from contextlib import closing

from msgspec.structs import replace
from starlette.types import Receive, Scope, Send

from proxy.accounting.prices import cost_of
from proxy.accounting.relayed import ReplyEnd
from proxy.admission.destination import destination, model_of
from proxy.admission.keys import keys_in_query
from proxy.admission.routes import ApiRoute, route_of
from proxy.admission.tenants import Admitted, admit
from proxy.config.tenant import GOOGLE_KEY_HEADER
from proxy.dialects.base import THREAD_NOT_FOUND
from proxy.dialects.usage import cost_in_headers
from proxy.exchange.exchange import handle
from proxy.exchange.guards.budget import Meter
from proxy.exchange.guards.guard import cannot_guard
from proxy.exchange.report import Report
from proxy.ledger.ledger import Ledger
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
        async with client.hangup:
            with client.attended():
                await _hand_on(admit(client, route, runtime.tenants), runtime, report)
    except RefusalError as refusal:
        if refusal.code == "overloaded":
            await client.drain_if_closing(runtime.settings.max_body)
        await _refuse(refusal, client, route, report)
    except (HungUpError, *TRANSPORT_ERRORS) as error:
        if isinstance(error, HungUpError) or client.hangup.expired() or report.url is None:
            report.trouble = "client_stalled" if client.has_stalled else "client_hung_up"
            client.status = client.status or _HUNG_UP
        elif client.status:
            report.trouble = "upstream_cut"  # We return with the reply unfinished, so the client sees it cut too.
        else:
            await _refuse(failure(error, report.url), client, route, report)
    finally:
        runtime.under_way.discard(client)
        report.close()


async def _hand_on(admitted: Admitted, runtime: Runtime, report: Report) -> None:
    report.tenant = admitted.tenant.name
    report.note_labels(admitted.tenant.settings.labels)
    await admitted.client.make_room(_first_weight(admitted, runtime.settings.max_body))
    async with admitted.tenant.limiter.counting(admitted.tenant.settings, runtime.settings.store_timeout):
        is_relayed = admitted.route.purpose == "relay" or admitted.is_signed
        await (_pass_through if is_relayed else handle)(admitted, runtime, report)


def _first_weight(admitted: Admitted, max_body: int) -> int:
    """What a request is expected to hold, going by its head. A body that is too large is never held."""
    declared = admitted.client.declared_bytes
    if _is_upload(admitted):
        return min(declared or _UPLOAD_BYTES, _UPLOAD_BYTES)
    return declared if declared and declared <= max_body else 0


def _is_upload(admitted: Admitted) -> bool:
    """An upload can be larger than any request to a model, and is passed on as it comes."""
    client, route, tenant = admitted
    if route.purpose != "relay" or client.declared_bytes == 0 or route.generates:
        return False
    kind = client.headers.get("content-type", "")
    return not ("json" in kind or (tenant.settings.routes and not kind.startswith(_UPLOADS)))


async def _send_on(admitted: Admitted, runtime: Runtime, report: Report) -> tuple[Response, Meter | None]:
    client, route, tenant = admitted
    settings, is_upload = runtime.settings, _is_upload(admitted)
    body = b"" if is_upload else await client.body(settings.max_body)
    is_billed = route.is_billed(client.method)
    model = model_of(client, route, body, settings.max_body) if tenant.settings.routes or is_billed else ""
    report.stats = RequestStats(model=model) if is_billed else None
    if route.generates:
        report.note("signed" if admitted.is_signed else "relay_only")
    target = destination(client, route, tenant.settings, model)
    report.url = target.url
    meter = None
    if is_billed and tenant.settings.budgets:
        ledger = Ledger(runtime.ledger_cache, tenant.name, settings.store_timeout, report.note_store_error)
        meter = Meter(tenant.settings, ledger, report, target.url.host, len(body))
        report.note_relayed(tenant.settings, model)
        await meter.admit_relayed(model, runtime.clock())
    if is_upload:
        target.headers += [header for header in client.raw_headers if header[0] == b"content-length"]
    content = client.chunks() if is_upload else body
    response = await runtime.upstreams.send(client.method, target, target.headers, content, settings.idle_timeout)
    report.upstream_status = response.status
    if admitted.is_signed and response.status in (401, 403):
        await _check_signature(response)
    return response, meter


async def _pass_through(admitted: Admitted, runtime: Runtime, report: Report) -> None:
    """Relays a request that we do not read: it is not one to a model, its format is none of ours, or it is signed."""
    client, route, tenant = admitted
    is_open = route.is_among(client.method, tenant.settings.allow_routes)
    if route.reaches_a_model(client.method) and tenant.is_guarded and not is_open:
        cure = f'send it in an API that agentbar reads, or let it pass with allow_routes = ["POST {route.written}"]'
        raise cannot_guard(400, f"this request could only be relayed; {cure}")
    response, meter = await _send_on(admitted, runtime, report)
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
                cost = cost_of(usage, [stats.model], report.url.host, tenant.settings, runtime.clock())
                report.stats = replace(stats, usage=usage, cost=cost)
            if meter:
                await meter.charge()
        await client.finish()


async def _refuse(refusal: RefusalError, client: ClientConnection, route: ApiRoute, report: Report) -> None:
    report.trouble = refusal.code
    if refusal.code == THREAD_NOT_FOUND:
        report.stats = None  # It is no error: the client sends the same step again, and that is counted.
    elif report.tenant and route.is_billed(client.method):
        report.stats = report.stats or RequestStats()
        report.is_rejected = not (report.upstream_status or report.stats.usage or refusal.code.startswith("upstream_"))
    if client.status:  # A later round has failed, and the stream is under way.
        await client.send(route.dialect.error_event(refusal.status, refusal.code, str(refusal)))
    else:
        await client.refuse(refusal, route.dialect)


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
