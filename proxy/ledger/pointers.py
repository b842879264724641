"""The keys under which attempts are filed. Part of the stored format.

A *partition* is the set of requests among which an attempt may be found: those with one id and sub-agent or, without
an id, with one system prompt and facts header. Only proof, or the server's own id for a reply, leads out of it.
"""

from base64 import urlsafe_b64encode
from typing import NamedTuple

from proxy.history.canonical import digest
from proxy.history.history import ReplyFingerprint


class Partition(NamedTuple):
    digest: bytes
    home: str = ""
    """For the store, how a pointer opens that can lead to one conversation only."""

    def key(self, kind: str, *pieces: str | bytes) -> str:
        return self.home + _key(kind, self.digest, *pieces)


def named_partition(conversation: str, subagent: str = "") -> Partition:
    return Partition(digest("named", conversation, subagent), f"{conversation}\n")


def anonymous_partition(system: str, facts_header: str, handoff_from: str) -> Partition:
    return Partition(digest("anonymous", system, facts_header, handoff_from))


def sent(partition: Partition, position: bytes, has_tools: bool) -> str:
    """The newest attempt at a position. A title request can have the very history of the agent, without its tools."""
    return partition.key("sent", position, "tools" if has_tools else "")


def answered(partition: Partition, position: bytes, has_tools: bool) -> str:
    return partition.key("answered", position, "tools" if has_tools else "")


def resumable(partition: Partition, position: bytes, token: str) -> str:
    """The attempt whose reply gave this token, of all those at a position."""
    return partition.key("resumable", position, token)


def replied(partition: Partition, position: bytes, reply: ReplyFingerprint) -> list[str]:
    """The attempts at a position that got this reply, the surest first. A client may drop the signature."""
    by_digest = partition.key("print", position, reply.digest)
    return [partition.key("signature", position, reply.signature), by_digest] if reply.signature else [by_digest]


def anywhere(partition: Partition | None, reply: ReplyFingerprint) -> str | None:
    """The attempt that got this reply, whatever came before it. `partition` is None for a request with no id."""
    if reply.is_unique:
        return _key("proof", reply.signature, reply.digest)
    return partition.key("reply", reply.digest) if partition else None


def server_history(partition: Partition | None, server_id: str) -> list[str]:
    """The attempt whose reply the server knows by this id. Some reuse ids, so the conversation's own comes first."""
    return [*([partition.key("held", server_id)] if partition else ()), _key("held", server_id)]


def _key(*pieces: str | bytes) -> str:
    return urlsafe_b64encode(digest(*pieces)[:15]).decode()
