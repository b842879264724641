"""Brings the reply to the client, through hidden rounds if there are any, and settles before its last byte."""

from collections.abc import Awaitable, Callable

import httpx

from proxy.dialects.base import Dialect
from proxy.exchange.bookkeeping import Bookkeeping
from proxy.exchange.served_tools import Rounds
from proxy.planning.outgoing import Outgoing
from proxy.transport.client import Client, RefusalError
from proxy.transport.relay import (
    StreamRelay,
    decoded,
    header,
    is_stream,
    raw_chunks,
    relay_body,
    reply_headers,
    whole_body,
)
from proxy.wire.slices import Json, decode_object, write

REFUSED = (400, 422)
_DECODED_AS_IT_COMES = ("", "identity", "gzip", "deflate", "br")  # By httpx. We ask for identity.
_RESHAPED = (b"content-length", b"content-encoding")


class Delivery:
    def __init__(
        self,
        client: Client,
        dialect: Dialect,
        books: Bookkeeping,
        send: Callable[[Outgoing], Awaitable[httpx.Response]],
        rounds: Rounds | None,
    ) -> None:
        self._client = client
        self._dialect = dialect
        self._books = books
        self._ending = books.ending
        self._send = send
        self._rounds = rounds

    async def deliver(self, response: httpx.Response, hides_usage: bool) -> None:
        if is_stream(response) and header(response, b"content-encoding").lower() in _DECODED_AS_IT_COMES:
            await self._stream(response, hides_usage)
        elif self._rounds:
            await self._merged(response)
        else:
            await relay_body(self._client, response, self._settle_whole)

    async def _stream(self, response: httpx.Response, hides_usage: bool) -> None:
        client, merger = self._client, self._dialect.merger(self._rounds.ours) if self._rounds else None
        await client.start(response.status_code, reply_headers(response, *_RESHAPED))
        while True:
            chunks = response.aiter_bytes() if "content-encoding" in response.headers else raw_chunks(response)
            stream = StreamRelay(self._dialect, hides_usage, merger)
            try:
                held = await stream.until_end(client, chunks)
            finally:  # A stream that is cut, at one end or the other, counts as far as it came.
                self._take(stream.body())
            if not (merger and (outgoing := self._next_round(stream.is_whole))):
                break
            await client.send(held)
            merger.next_round()
            await anext(chunks, None)  # Read to its end, so that the connection can be used again.
            if not is_stream(response := await self._send_round(outgoing)):
                cause = decode_object(decoded(response, await whole_body(response))).get("error") or ""
                message = f"the upstream answered a later round with {response.status_code} {write(cause).decode()}"
                raise RefusalError(502, "round_failed", message[:2000])
        self._ending.complete = True
        await self._books.settle()
        await client.send(stream.in_order(held, merger.close(self._ending.reply) if merger else b""))
        async for chunk in chunks:
            await client.send(chunk)
        await client.finish()

    async def _merged(self, response: httpx.Response) -> None:
        data = await whole_body(response)
        while response.is_success:
            self._take(decode_object(decoded(response, data)))
            if not (outgoing := self._next_round()):
                break
            data = await whole_body(response := await self._send_round(outgoing))
        self._ending.complete = True
        await self._books.settle()
        if response.is_success and self._rounds and self._rounds.must_be_merged:
            headers, data = reply_headers(response, *_RESHAPED), write(self._ending.reply)
        else:
            headers = reply_headers(response, b"content-length")
        await self._client.answer(response.status_code, headers, data)

    async def _settle_whole(self, body: Json) -> None:
        if 200 <= self._ending.status < 300:
            self._take(body)
        self._ending.complete = body.get("status") not in ("queued", "in_progress")
        await self._books.settle()

    def _take(self, body: Json) -> None:
        self._ending.rounds.append(body)
        self._ending.reply = self._dialect.merge(self._ending.rounds, self._rounds.ours) if self._rounds else body

    async def _send_round(self, outgoing: Outgoing) -> httpx.Response:
        response = await self._send(outgoing)
        if response.status_code in REFUSED and self._rounds and (again := self._rounds.retreat()):
            self._books.note("resent")
            response = await self._send(again)
        return response

    def _next_round(self, is_whole: bool = True) -> Outgoing | None:
        if not self._rounds:
            return None
        outgoing = self._rounds.take(self._ending.rounds[-1], is_whole)
        self._ending.hidden = self._rounds.hidden()
        return outgoing
