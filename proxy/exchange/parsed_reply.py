"""A reply's messages and calls, read once for the guard, the merger and the ledger."""

from injectors.calls import Call
from injectors.text import lazy
from proxy.conversations.events import call_event
from proxy.dialects.base import Dialect
from proxy.dialects.parts import Message, Part
from proxy.wire.slices import Json


class ParsedReply:
    def __init__(self, body: Json, dialect: Dialect) -> None:
        self.body, self._dialect = body, dialect
        self.judged: dict[int, Call] = {}
        """By number, the calls that a guard has read already."""

    @lazy
    def messages(self) -> list[Message]:
        return [self._dialect.parse_item(item) for item in self._dialect.reply_items(self.body)]

    @lazy
    def call_parts(self) -> list[Part]:
        return [part for message in self.messages for part in message.parts if part.kind == "call"]

    def calls(self) -> list[Call]:
        return [self.judged.get(number) or call_event(part) for number, part in enumerate(self.call_parts)]
