"""What every dialect reads an item of history into."""

import hashlib
import json
from json.encoder import encode_basestring_ascii
from typing import Any, Literal

from msgspec import Struct

from injectors.text import sorted_json
from proxy.wire.slices import Json, UnreadableError, as_object, as_string, decode

Role = Literal["system", "user", "model"]
Kind = Literal[
    "text",
    "call",
    "result",
    "reasoning",
    "other",  # Images, server-side tools, and whatever we do not know.
    "tools",  # Tool definitions given as an item.
    "reference",  # Stands for an item that only the server holds.
    "summarise",  # Asks for the history to be summarised.
    "summary",  # Stands for the history that was summarised.
    # The rest are told apart from plain text by their words, in any dialect.
    "said",
    "note",
    "reminder",
    "environment",
    "stale",
]

_MAX_ARGUMENT_CHARS = 1 << 20  # No model writes more. Longer ones are compared as text.
_SAFE_DEPTH = 200  # Well within Python's limit on recursion. No value is deeper than it has brackets.
_UNWRITABLE = "unwritable"
_canonical_json = sorted_json(",", ":")


class Part(Struct, gc=False):
    kind: Kind
    content_index: int = 0
    """Its index in the item's content list."""
    text: str = ""
    id: str = ""
    name: str = ""
    value: Any = None
    """A call's arguments, or whatever else tells this part from another."""
    is_error: bool | None = None
    signature: str = ""
    takes_text: bool = False
    """Text can be added to it."""
    holds_turn: bool = False
    """The provider is in the middle of this call, and accepts nothing but results after it."""
    # The rest never reach the chain hash.
    given_id: str = ""
    """Gemini's optional id. Clients invent and drop it, so there `id` holds the function's name instead."""
    namespace: str = ""
    """In Responses, the group that a called tool is in, such as its MCP server."""
    item_type: str = ""
    """The type of a call in Responses, which decides the type of its result."""
    says_failed: bool = False
    """A result's status says what `is_error` would."""
    awaits_client: bool = False
    """The client has to answer this part although it is no call, as with a request for approval."""
    pieces: tuple[str, ...] = ()
    """The texts of a result that came as several."""
    user_words: str = ""
    """The user's words without the client's wrapping, where the part holds any."""
    later_facts: dict[str, str] | None = None
    """What an environment part's text states beyond its `value`."""
    may_be_note: bool = False
    may_be_summary: bool = False
    recipient: str = ""
    """The agent that another agent's message is for."""
    agent_words: str = ""
    """What can be read of that message."""
    _written: str = ""

    def fingerprint(self, *before: str) -> str:
        """That of its value or, given some texts, of a list of those and its value. The value is written only once."""
        text = self._written = self._written or _written(self.value)
        is_list = before and text != _UNWRITABLE
        return _hashed(f"[{','.join(map(encode_basestring_ascii, before))},{text}]" if is_list else text)

    @property
    def tool(self) -> str:
        return with_namespace(self.name, self.namespace)

    @property
    def pairing_id(self) -> str:
        """What pairs a result with its call."""
        return self.given_id or self.id

    @property
    def error_flag(self) -> bool | None:
        """What the client says of a result, in either way; None where it says nothing."""
        return self.says_failed or self.is_error


class Message(Struct, gc=False):
    role: Role
    parts: list[Part]
    markers: tuple[Json, ...] = ()
    """Its explicit cache markers."""
    marked_indexes: tuple[int, ...] = ()


def words_of(parts: list[Part]) -> str:
    return "".join(part.text for part in parts if part.kind == "text")


def with_namespace(name: str, namespace: str) -> str:
    """A tool's name as rules and the block know it. `functions` is the namespace of tools that have none."""
    return name if namespace in ("", "functions") else f"{namespace.rstrip('_')}__{name}"


def fingerprint(value: Any) -> str:
    """Equal for equal JSON values. Part of the stored format."""
    return _hashed(_written(value))


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _written(value: Any) -> str:
    try:
        text = _canonical_json(value)
        # It may hold a whole number that is written as a float, or be too deep for `_plain`.
        if ".0" in text or "e+" in text or text.count("[") + text.count("{") > _SAFE_DEPTH:
            return _canonical_json(_plain(value))
    except (RecursionError, ValueError):
        return _UNWRITABLE
    return text


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_plain(member) for member in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def parse_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    if len(arguments) > _MAX_ARGUMENT_CHARS:
        return arguments
    try:
        return decode(arguments.strip() or "{}")
    except UnreadableError:
        return arguments


def with_readable_arguments(call: Json) -> Json:
    """For a call that is sent back: local servers refuse a history with arguments that they cannot parse."""
    is_garbled = call.get("type") != "mcp_call" and isinstance(parse_arguments(call.get("arguments")), str)
    return call | {"arguments": "{}"} if is_garbled else call


def without(item: Any, *keys: str) -> Any:
    return {key: value for key, value in item.items() if key not in keys} if isinstance(item, dict) else item


def unmarked(part: Any) -> Any:
    return without(part, "cache_control", "prompt_cache_breakpoint")


def markers_in(*holders: Any) -> tuple[Json, ...]:
    markers = []
    for holder in holders:
        if isinstance(holder, dict) and "cache_control" in holder and as_object(holder["cache_control"]):
            markers.append(holder["cache_control"])
    return tuple(markers)


def as_parts(content: Any) -> list[Any]:
    if isinstance(content, list):
        return content
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [] if content is None else [content]


def plain_part(part: Any, content_index: int) -> Part:
    text = as_object(part).get("text")
    if isinstance(text, str) and part.get("type") in ("text", "input_text", "output_text"):
        return Part("text", content_index, text, takes_text=True)
    return Part("other", content_index, value=unmarked(part))


def result_part(call_id: Any, content: Any, content_index: int = 0, is_error: Any = None) -> Part:
    is_error = is_error if isinstance(is_error, bool) else None
    if isinstance(content, str):
        return Part("result", content_index, content, as_string(call_id), is_error=is_error, takes_text=True)
    pieces = [plain_part(part, 0) for part in as_parts(content)]
    others = [piece.value for piece in pieces if piece.kind == "other"]
    text = json.dumps(content) if isinstance(content, dict) else "\n".join(p.text for p in pieces if p.kind == "text")
    # A result that loads tools or cites search results may hold nothing else.
    exclusive = any(as_object(other).get("type") in ("tool_reference", "search_result") for other in others)
    return Part(
        "result",
        content_index,
        text,
        as_string(call_id),
        value=others or None,
        pieces=tuple(piece.text for piece in pieces if piece.kind == "text") if len(pieces) > 1 else (),
        is_error=is_error,
        takes_text=not exclusive and isinstance(content, list | None),
    )
