"""The earlier attempts that a request may come from, less those in doubt. The rules of lineage choose among them."""

from typing import NamedTuple

from msgspec import Struct

from proxy.conversations.local_time import is_in_another_zone
from proxy.conversations.parents import Parent
from proxy.conversations.request import ModelRequest
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry
from proxy.ledger.pointers import Partition
from proxy.ledger.records import Head, Shape, Thread

RETRY_SECONDS = 600
# Two users without an id who send the same opening may get the same reply, and then cannot be told apart. For this long
# they get the same block, so that either can go on from the other's attempt. Any longer, and its time would be stale.
_SAME_OPENING_SECONDS = 60
_CHANGED_REPLY_SECONDS = 3600
_QUOTABLE_THREADS = 3


class Known(Struct, frozen=True, kw_only=True):
    """What the store has that bears on a request."""

    partition: Partition
    sent_key: str
    parent: Parent | None
    last_sent: Entry | None
    """The newest attempt with this very history."""
    head: Head
    """The named conversation's `open_threads` or, without an id, the threads of the parent's conversation."""
    latest: dict[str, Entry]
    """By id, the latest attempt and the summariser of each of the `candidate_threads`."""
    from_mirror: bool
    """The store failed, and this is what the process has of it, without any head."""


class Candidates(Struct, frozen=True, kw_only=True):
    request: ModelRequest
    known: Known
    parent: Parent | None
    continued: Entry | None
    """The parent, where the request may stay in its thread."""
    retry_of: Entry | None
    """An earlier attempt at this same request."""
    same_history: Entry | None
    """An attempt with the same history and another past, such as a stranger's. Only its block may be used."""


class _Links(NamedTuple):
    parent: Parent | None
    retry_of: Entry | None = None
    same_history: Entry | None = None


def open_threads(request: ModelRequest, head: Head, parent: Parent | None) -> Head:
    """The threads that a request may join: the one that it names, or its own key's and the one it continues."""
    identity, continued = request.identity, parent.entry.attempt.thread if parent else ""
    if identity.thread:
        return Head(head.named, [thread for thread in head.threads if thread.id == identity.thread])
    if not identity.key:
        return head
    return Head(head.named, [each for each in head.threads if each.key in ("", identity.key) or each.id == continued])


def candidate_threads(
    request: ModelRequest, head: Head, parent: Parent | None, last_sent: Entry | None
) -> list[Thread]:
    """The threads whose latest attempts a rule may ask about. None for the usual request, a thread's next step."""
    own = head.thread(parent.entry.attempt.thread) if parent else None
    if parent and own and not last_sent and _is_next_step(request, parent, own):
        return []
    named = [own, head.main(request.identity.subagent), head.thread(last_sent.attempt.thread) if last_sent else None]
    alike = (thread for thread in head.threads if is_same_agent(request, thread))
    recent = sorted(head.threads, key=lambda thread: thread.turn)[-_QUOTABLE_THREADS:] if not last_sent else []
    quotable = (thread for thread in recent if thread.subagent == request.identity.subagent)
    return [*filter(None, named), *quotable, *(each for each in alike if _may_be_rejoined(request, each))]


def weigh(request: ModelRequest, known: Known, now: float) -> Candidates:
    links = _links(request, known)
    if not request.identity.id:
        links = _without_strangers(request, links, now)
    parent = links.parent
    return Candidates(
        request=request,
        known=known,
        parent=parent,
        continued=parent.entry if parent and _may_continue(request, known, parent.entry) else None,
        retry_of=links.retry_of,
        same_history=links.same_history,
    )


def is_same_agent(request: ModelRequest, thread: Thread) -> bool:
    if thread.subagent != request.identity.subagent or request.has_tools != bool(thread.tools):
        return False
    same_tools = request.has_tools and thread.tools == request.tools.digest
    return same_tools or (bool(thread.system) and thread.system in (request.system.digest, request.system.steady))


def is_another_agent(request: ModelRequest, shape: Shape) -> bool:
    return not any(same_system_and_tools(request, shape))


def same_system_and_tools(request: ModelRequest, shape: Shape) -> tuple[bool, bool]:
    system, tools = request.system, request.tools
    same_system = system.digest in (shape.system, shape.given_system) or system.steady == (
        shape.steady_system or shape.system
    )
    return same_system, tools.digest == shape.tools or (request.has_tools and tools.set_digest == shape.tool_set)


def _is_next_step(request: ModelRequest, parent: Parent, thread: Thread) -> bool:
    is_this_agents = thread.subagent == request.identity.subagent and bool(thread.tools) == request.has_tools
    return is_this_agents and parent.is_latest and thread.attempt == parent.entry.attempt.id


def _may_be_rejoined(request: ModelRequest, thread: Thread) -> bool:
    return bool(thread.summariser) or thread.opening == request.history.opening


def _links(request: ModelRequest, known: Known) -> _Links:
    """Tells a retry from another request that merely has the same history."""
    parent, earlier = known.parent, known.last_sent
    if not earlier or is_another_agent(request, earlier.attempt.shape):
        return _Links(parent)
    if not _is_open(request, known, earlier):
        return _Links(parent)
    if earlier.attempt.follows_compaction and earlier.attempt.window == request.identity.window:
        parent = None  # The turns that outlived the compaction would make this retry look like a rewind.
    if earlier.attempt.parent == (parent.entry.attempt.id if parent else ""):
        return _Links(parent, retry_of=earlier)
    return _Links(parent, same_history=earlier if request.identity.id else None)


def _is_open(request: ModelRequest, known: Known, earlier: Entry) -> bool:
    """The attempt is of a thread that the request may join."""
    identity, thread = request.identity, earlier.attempt.thread
    if identity.thread:
        return thread == identity.thread
    return not identity.key or known.from_mirror or known.head.thread(thread) is not None


def _without_strangers(request: ModelRequest, links: _Links, now: float) -> _Links:
    """The links that still hold for a request without an id, whose opening anybody may have written."""
    if links.parent:
        is_elsewhere = is_in_another_zone(request, links.parent.entry.attempt, now)
        return _Links(None) if is_elsewhere or _may_be_a_stranger(links.parent, now) else links
    if not links.retry_of or request.resume_token:
        return links
    earlier = links.retry_of.attempt
    if request.history.flags & Flag.CALLS or request.server_history:
        return links if now - earlier.at <= RETRY_SECONDS else _Links(None)
    is_recent = earlier.shown is not None and now - earlier.shown.at < _SAME_OPENING_SECONDS
    return _Links(None, same_history=links.retry_of if is_recent else None)


def _may_be_a_stranger(parent: Parent, now: float) -> bool:
    """The parent is an old first request with the same opening, and got another reply than this request holds."""
    _, attempt, outcome = parent.entry
    same_reply = parent.turn is None or (outcome is not None and outcome.reply_digest == parent.turn.fingerprint.digest)
    return not same_reply and not attempt.parent and now - attempt.at > _CHANGED_REPLY_SECONDS


def _may_continue(request: ModelRequest, known: Known, parent: Entry) -> bool:
    """With an id, the parent is of this conversation and sub-agent. Without one, its thread has not moved on."""
    thread = known.head.thread(parent.attempt.thread)
    if request.identity.id:
        is_this_agents = thread is None or thread.subagent == request.identity.subagent
        is_as_named = request.identity.thread in ("", parent.attempt.thread)
        return parent.conversation == request.identity.id and is_this_agents and is_as_named
    return bool(request.server_history or known.from_mirror or (thread and thread.position == parent.attempt.position))
