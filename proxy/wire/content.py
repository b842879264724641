"""Edits the content of one message, a string or a list of parts, leaving every other byte as it came."""

import msgspec
from msgspec import Raw

from proxy.wire.slices import decode, opens_with, raw, slice_array, slice_object, write

_NAME = "agent_status"
_SPACE = " \t\r\n"
_members = msgspec.json.Decoder(dict[str, Raw]).decode
_any_value = msgspec.json.Decoder(Raw).decode


class Content:
    """One message's content. A part keeps the index at which the client sent it, whatever is put in or taken out."""

    def __init__(self, holder: Raw, key: str = "content", text_type: str = "text") -> None:
        self._fields = slice_object(holder)
        self._key = key
        self._has_lost_a_part = False
        self._text_type = text_type
        self.leading: list[Raw] = []
        """Parts to go before the client's first."""
        value = self._fields.get(key)
        self._string = b'""'
        self._by_index: list[list[Raw]] | None = None
        self._is_lone_part = False
        """The content came as one part without a list, and stays so while it is one part."""
        self._data: bytes | None = None
        """Content that is neither text nor parts, as a string of its JSON. It stays as it came unless edited."""
        if value is None or opens_with(value, b"n"):
            return
        if opens_with(value, b'"'):
            self._string = bytes(value)
        elif opens_with(value, b"["):
            self._by_index = [[part] for part in slice_array(value)]
        elif opens_with(value, b"{") and "type" in slice_object(value):
            self._by_index, self._is_lone_part = [[value]], True
        else:
            self._string = self._data = write(bytes(value).decode(errors="replace"))

    @property
    def by_index(self) -> list[list[Raw]]:
        if self._by_index is None:
            empty = self._string == b'""'
            self._by_index = [[] if empty else [raw({"type": self._text_type, "text": Raw(self._string)})]]
        return self._by_index

    @property
    def is_string(self) -> bool:
        return self._by_index is None

    @property
    def is_empty(self) -> bool:
        """Emptied by us. What came empty may have to stay, as a tool's result does."""
        return self._has_lost_a_part and not any(self.by_index) and not self.leading

    def text_part(self, text: str) -> Raw:
        return raw({"type": self._text_type, "text": text})

    def append(self, text: str) -> None:
        if self._by_index is None:
            self._string = self._string[:-1] + write(text)[1:]
        elif (last := next(filter(None, reversed(self._by_index)), None)) and (inner := self._text_of(last[-1])):
            inner.append(text)
            last[-1] = inner.close()
        else:
            self._by_index.append([self.text_part(text.lstrip())])

    def append_keeping_json(self, block: str) -> None:
        """Puts a block inside the last text where that is JSON, and after a blank line where it is not."""
        if self._by_index is None and (edited := _with_status(decode(self._string), block)):
            self._string = write(edited)
        elif (last := next(filter(None, reversed(self._by_index or ())), None)) and (inner := self._text_of(last[-1])):
            inner.append_keeping_json(block)
            last[-1] = inner.close()
        else:
            self.append("\n\n" + block)

    def prepend(self, text: str) -> None:
        if self._by_index is None:
            self._string = write(text)[:-1] + self._string[1:]
        elif (first := next(filter(None, self._by_index), None)) is None:
            self._by_index.append([self.text_part(text)])
        elif inner := self._text_of(first[0]):
            inner.prepend(text)
            first[0] = inner.close()
        else:
            first.insert(0, self.text_part(text))

    def replace(self, text: str) -> None:
        self._string, self._by_index = write(text), None

    def remove(self, index: int) -> None:
        self.by_index[index].clear()
        self._has_lost_a_part = True

    def mark(self, marker: Raw, index: int | None = None) -> bool:
        """Put a cache marker on the last part, or on the client's own part at `index`. False if there is none."""
        if self._by_index is None and self._string in (b'""', self._data):
            return False
        parts = next(filter(None, reversed(self.by_index) if index is None else self.by_index[index : index + 1]), [])
        at = -1 if index is None else 0
        if not parts or not opens_with(parts[at], b"{"):
            return False
        parts[at] = raw(slice_object(parts[at]) | {"cache_control": marker})
        return True

    def close(self) -> Raw:
        if self._by_index is None and self._string in (b'""', self._data):
            return raw(self._fields)
        parts = None if self._by_index is None else [part for run in (self.leading, *self._by_index) for part in run]
        if self._is_lone_part and parts and len(parts) == 1:
            return raw(self._fields | {self._key: parts[0]})
        return raw(self._fields | {self._key: Raw(self._string) if parts is None else parts})

    def _text_of(self, part: Raw) -> "Content | None":
        if not opens_with(part, b"{"):
            return None
        inner = Content(part, "text")
        kind = inner._fields.get("type")
        return inner if kind and decode(kind) == self._text_type and inner.is_string and not inner._data else None


def _with_status(text: str, status: str) -> str | None:
    """An object gets one more member, and any other value is wrapped in one. None where `text` is not JSON.

    Kept blocks go back this way, so the output must never change.
    """
    value = text.strip(_SPACE)
    try:
        members = _members(value) if value.startswith("{") else _any_value(value)
    except (ValueError, RecursionError):
        return None
    member = f'"{_NAME}": {write(status).decode()}'
    if isinstance(members, dict) and _NAME not in members:
        return f"{value[:-1]}{', ' if members else ''}{member}}}"
    return f'{{"result": {value}, {member}}}'
