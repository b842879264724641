"""The last few messages, for tenants that ask for them with `keep_history`."""

from collections.abc import Iterable

from injectors.text import as_text, clip, conceal, excerpt
from proxy.dialects.parts import Message
from proxy.ledger.records import Said

_MESSAGE_CHARS = 4000


def transcript(messages: Iterable[Message], secrets: list[str]) -> list[Said]:
    """One entry for each result, and one for the rest of a message."""

    def shortened(text: str) -> str:
        return excerpt(text, _MESSAGE_CHARS, secrets)

    entries: list[Said] = []
    for message in messages:
        parts = message.parts
        entries += (Said("tool", shortened(part.text)) for part in parts if part.kind == "result")
        words = " ".join(part.text for part in parts if part.kind in ("text", "said", "note", "summary"))
        calls = [
            {"name": part.name, "arguments": shortened(as_text(clip(part.value, _MESSAGE_CHARS)))}
            for part in parts
            if part.kind == "call"
        ]
        if words or calls:
            role = "assistant" if message.role == "model" else message.role
            entries.append(Said(role, shortened(words), calls))
    return entries


def concealed(entries: list[Said], secrets: list[str]) -> list[Said]:
    """The entries without these secrets. A user says a secret before any slot holds it."""
    return [
        Said(
            each.role,
            conceal(each.content, secrets),
            [call | {"arguments": conceal(call["arguments"], secrets)} for call in each.calls],
        )
        for each in entries
    ]
