"""The keys under which attempts are filed. Part of the stored format.

A *partition* is the set of requests among which an attempt may be found: those with one id and sub-agent or, without
an id, with one system prompt and facts header. Only proof, or the server's own id for a reply, leads out of it.
"""

from base64 import urlsafe_b64encode

from proxy.history.canonical import digest
from proxy.history.history import ReplyFingerprint


def named_partition(conversation: str, subagent: str = "") -> bytes:
    return digest("named", conversation, subagent)


def anonymous_partition(system: str, facts_header: str, handoff_from: str) -> bytes:
    return digest("anonymous", system, facts_header, handoff_from)


def sent(partition: bytes, position: bytes, has_tools: bool) -> str:
    """The newest attempt at a position. A title request can have the very history of the agent, without its tools."""
    return _key("sent", partition, position, "tools" if has_tools else "")


def answered(partition: bytes, position: bytes, has_tools: bool) -> str:
    return _key("answered", partition, position, "tools" if has_tools else "")


def resumable(partition: bytes, position: bytes, token: str) -> str:
    """The attempt whose reply gave this token, of all those at a position."""
    return _key("resumable", partition, position, token)


def replied(partition: bytes, position: bytes, reply: ReplyFingerprint) -> list[str]:
    """The attempts at a position that got this reply, the surest first. A client may drop the signature."""
    by_digest = _key("print", partition, position, reply.digest)
    return [_key("signature", partition, position, reply.signature), by_digest] if reply.signature else [by_digest]


def anywhere(partition: bytes | None, reply: ReplyFingerprint) -> str | None:
    """The attempt that got this reply, whatever came before it. `partition` is None for a request with no id."""
    if reply.is_unique:
        return _key("proof", reply.signature, reply.digest)
    return _key("reply", partition, reply.digest) if partition else None


def server_history(partition: bytes | None, server_id: str) -> list[str]:
    """The attempt whose reply the server knows by this id. Some reuse ids, so the conversation's own comes first."""
    return [*([_key("held", partition, server_id)] if partition else ()), _key("held", server_id)]


def _key(*pieces: str | bytes) -> str:
    return urlsafe_b64encode(digest(*pieces)[:15]).decode()
