"""Makes a call of a reply whose words were held to a tool's schema, for servers that ignore `tool_choice`."""

from typing import NamedTuple

from proxy.dialects.base import Dialect
from proxy.dialects.metadata import ended_by_choice
from proxy.dialects.parts import Part, parse_arguments, words_of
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
