"""Reads a request to a model. What we cannot read goes on as it came."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from proxy.admission.destination import destination, model_of
from proxy.admission.gateway import Admitted
from proxy.admission.keys import keys_in_query
from proxy.conversations.facts import BadFactError
from proxy.conversations.identity import BadHeaderError, Identity, identify
from proxy.conversations.request import InPath, ModelRequest
from proxy.exchange.report import Report
from proxy.history.prefixes import LONG_BYTES
from proxy.ledger.records import RequestStats
from proxy.long_work import LONG_WORK_BYTES
from proxy.runtime import Runtime
from proxy.transport.client import Client, RefusalError, too_large
from proxy.transport.upstream import Destination
from proxy.wire.compression import TooLargeError, decompress
from proxy.wire.slices import TooComplexError, UnreadableError

_USUAL_RATIO = 16  # Few histories are compressed further.


@contextmanager
def or_as_it_came(report: Report) -> Iterator[None]:
    """Ends the work on a request that we cannot read, or that meets a fault of ours, and says why."""
    try:
        yield
    except BadFactError as error:
        raise RefusalError(400, "bad_header", f"X-Agentbar-Facts: {error}") from error
    except RefusalError:
        raise
    except (UnreadableError, RecursionError) as error:
        report.note("too_complex" if isinstance(error, TooComplexError) else "unreadable")
    except Exception as error:
        report.fail_open(error)


async def read(admitted: Admitted, runtime: Runtime, report: Report) -> tuple[bytes, ModelRequest | None]:
    """The body as it came, and the request in it if we can read that. Raises RefusalError."""
    try:
        identity = identify(admitted.client.headers, keys_in_query(admitted.client.query))
    except BadHeaderError as error:
        raise RefusalError(400, "bad_header", str(error)) from error
    body = await admitted.client.body(runtime.settings.max_body)
    report.stats = RequestStats()
    request = None
    with or_as_it_came(report):
        request = await _parse(body, identity, admitted, runtime)
    return body, request


def aim(admitted: Admitted, body: bytes, request: ModelRequest | None, max_body: int, report: Report) -> Destination:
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
    plain = await _decompressed(body, encoding, client, runtime) if encoding else body
    seen = runtime.reader.recognise(plain, route.dialect, tenant.name)
    job = partial(runtime.reader.read_recognised, seen, identity, route.purpose, InPath(route.model, route.streams))
    return await runtime.long_work.run(job, is_long=seen.new_bytes >= LONG_WORK_BYTES)


async def _decompressed(body: bytes, encoding: str, client: Client, runtime: Runtime) -> bytes:
    """The plain body. Room is made for it first: for a usual size, and for the largest if that is too little."""
    max_body = runtime.settings.max_body
    try:
        for limit in sorted({min(len(body) * _USUAL_RATIO, max_body), max_body}):
            await client.make_room(len(body) + limit)
            with suppress(TooLargeError):
                job = partial(decompress, body, encoding, limit)
                plain = await runtime.long_work.run(job, is_long=limit >= _USUAL_RATIO * LONG_WORK_BYTES)
                client.share.keep(len(body) + len(plain))
                return plain
    except UnreadableError:
        client.share.keep(len(body))
        raise
    raise too_large(max_body)
