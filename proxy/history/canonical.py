"""The canonical form of a history, and its chain hash. Part of the stored format: a change orphans every ledger.

Clients reshape what they have sent, so the chain runs over parts, not messages, and leaves out what they add and drop
at will: system text, reasoning, reminders, stale blocks, cache markers, item ids and the spelling of arguments.
Invariant: only a part that is in the chain gives rise to an event, but for the user's words inside a reminder.
"""

import hashlib

from injectors.clients import ANY_CLIENT, Phrases
from proxy.dialects.parts import Kind, Message, Part
from proxy.history import client_text, frozen_text, text_calls

_UNLINKED = ("reasoning", "reminder", "stale", "tools")


def root(tenant: str, held_id: str = "") -> bytes:
    return digest(tenant, held_id)


def digest(*pieces: str | bytes) -> bytes:
    joined = b"\0".join([piece if isinstance(piece, bytes) else piece.encode() for piece in pieces])
    return hashlib.sha256(joined).digest()[:16]


def refine(message: Message, leads: bool, phrases: Phrases = ANY_CLIENT) -> Message:
    """Sort plain text into its kinds. `leads` says that nothing in the chain comes before this message."""
    parts: list[Part] = []
    for part in message.parts:
        if part.kind == "text":
            parts += _parts_in_text(part, message.role, leads, phrases)
        else:
            if part.kind == "result":
                bare = frozen_text.without_reminders(part.text)
                part.text, part.user_words = bare, client_text.in_result(part.text, bare, phrases)
            elif part.kind == "other" and message.role == "system":
                part.kind = "reminder"
            parts.append(part)
    nothing: Kind = "other" if message.role == "model" else "reminder"
    message.parts = parts or [Part(nothing, takes_text=message.role == "user")]
    return message


def link(chain: bytes, role: str, part: Part) -> bytes | None:
    """The chain after `part`, or None where it is no part of it."""
    if part.kind in _UNLINKED:
        return None
    kind = part.kind if part.kind in ("call", "result") else role
    value = "" if part.value is None else part.fingerprint()
    return digest(chain, "\0".join((kind, part.id, part.name, value, "!" if part.is_error else "", part.text.strip())))


def _parts_in_text(part: Part, role: str, leads: bool, phrases: Phrases) -> list[Part]:
    if role == "model":
        return [each for each in text_calls.model_parts(part) if each.kind != "text" or each.text.strip()]
    if role == "system":
        return _system_parts(part, leads, phrases)
    return text_calls.user_parts(part) or _user_parts(part, phrases)


def _system_parts(part: Part, leads: bool, phrases: Phrases) -> list[Part]:
    part.kind = "reminder"  # Even an `<agent_status>` element, which in this role is the app's own.
    stated = {} if leads or frozen_text.is_block(part.text) else frozen_text.stated_environment(part.text)
    part.user_words = "" if leads else client_text.in_system_text(part.text, phrases)
    return [*_environment(part, stated), part]


def _user_parts(part: Part, phrases: Phrases) -> list[Part]:
    if frozen_text.is_block(part.text):
        return [Part("stale", part.content_index, takes_text=True)]
    words = frozen_text.without_reminders(part.text)
    stated = frozen_text.environment_in_user_text(part.text, words)
    # The chain links each of the kinds that `user_part` gives in the same way.
    reminder = Part("reminder", part.content_index, takes_text=True)
    spoken = client_text.user_part(words, part.content_index, phrases) if words else reminder
    spoken.user_words = "\n".join(filter(None, [spoken.user_words, client_text.interjected(part.text, phrases)]))
    return [*_environment(part, stated), spoken]


def _environment(part: Part, stated: dict[str, str]) -> list[Part]:
    """A part for what a text states. It is in the chain, so that strangers in different directories differ."""
    if not stated:
        return []
    shell, later = frozen_text.persistent_shell(part.text), client_text.stated_environment(part.text)
    return [Part("environment", part.content_index, name=shell, value=stated, later_facts=later)]
