"""A request in any dialect, as the run of blocks that a provider would render."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from proxy.wire.slices import Json, as_object, as_objects, as_string, decode_object, write

_CHARS_PER_TOKEN = 4
_BLOCK_TOKENS = 3
_HISTORY_FIELDS = {"chat": "messages", "messages": "messages", "responses": "input", "gemini": "contents"}


class Segment(NamedTuple):
    role: str
    """`tools`, `system`, `user`, `assistant` or `tool`."""
    kind: str
    """`text`, `call`, `result`, `thinking` or `other`."""
    text: str
    message: int = -1
    id: str = ""
    """A call's id, or a signature."""
    marker: Json | None = None

    @property
    def tokens(self) -> int:
        return _BLOCK_TOKENS + tokens_in(len(self.text))


def tokens_in(characters: int) -> int:
    return characters // _CHARS_PER_TOKEN


def shared_length(one: Sequence[object], other: Sequence[object]) -> int:
    """How many of their first members are equal."""
    return _longest(min(len(one), len(other)), lambda start, stop: one[start:stop] == other[start:stop])


def _longest(most: int, is_same: Callable[[int, int], bool]) -> int:
    """The length of a common start, by halving. Comparing whole ranges is far quicker than a member at a time."""
    least = 0
    while least < most:
        middle = (least + most + 1) // 2
        least, most = (middle, most) if is_same(least, middle) else (least, middle - 1)
    return least


def history_of(dialect: str, body: Json) -> list[Json]:
    history = body.get(_HISTORY_FIELDS[dialect])
    return [{"role": "user", "content": history}] if isinstance(history, str) else as_objects(history)


def preamble_blocks(body: Json) -> list[Segment]:
    tools = [Segment("tools", "other", _plain(tool), marker=_marker(tool)) for tool in as_objects(body.get("tools"))]
    system = _content("system", body.get("system") or body.get("instructions"), -1)
    is_billing = bool(system) and system[0].text.startswith("x-anthropic-billing-header:")  # Anthropic takes it out.
    return tools + (system[1:] if is_billing and len(system) > 1 else system)


def history_blocks(items: list[Json], first: int = 0) -> list[Segment]:
    return [block for index, item in enumerate(items, first) for block in _item(item, index)]


class BodyReader:
    """Decodes a run of requests. One that begins with the last one's bytes gets that one's objects for them.

    This works where JSON is spelt as `write` spells it, as in a replay. Any other body is decoded whole.
    """

    def __init__(self) -> None:
        self._data = memoryview(b"")
        self._field = ""
        self._head: Json = {}
        """The fields up to the history, and the history."""
        self._ends: list[int] = []
        """Where each of that history's first items ends in `_data`."""

    def read(self, data: bytes, dialect: str) -> Json:
        field = _HISTORY_FIELDS[dialect]
        ends = self._ends if field == self._field else []
        cuts = [0, *ends]
        ends = ends[: _longest(len(ends), lambda a, b: data.startswith(self._data[cuts[a] : cuts[b]], cuts[a]))]
        # An empty list stands in for the items that are known.
        rest = decode_object(b'{"%b":[[]%b' % (field.encode(), data[ends[-1] :])) if ends else {}
        if isinstance(rest.get(field), list):
            body = self._head | rest | {field: self._head[field][: len(ends)] + rest[field][1:]}
        else:
            body, ends = decode_object(data), []
        items = body[field] if isinstance(body.get(field), list) else []
        head = {name: body[name] for name in takewhile(field.__ne__, body)}
        for item in items[len(ends) :]:
            at, piece = (ends[-1], b"," + write(item)) if ends else (0, write(head | {field: [item]})[:-2])
            if not data.startswith(piece, at):
                break
            ends.append(at + len(piece))
        self._data, self._field, self._head, self._ends = memoryview(data), field, head | {field: items}, ends
        return body


class Renderer:
    """The blocks of a run of requests. The items that one opens with as the last did are not rendered again."""

    def __init__(self) -> None:
        self._items: list[Json] = []
        self._blocks: list[Segment] = []
        self._tools: Any = None
        self._tool_blocks: list[Segment] = []

    def preamble(self, body: Json) -> list[Segment]:
        tools = body.get("tools")
        if tools is not self._tools and write(tools) != write(self._tools):  # A cache minds the order of keys.
            self._tool_blocks = preamble_blocks({"tools": tools})
        self._tools = tools
        return self._tool_blocks + preamble_blocks(body | {"tools": None})

    def blocks(self, items: list[Json]) -> list[Segment]:
        known = shared_length(items, self._items)
        kept = self._blocks[: bisect_left(self._blocks, known, key=lambda block: block.message)]
        self._items, self._blocks = items, kept + history_blocks(items[known:], known)
        return self._blocks


def _item(item: Json, index: int) -> list[Segment]:
    kind, role = as_string(item.get("type")), as_string(item.get("role"))
    if kind in ("function_call", "custom_tool_call"):
        return [_call(item.get("call_id"), item.get("name"), item.get("arguments", item.get("input")), index)]
    if kind.endswith("_call_output"):
        return [_result(item.get("call_id"), item.get("output"), index, None)]
    if kind == "reasoning":
        return [Segment("assistant", "thinking", "", index, as_string(item.get("encrypted_content")))]
    if kind not in ("", "message"):
        return [Segment("system" if role == "developer" else "user", "other", _plain(item), index)]
    if role == "tool":
        return [_result(item.get("tool_call_id"), item.get("content"), index, _marker(item))]
    blocks = _content("system" if role == "developer" else role, item.get("content"), index)
    if reasoning := as_string(item.get("reasoning_content")):
        blocks.insert(0, Segment(role, "thinking", reasoning, index))
    for call in as_objects(item.get("tool_calls")):
        function = as_object(call.get("function"))
        blocks.append(_call(call.get("id"), function.get("name"), function.get("arguments"), index))
    return blocks


def _content(role: str, content: Any, index: int) -> list[Segment]:
    blocks = []
    for part in [{"type": "text", "text": content}] if content and isinstance(content, str) else as_objects(content):
        kind = part.get("type")
        if kind == "tool_use":
            block = _call(part.get("id"), part.get("name"), part.get("input"), index)
        elif kind == "tool_result":
            block = _result(part.get("tool_use_id"), part.get("content"), index, None)
        elif kind == "thinking":
            block = Segment(role, "thinking", as_string(part.get("thinking")), index, as_string(part.get("signature")))
        elif "text" in part:
            block = Segment(role, "text", as_string(part["text"]), index)
        else:
            block = Segment(role, "other", _plain(part), index)
        blocks.append(block._replace(marker=marker) if (marker := _marker(part)) else block)
    return blocks


def _call(call_id: Any, name: Any, arguments: Any, index: int) -> Segment:
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return Segment("assistant", "call", f"{name} {text}", index, as_string(call_id))


def _result(call_id: Any, content: Any, index: int, marker: Json | None) -> Segment:
    inner = _content("tool", content, index)
    marker = marker or next((block.marker for block in inner if block.marker), None)
    text = "\n".join(block.text for block in inner)
    return Segment("tool", "result", text, message=index, id=as_string(call_id), marker=marker)


def _marker(holder: Json) -> Json | None:
    return as_object(holder.get("cache_control")) or None


def _plain(value: Json) -> str:
    return json.dumps({key: each for key, each in value.items() if key not in ("cache_control", "id")})
