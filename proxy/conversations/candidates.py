"""The earlier attempts that a request may come from, less those in doubt. The rules of lineage choose among them."""

from msgspec import Struct

from proxy.conversations.local_time import is_in_another_zone
from proxy.conversations.parents import Parent, ParentSearch
from proxy.conversations.request import ModelRequest
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry, Ledger
from proxy.ledger.pointers import Partition
from proxy.ledger.records import Attempt, Head, Shape, Thread

RETRY_SECONDS = 600
# Two users without an id who send the same opening may get the same reply, and then cannot be told apart. For this long
# they get the same block, so that either can go on from the other's attempt. Any longer, and its time would be stale.
_SAME_OPENING_SECONDS = 60
_CHANGED_REPLY_SECONDS = 3600
_QUOTABLE_THREADS = 3


class Candidates(Struct, kw_only=True):
    request: ModelRequest
    partition: Partition
    sent_key: str
    head: Head
    """The named conversation's `_open_threads` or, without an id, the threads of the parent's conversation."""
    latest: dict[str, Entry]
    """By id, the latest attempt and the summariser of each of the `_threads_in_question`."""
    from_mirror: bool
    """The store failed, and this is what the process has of it, without any head."""
    last_sent: Entry | None
    """The newest attempt with this very history."""
    parent: Parent | None
    continued: Entry | None = None
    """The parent, where the request may stay in its thread."""
    retry_of: Entry | None = None
    """An earlier attempt at this same request."""
    same_history: Entry | None = None
    """An attempt with the same history and another past, such as a stranger's. Only its block may be used."""

    def weigh(self, now: float) -> None:
        """Decides what the parent and `last_sent` are to the request."""
        if self.last_sent and self._may_join(self.last_sent.attempt):
            self._tell_retry(self.last_sent)
        if not self.request.identity.id:
            self._drop_strangers(now)
        if self.parent and self._may_continue(self.parent.entry):
            self.continued = self.parent.entry

    def _may_join(self, attempt: Attempt) -> bool:
        identity = self.request.identity
        if is_another_agent(self.request, attempt.shape):
            return False
        if identity.thread:
            return attempt.thread == identity.thread
        return not identity.key or self.from_mirror or self.head.thread(attempt.thread) is not None

    def _tell_retry(self, earlier: Entry) -> None:
        """Tells a retry from another request that merely has the same history."""
        if earlier.attempt.follows_compaction and earlier.attempt.window == self.request.identity.window:
            self.parent = None  # The turns that outlived the compaction would make this retry look like a rewind.
        if earlier.attempt.parent == (self.parent.entry.attempt.id if self.parent else ""):
            self.retry_of = earlier
        elif self.request.identity.id:
            self.same_history = earlier

    def _drop_strangers(self, now: float) -> None:
        """For a request without an id, whose opening anybody may have written."""
        request, parent, earlier = self.request, self.parent, self.retry_of
        if parent:
            if is_in_another_zone(request, parent.entry.attempt, now) or _may_be_a_stranger(parent, now):
                self.parent = self.retry_of = None
        elif earlier and not request.resume_token:
            if not (request.history.flags & Flag.CALLS or request.server_history):
                shown, self.retry_of = earlier.attempt.shown, None
                self.same_history = earlier if shown and now - shown.at < _SAME_OPENING_SECONDS else None
            elif now - earlier.attempt.at > RETRY_SECONDS:
                self.retry_of = None

    def _may_continue(self, parent: Entry) -> bool:
        """With an id, the parent is of this conversation and sub-agent. Without one, its thread has not moved on."""
        identity, thread = self.request.identity, self.head.thread(parent.attempt.thread)
        if identity.id:
            is_this_agents = thread is None or thread.subagent == identity.subagent
            is_as_named = identity.thread in ("", parent.attempt.thread)
            return parent.conversation == identity.id and is_this_agents and is_as_named
        is_at_head = thread and thread.position == parent.attempt.position
        return bool(self.request.server_history or self.from_mirror or is_at_head)


async def find_candidates(request: ModelRequest, ledger: Ledger) -> Candidates:
    """Raises StoreError."""
    search, own_id = ParentSearch(request, ledger), request.identity.id
    parent, last_sent = await search.parent(), await search.last_sent()
    conversation = own_id or (parent.entry.conversation if parent else "")
    head = _open_threads(request, await ledger.head(conversation), parent) if conversation else Head()
    threads = _threads_in_question(request, head, parent, last_sent) if own_id else []
    ids = {attempt for thread in threads for attempt in (thread.attempt, thread.summariser) if attempt}
    return Candidates(
        request=request,
        partition=search.partition,
        sent_key=search.sent_key,
        head=head,
        latest=await ledger.entries(own_id, ids) if ids else {},
        from_mirror=ledger.degraded,
        last_sent=last_sent,
        parent=parent,
    )


def _open_threads(request: ModelRequest, head: Head, parent: Parent | None) -> Head:
    """The threads that a request may join: the one that it names, or its own key's and the one it continues."""
    identity, continued = request.identity, parent.entry.attempt.thread if parent else ""
    if identity.thread:
        return Head(head.named, [thread for thread in head.threads if thread.id == identity.thread])
    if not identity.key:
        return head
    return Head(head.named, [each for each in head.threads if each.key in ("", identity.key) or each.id == continued])


def _threads_in_question(
    request: ModelRequest, head: Head, parent: Parent | None, last_sent: Entry | None
) -> list[Thread]:
    """The threads whose latest attempts a rule may ask about. None for the usual request, a thread's next step."""
    own = head.thread(parent.entry.attempt.thread) if parent else None
    if parent and own and not last_sent and _is_next_step(request, parent, own):
        return []
    named = [own, head.main(request.identity.subagent), head.thread(last_sent.attempt.thread) if last_sent else None]
    alike = (thread for thread in head.threads if is_same_agent(request, thread))
    rejoinable = (thread for thread in alike if thread.summariser or thread.opening == request.history.opening)
    recent = sorted(head.threads, key=lambda thread: thread.turn)[-_QUOTABLE_THREADS:] if not last_sent else []
    quotable = (thread for thread in recent if thread.subagent == request.identity.subagent)
    return [*filter(None, named), *quotable, *rejoinable]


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


def _may_be_a_stranger(parent: Parent, now: float) -> bool:
    """The parent is an old first request with the same opening, and got another reply than this request holds."""
    _, attempt, outcome = parent.entry
    same_reply = parent.turn is None or (outcome is not None and outcome.reply_digest == parent.turn.fingerprint.digest)
    return not same_reply and not attempt.parent and now - attempt.at > _CHANGED_REPLY_SECONDS
