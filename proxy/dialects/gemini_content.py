"""Edits Gemini's contents and function responses, leaving every other byte as it came."""

from collections.abc import Callable

from msgspec import Raw

from proxy.dialects.gemini_parts import spelled, text_key
from proxy.wire.content import Content
from proxy.wire.slices import decode_object, opens_with, raw, slice_object

# For a response that has no text. `output` or `error` would change what counts as the result.
_OUR_KEY = "agentbar_note"


class Parts(Content):
    def __init__(self, holder: Raw) -> None:
        fields = slice_object(holder)
        is_lone = opens_with(fields.get("parts"), b"{")
        super().__init__(raw(fields | {"parts": [fields["parts"]]}) if is_lone else holder, "parts")

    def text_part(self, text: str) -> Raw:
        return raw({"text": text})


class _Response(Content):
    """A function's response, as the one text in it that takes ours."""

    def __init__(self, response: Raw) -> None:
        self.key = text_key(decode_object(response)) or _OUR_KEY
        self.is_replaced = False
        super().__init__(response, self.key)

    def append(self, text: str) -> None:
        super().append(text if self.key in self._fields else text.lstrip())

    def replace(self, text: str) -> None:
        self.is_replaced = True
        super().__init__(raw({}), "output" if self.key == _OUR_KEY else self.key)
        super().replace(text)


def is_response(part: Raw) -> bool:
    fields = slice_object(part) if opens_with(part, b"{") else {}
    return opens_with(fields.get(spelled(fields, "functionResponse")), b"{")


def edited(part: Raw, edit: Callable[[Content], None]) -> Raw:
    """A text part, or a part that holds a function's response, with its text edited."""
    if not is_response(part):
        edit(text := Content(part, "text"))
        return text.close()
    fields = slice_object(part)
    key = spelled(fields, "functionResponse")
    given = slice_object(fields[key])
    edit(response := _Response(given["response"]))
    if response.is_replaced:
        given.pop("parts", None)
    return raw(fields | {key: given | {"response": response.close()}})
