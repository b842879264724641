"""Stand-ins of the right size, for what a log lacks and for what a provider does not count by its length."""

from typing import Any

from xxhash import xxh3_64_hexdigest

from proxy.dialects import MESSAGES
from proxy.replay.steps import Steps
from proxy.simulator.prompt import history_blocks, history_of, preamble_blocks
from proxy.wire.slices import Json

MARKER: Json = {"type": "ephemeral"}
_IMAGE_CHARS = 6000  # About the 1,500 tokens of a screenshot.
_ONE_TOKEN = "pad "
_MOST_TOKENS = 1_000_000  # A count beyond any context is a mistake in the log, and must not fill the memory.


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


def add_preamble(steps: Steps, marker: Json | None = None) -> None:
    """Gives the requests of one thread tools, as large as what the provider first counted beyond the log's text."""
    names = sorted({call.name for turn in steps.turns for call in turn.step.say.calls})
    padding: Json = {"name": "unrecorded", "description": ""} | ({"cache_control": marker} if marker else {})
    tools = [*({"name": name} for name in names), padding]
    for tool in tools:
        tool |= {"input_schema": {"type": "object"}} if steps.dialect is MESSAGES else {"type": "function"}
    for turn in steps.turns:
        turn.step.body["tools"] = tools
    for index, turn in enumerate(steps.turns):
        if turn.step.usage and (counted := turn.step.usage.input):
            body = steps[index].body
            blocks = preamble_blocks(body) + history_blocks(history_of(steps.dialect.name, body))
            missing = counted - sum(block.tokens for block in blocks)
            padding["description"] = _ONE_TOKEN * min(missing, _MOST_TOKENS)
            return
