"""Reads a hidden round before the client sees any of it, so that it can still be dropped, or made a call."""

import time

from proxy.dialects.base import Dialect
from proxy.exchange.forced_call import ForcedCall
from proxy.exchange.guards.gate import KEEP_ALIVE_SECONDS
from proxy.exchange.guards.guard import cannot_guard
from proxy.exchange.rounds import is_empty
from proxy.transport.client import ClientConnection
from proxy.transport.response import MAX_REPLY_BYTES, RESHAPED, Response
from proxy.wire.slices import Json, write
from proxy.wire.sse import EventSplitter, data_of


async def look_ahead(
    response: Response, dialect: Dialect, client: ClientConnection, forced: ForcedCall | None
) -> Response:
    """The response as the client may have it. One that fails before it has anything to show becomes a 500."""
    if response.is_readable_stream:
        return await _in_stream(response, dialect, client, forced)
    data = response.decoded(await response.read())
    body = dialect.read_reply(data)
    if response.is_success and (client.status or not body or dialect.has_failed(body)):
        return _failure(body)
    made = forced and forced.made_of(body)
    headers = response.headers_for_client(*RESHAPED)
    return Response.whole(response.status, headers, dialect.write_reply(made, data) if made else data)


async def _in_stream(
    response: Response, dialect: Dialect, client: ClientConnection, forced: ForcedCall | None
) -> Response:
    """Holds a stream up to its first words. A call is held whole, and so are words that may be its arguments."""
    response.decode_stream()
    watcher, splitter, held, heard_at = dialect.watcher(), EventSplitter(), bytearray(), time.monotonic()
    async for chunk in response:
        held += chunk
        if len(held) > MAX_REPLY_BYTES:
            raise cannot_guard(502, "the upstream's reply is too large to read")
        for event in splitter.feed(chunk):
            watcher.see_data(data_of(event))
        if not (forced or watcher.call_count or is_empty(watcher.body(), dialect)):
            break
        if client.status and time.monotonic() - heard_at >= KEEP_ALIVE_SECONDS:
            heard_at = time.monotonic()
            await client.send(dialect.keep_alive)
    else:
        watcher.see_data(data_of(bytes(splitter.rest)))  # A last event may lack its blank line.
        if not watcher.is_whole:
            return _failure(watcher.body())
    if dialect.has_failed(body := watcher.body()):
        return _failure(body)
    made = forced and forced.made_of(body)
    response.put_back(dialect.as_stream(made) if made else bytes(held))
    return response


def _failure(body: Json) -> Response:
    error = body.get("error") or {"message": "the reply was cut short, or could not be read"}
    return Response.whole(500, [(b"content-type", b"application/json")], write({"error": error}))
