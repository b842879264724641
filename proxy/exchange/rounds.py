"""One response of the upstream on its way to the client, in three kinds. Each holds back the end of the reply."""

from abc import ABC, abstractmethod

from proxy.dialects.base import Dialect
from proxy.exchange.guards.gate import Gate
from proxy.exchange.guards.guard import Guard
from proxy.transport.client import Client
from proxy.transport.response import MAX_REPLY_BYTES, Response, decoded, decoded_chunks, reply_headers, whole_body
from proxy.transport.streams import StreamRelay
from proxy.transport.tap import Shortcut
from proxy.wire.compression import can_decode
from proxy.wire.slices import Json

_RESHAPED = (b"content-length", b"content-encoding")


def is_readable_stream(response: Response) -> bool:
    return response.is_stream and can_decode(response.header(b"content-encoding") or "identity")


class Round(ABC):
    def __init__(self, client: Client, response: Response, dialect: Dialect) -> None:
        self.client = client
        self.dialect = dialect
        self.response = response

    @abstractmethod
    async def receive(self) -> None:
        """Reads the response, and passes on all of it that the client may have before the attempt is settled."""

    @abstractmethod
    def body(self) -> Json | None:
        """The reply as far as it has come; None where nothing can be said of it."""

    @property
    def is_whole(self) -> bool:
        return True

    async def make_way(self) -> None:  # noqa: B027
        """Ends a round that another follows."""

    @abstractmethod
    async def finish(self, merged: Json | None, words: str) -> None:
        """Ends the client's reply. `merged` is what that must tell, where it is not this round as it came.

        `words` are ours, with which `merged` ends.
        """


class RelayedRound(Round):
    """A whole reply that nothing follows up. It is passed on as it comes, but for its last chunk."""

    _body: Json | None = None
    _last_chunk = b""

    async def receive(self) -> None:
        declared = self.response.header(b"content-length")
        length = int(declared) if declared.isdecimal() else None
        pieces, size = [], 0
        async for chunk in self.response.chunks:
            size += len(chunk)
            if size <= MAX_REPLY_BYTES:
                pieces.append(chunk)
            if size == length:
                self._last_chunk = chunk
                continue
            await self._start()
            await self.client.send(chunk)
        self._body = self.dialect.read_reply(decoded(self.response, b"".join(pieces)))

    def body(self) -> Json | None:
        return self._body

    async def finish(self, merged: Json | None, words: str) -> None:
        await self._start()
        await self.client.finish(self._last_chunk)

    async def _start(self) -> None:
        if not self.client.status:
            await self.client.start(self.response.status, reply_headers(self.response))


class BufferedRound(Round):
    """A whole reply or a refusal, which the client gets only if no other round follows."""

    _data: bytes | None = None

    async def receive(self) -> None:
        self._data = await whole_body(self.response)

    def text(self) -> bytes:
        return decoded(self.response, self._data or b"")

    def body(self) -> Json | None:
        return None if self._data is None else self.dialect.read_reply(self.text())

    async def finish(self, merged: Json | None, words: str) -> None:
        if merged is None:
            headers, data = reply_headers(self.response, b"content-length"), self._data or b""
        else:
            headers, data = reply_headers(self.response, *_RESHAPED), self.dialect.write_reply(merged, self.text())
        await self.client.answer(self.response.status, headers, data)


class StreamedRound(Round):
    """A stream, passed on up to the event that ends it."""

    def __init__(
        self, client: Client, response: Response, dialect: Dialect, relay: StreamRelay, guard: Guard | None
    ) -> None:
        super().__init__(client, response, dialect)
        self._gate = Gate(guard, dialect) if guard else None
        self._chunks = self._gate.passing(decoded_chunks(response)) if self._gate else decoded_chunks(response)
        self._relay = relay
        self._held = b""

    async def receive(self) -> None:
        if not self.client.status:
            await self.client.start(self.response.status, reply_headers(self.response, *_RESHAPED))
        if not self.response.header(b"content-encoding"):
            self.response.allow_shortcut(self._shortcut)
        self._held = await self._relay.until_end(self.client, self._chunks)

    def body(self) -> Json | None:
        return self._relay.body()

    @property
    def is_whole(self) -> bool:
        return self._relay.is_whole

    async def make_way(self) -> None:
        await self.client.send(self._held)
        self._relay.next_round()
        await anext(self._chunks, None)  # Read to its end, so that the connection can be used again.

    async def finish(self, merged: Json | None, words: str) -> None:
        await self.client.send(self._held + self._relay.closing(merged, words) + self._relay.rest())
        async for chunk in self._chunks:
            await self.client.send(chunk)
        await self.client.finish()

    def _shortcut(self) -> Shortcut | None:
        return self._relay.shortcut(self.client) if not self._gate or self._gate.is_empty else None
