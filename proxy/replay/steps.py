"""A recording, whatever file it came from: requests in order, each with its reply."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple

from xxhash import xxh3_64_hexdigest

from proxy.dialects import CHAT, GEMINI, MESSAGES, RESPONSES
from proxy.dialects.base import Dialect
from proxy.dialects.usage import Usage
from proxy.simulator.prompt import history_blocks, preamble_blocks
from proxy.simulator.replies import Say, ToolUse
from proxy.wire.slices import Json

PATHS = {CHAT: "/v1/chat/completions", MESSAGES: "/v1/messages", RESPONSES: "/v1/responses"}
UNNAMED_MODEL = "simulated"
SCORE_KEYS = ("reward", "resolved", "solved", "success")
_EARLIEST, _LATEST = 1e9, 1e10  # Seconds. Mocks write 0 or 1, and other logs count in smaller units.
_IMAGE_CHARS = 6000  # About the 1,500 tokens of a screenshot.
_ONE_TOKEN = "pad "
_MOST_TOKENS = 1_000_000  # A count beyond any context is a mistake in the log, and must not fill the memory.


class RecordingError(ValueError):
    pass


class NoRequestError(RecordingError):
    """The file is sound, and nothing was asked of a model in it."""


@dataclass(slots=True, eq=False, repr=False)
class Node:
    """The end of a history. Requests share what comes before it, so memory follows the length of the log."""

    before: "Node | None"
    item: Json


def linked(items: Iterable[Json], end: Node | None = None) -> Node | None:
    for item in items:
        end = Node(end, item)
    return end


def items_of(end: Node | None) -> list[Json]:
    items = []
    while end:
        items.append(end.item)
        end = end.before
    return items[::-1]


class Step(NamedTuple):
    path: str
    headers: dict[str, str]
    fields: Json
    """The body, less its history if that is in `history`."""
    say: Say
    at: float | None = None
    replied_at: float | None = None
    usage: Usage | None = None
    """What the real provider counted."""
    history: Node | None = None
    history_field: str = ""
    mark: str = ""
    """The same in every file that the client has copied this request to."""

    @property
    def body(self) -> Json:
        return self.fields | {self.history_field: items_of(self.history)} if self.history_field else self.fields


@dataclass(slots=True)
class Recording:
    name: str
    steps: list[Step]
    source: Json = field(default_factory=dict)
    """The trajectory that it was made from, if any."""
    shows_markers: bool = False
    """Its requests have the cache markers that the client sent."""
    origin: str = ""
    """The session, where it is known to have copied nothing. Two such have equal marks only by chance."""
    holds_requests: bool = False
    """The requests are as they were sent, and may belong to any number of conversations."""

    @property
    def outcome(self) -> str:
        """`solved`, `failed`, or `unknown` where the file does not say."""
        for key in SCORE_KEYS:
            if isinstance(score := self.source.get(key), int | float):
                return "solved" if score >= 1 else "failed"
        return "unknown"


def say_of(dialect: Dialect, items: list[Json]) -> Say:
    parts = [part for item in items for part in dialect.parse_item(item).parts]
    reasoning = [part for part in parts if part.kind == "reasoning"]
    return Say(
        "".join(part.text for part in parts if part.kind == "text"),
        [ToolUse(part.name, part.value, "" if dialect is GEMINI else part.id) for part in parts if part.kind == "call"],
        "".join(part.text or "." for part in reasoning),
        (reasoning[-1].signature or "unrecorded") if reasoning else "",
    )


def moment_of(value: Any) -> float | None:
    """Seconds since 1970, from ISO 8601 or from a count of seconds or of a smaller unit. No zone means UTC."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
            value = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
        except ValueError:
            value = float(value) if value.replace(".", "", 1).isdecimal() else None
    if not isinstance(value, int | float):
        return None
    return next((value / unit for unit in (1, 1e3, 1e6, 1e9) if _EARLIEST * unit <= value < _LATEST * unit), None)


def with_small_images(value: Any, key: str = "") -> Any:
    """Counted as text, one screenshot in base64 would outweigh a whole conversation."""
    if isinstance(value, dict):
        is_payload = not value.keys().isdisjoint(("media_type", "mime_type", "mimeType"))
        return {name: with_small_images(each, name if is_payload else "") for name, each in value.items()}
    if isinstance(value, list):
        return [with_small_images(each) for each in value]
    if not isinstance(value, str) or len(value) <= _IMAGE_CHARS:
        return value
    is_base64 = key == "data" or (value.startswith("data:") and ";base64," in value[:100])
    return value[:_IMAGE_CHARS] + xxh3_64_hexdigest(value.encode()) if is_base64 else value


def add_preamble(steps: list[Step], schema: Json, marker: Json | None = None) -> None:
    """Stands in for the tools that a log lacks, at the size that the provider first counted beyond the log's text."""
    names = sorted({call.name for step in steps for call in step.say.calls})
    padding: Json = {"name": "unrecorded", "description": ""} | ({"cache_control": marker} if marker else {}) | schema
    tools = [*({"name": name} | schema for name in names), padding]
    for step in steps:
        step.fields["tools"] = tools
    for step in steps:
        if step.usage and step.usage.input:
            blocks = preamble_blocks(step.fields) + history_blocks(items_of(step.history))
            missing = step.usage.input - sum(block.tokens for block in blocks)
            padding["description"] = _ONE_TOKEN * min(missing, _MOST_TOKENS)
            return
