"""The canonical form of a history, and its chain hash. Part of the stored format: a change orphans every ledger.

Clients reshape what they have sent, so the chain runs over parts, not messages, and leaves out what they add and drop
at will: system text, reasoning, reminders, stale blocks, cache markers, item ids and the spelling of arguments.
Invariant: only a part that is in the chain gives rise to an event.
"""

import hashlib

from proxy.dialects.parts import Message, Part, fingerprint
from proxy.history import client_text, frozen_text, text_calls

_UNLINKED = ("reasoning", "reminder", "stale", "tools")


def root(tenant: str, held_id: str = "") -> bytes:
    return digest(tenant, held_id)


def digest(*pieces: str | bytes) -> bytes:
    joined = b"\0".join(piece if isinstance(piece, bytes) else piece.encode() for piece in pieces)
    return hashlib.sha256(joined).digest()[:16]


def refine(message: Message, leads: bool) -> Message:
    """Sort plain text into its kinds. `leads` says that nothing in the chain comes before this message."""
    parts: list[Part] = []
    for part in message.parts:
        if part.kind == "text":
            parts += _parts_in_text(part, message.role, leads)
        else:
            if part.kind == "result":
                part.text = frozen_text.without_reminders(part.text)
            elif part.kind == "other" and message.role == "system":
                part.kind = "reminder"
            parts.append(part)
    if message.role == "model":
        spoken = [part for part in parts if part.kind != "text" or part.text.strip()]
        parts = spoken or [Part("other")]
    message.parts = parts or [Part("reminder", takes_text=message.role == "user")]
    return message


def link(chain: bytes, role: str, part: Part) -> bytes | None:
    """The chain after `part`, or None where it is no part of it."""
    if part.kind in _UNLINKED:
        return None
    kind = part.kind if part.kind in ("call", "result") else role
    value = "" if part.value is None else fingerprint(part.value)
    return digest(chain, kind, part.id, part.name, value, "!" if part.is_error else "", part.text.strip())


def _parts_in_text(part: Part, role: str, leads: bool) -> list[Part]:
    if role == "model":
        return text_calls.model_parts(part)
    if role == "system":
        return _system_parts(part, leads)
    return text_calls.user_parts(part) or _user_parts(part)


def _system_parts(part: Part, leads: bool) -> list[Part]:
    part.kind = "stale" if frozen_text.is_block(part.text) else "reminder"
    stated = {} if leads or part.kind == "stale" else frozen_text.stated_environment(part.text)
    return [*_environment(part, stated), part]


def _user_parts(part: Part) -> list[Part]:
    if frozen_text.is_block(part.text):
        return [Part("stale", part.content_index, takes_text=True)]
    words = frozen_text.without_reminders(part.text)
    stated = frozen_text.environment_in_user_text(part.text, words)
    # The chain links each of the kinds that `kind_of` gives in the same way.
    kind = client_text.kind_of(words) if words else "reminder"
    return [*_environment(part, stated), Part(kind, part.content_index, words, takes_text=True)]


def _environment(part: Part, stated: dict[str, str]) -> list[Part]:
    """A part for what a text states. It is in the chain, so that strangers in different directories differ."""
    return (
        [Part("environment", part.content_index, name=frozen_text.persistent_shell(part.text), value=stated)]
        if stated
        else []
    )
