"""Makes a call of a reply whose words were held to a tool's schema, for servers that ignore `tool_choice`."""

import time
from collections.abc import AsyncIterator
from typing import NamedTuple

from proxy.dialects.base import Dialect
from proxy.dialects.metadata import ended_by_choice
from proxy.dialects.parts import Part, parse_arguments, words_of
from proxy.exchange.guards.gate import KEEP_ALIVE_SECONDS
from proxy.exchange.guards.guard import cannot_guard
from proxy.transport.response import MAX_REPLY_BYTES
from proxy.wire.slices import Json


class ForcedCall(NamedTuple):
    dialect: Dialect
    tool: str
    id: str

    def made_of(self, body: Json) -> Json | None:
        """The reply with its words as the call. None where they are no arguments, or it has a call already."""
        dialect = self.dialect
        if dialect.calls_in(body) or not ended_by_choice(body, dialect.name):
            return None
        words = words_of([part for item in dialect.reply_items(body) for part in dialect.parse_item(item).parts])
        # The grammar of llama.cpp allows a thought first, and a fence.
        text = words.rpartition("</think>")[2].strip().removeprefix("```json").strip("`")
        if not text.strip() or not isinstance(arguments := parse_arguments(text), dict):
            return None
        return dialect.with_call(body, Part("call", id=self.id, name=self.tool, value=arguments))

    async def in_stream(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """Holds the whole round back, since only its end shows whether its words are for the client."""
        held, heard_at = bytearray(), time.monotonic()
        async for chunk in chunks:
            held += chunk
            if len(held) > MAX_REPLY_BYTES:
                raise cannot_guard(502, "the upstream's reply is too large to read")
            if time.monotonic() - heard_at >= KEEP_ALIVE_SECONDS:
                heard_at = time.monotonic()
                yield self.dialect.keep_alive
        made = self.made_of(self.dialect.reply_in_stream(bytes(held)))
        yield self.dialect.as_stream(made) if made else bytes(held)
