"""The upstream's responses to an attempt, and the one reply that the client gets of them."""

from abc import ABC, abstractmethod

from injectors.text import lazy
from proxy.dialects.base import Dialect
from proxy.dialects.streams import Withheld
from proxy.exchange.guards.gate import Gate
from proxy.exchange.guards.guard import Guard
from proxy.exchange.parsed_reply import ParsedReply
from proxy.ledger.records import Hidden
from proxy.transport.client import ClientConnection
from proxy.transport.response import MAX_REPLY_BYTES, RESHAPED, Response
from proxy.transport.round_trip import Shortcut
from proxy.transport.streams import StreamRelay
from proxy.wire.slices import Json

_BAD_GATEWAY = 502


class Round(ABC):
    """One response of the upstream on its way to the client. Each of the three kinds holds back the reply's end."""

    def __init__(self, client: ClientConnection, response: Response, dialect: Dialect) -> None:
        self.client = client
        self.dialect = dialect
        self.response = response

    @abstractmethod
    async def receive(self) -> None:
        """Reads the response, and passes on all of it that the client may have before the attempt is settled."""

    @abstractmethod
    def body(self) -> Json | None:
        """The reply as far as it has come; None where nothing can be said of it."""

    @lazy
    def parsed(self) -> ParsedReply | None:
        """For when no more of it will come."""
        return None if (body := self.body()) is None else ParsedReply(body, self.dialect)

    @property
    def is_whole(self) -> bool:
        return True

    async def drain(self) -> None:  # noqa: B027
        """Reads to the response's end, so that its connection can be used for another round."""

    async def make_way(self) -> None:  # noqa: B027
        """Ends a round that another follows. It can then no longer end the client's reply."""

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
        async for chunk in self.response:
            size += len(chunk)
            if size <= MAX_REPLY_BYTES:
                pieces.append(chunk)
            if size == length:
                self._last_chunk = chunk
                continue
            if not self.client.status:
                await self.client.start(self.response.status, self.response.headers_for_client())
            await self.client.send(chunk)
        self._body = self.dialect.read_reply(self.response.decoded(b"".join(pieces)))

    def body(self) -> Json | None:
        return self._body

    async def finish(self, merged: Json | None, words: str) -> None:
        if self.client.status:
            await self.client.finish(self._last_chunk)
        else:
            headers = self.response.headers_for_client(b"content-length")
            await self.client.answer(self.response.status, headers, self._last_chunk)


class BufferedRound(Round):
    """A whole reply or a refusal, which the client gets only if no other round follows."""

    _data: bytes | None = None

    async def receive(self) -> None:
        self._data = await self.response.read()

    def text(self) -> bytes:
        return self.response.decoded(self._data or b"")

    def body(self) -> Json | None:
        if self._data is None:
            return None
        return self.dialect.read_reply(self.text())

    async def finish(self, merged: Json | None, words: str) -> None:
        if merged is None:
            headers, data = self.response.headers_for_client(b"content-length"), self._data or b""
        else:
            headers, data = self.response.headers_for_client(*RESHAPED), self.dialect.write_reply(merged, self.text())
        await self.client.answer(self.response.status, headers, data)


class StreamedRound(Round):
    """A stream, passed on up to the event that ends it."""

    def __init__(
        self,
        client: ClientConnection,
        response: Response,
        dialect: Dialect,
        relay: StreamRelay,
        guard: Guard | None,
    ) -> None:
        super().__init__(client, response, dialect)
        self._gate = Gate(guard, dialect) if guard else None
        response.decode_stream()
        self._chunks = self._gate.passing(response) if self._gate else response
        self._relay = relay
        self._held = b""

    async def receive(self) -> None:
        if not self.client.status:
            await self.client.start(self.response.status, self.response.headers_for_client())
        self.response.allow_shortcut(self._shortcut)
        self.client.has_whole_reply = self._relay.has_relayed_all
        try:
            self._held = await self._relay.until_end(self.client, self._chunks)
        finally:
            self.client.has_whole_reply = None

    def body(self) -> Json | None:
        return self._relay.body()

    @property
    def is_whole(self) -> bool:
        return self._relay.is_whole

    async def make_way(self) -> None:
        await self.client.send(self._held + self._relay.next_round())

    async def drain(self) -> None:
        await anext(self._chunks, None)

    async def finish(self, merged: Json | None, words: str) -> None:
        await self.client.send(self._held + self._relay.closing(merged, words) + self._relay.rest())
        async for chunk in self._chunks:
            await self.client.send(chunk)
        await self.client.finish()

    def _shortcut(self) -> Shortcut | None:
        return self._gate.shortcut() if self._gate and not self._gate.is_empty else self._relay.shortcut(self.client)


def is_empty(body: Json, dialect: Dialect) -> bool:
    """The reply holds no words, reasoning, call or anything else, as far as it has come."""
    return all(part.kind == "text" and not part.text.strip() for part in dialect.parts_in(body))


class Reply:
    """How the upstream has answered one attempt so far: its rounds, merged without the calls that are withheld."""

    def __init__(self, dialect: Dialect, withheld: Withheld) -> None:
        self.last_status = 0
        """0 where the last round gave none."""
        self.rounds: list[Json] = []
        self.stated_costs: list[float | None] = []
        """What each round's headers said that it cost."""
        self.merged = ParsedReply({}, dialect)
        """The one reply that the client gets."""
        self.is_rewritten = False
        """The client cannot have the last round as it came."""
        self.merger = dialect.merger(withheld)
        """Merges the events of a stream."""
        self.last_words = ""
        """Ours, with which `merged` ends."""
        self.hidden: Hidden | None = None
        self._dialect, self._withheld = dialect, withheld
        self._has_ended = self._has_failed = False

    @property
    def broke_off(self) -> bool:
        """It began well and ended in an error. The client may keep what came."""
        return self._has_failed and 200 <= self.last_status < 300

    @property
    def answered(self) -> bool:
        return not self._has_failed and 200 <= self.last_status < 300

    @property
    def status(self) -> int:
        return _BAD_GATEWAY if self.broke_off else self.last_status

    @property
    def complete(self) -> bool:
        is_pending = bool(self.rounds) and self.rounds[-1].get("status") in ("queued", "in_progress")
        return self._has_ended and not (is_pending or self.broke_off)

    def add(self, reply: ParsedReply, stated_cost: float | None) -> None:
        dialect, withheld = self._dialect, self._withheld
        self.rounds.append(reply.body)
        self.stated_costs.append(stated_cost)
        self._has_failed = dialect.has_failed(reply.body)
        if not self.is_rewritten:
            self.merged = reply
        shows_withheld = bool(withheld) and (
            dialect.shows_tools(reply.body, withheld.served)
            or any(withheld.hides(call.tool, number) for number, call in enumerate(reply.call_parts))
        )
        if len(self.rounds) > 1 or shows_withheld or not self.merger.intact:
            self.merged, self.is_rewritten = ParsedReply(dialect.merge(self.rounds, withheld), dialect), True
        if shows_withheld and withheld.guarded:
            self.merger.intact = False  # A server may tell of a call only in the event that ends its stream.

    def end(self, last_words: str) -> None:
        self._has_ended = True
        if last_words and self.is_rewritten and self.merged.body:
            self.merged = ParsedReply(self._dialect.with_words(self.merged.body, last_words), self._dialect)
            self.last_words = last_words
