"""Decides which conversation and thread a request belongs to. `RULES` are tried in order, and the first match wins."""

from collections.abc import Callable
from typing import NamedTuple, Self

from msgspec import Struct

from proxy.conversations.candidates import Candidates, is_another_agent, is_same_agent
from proxy.conversations.compaction import last_before_compaction
from proxy.conversations.parents import Parent
from proxy.ledger.ledger import Entry
from proxy.ledger.pointers import Partition
from proxy.ledger.records import Thread, new_id


class NewIds(NamedTuple):
    """The names that a request takes for whatever it begins."""

    conversation: str
    thread: str
    attempt: str

    @classmethod
    def draw(cls) -> Self:
        digits = new_id(19)
        return cls(digits[:16], "t" + digits[16:22], digits[22:])


class Lineage(Struct, frozen=True, kw_only=True):
    """Where a request belongs, and the earlier attempts that it comes from."""

    rule: str
    conversation: str
    thread: str
    is_new_conversation: bool
    partition: Partition
    sent_key: str
    parent: Parent | None
    retry_of: Entry | None
    same_history: Entry | None
    compacted: Entry | None
    """The last attempt before the history was compacted."""
    abandoned: Entry | None
    """The thread's latest attempt, where this request leaves its branch."""
    newest_thread: Thread | None
    """The one of the conversation that has moved last."""

    @property
    def predecessor(self) -> Entry | None:
        """The attempt whose decisions for the thread still hold."""
        return self.retry_of or self.compacted or (self.parent.entry if self.parent else None)


class Choice(NamedTuple):
    """What a rule has chosen. An empty thread is a new one, and so is an empty conversation that has no id."""

    conversation: str = ""
    thread: str = ""
    compacted: Entry | None = None


def summariser(found: Candidates) -> Choice | None:
    """It asks for a summary. It is counted with the thread that it summarises, and moves nothing."""
    if not found.request.summarises:
        return None
    if earlier := found.retry_of or found.continued:
        return _thread_of(earlier)
    main = found.head.main(found.request.identity.subagent) if found.request.identity.id else None
    return Choice(thread=main.id if main else "")


def compaction(found: Candidates) -> Choice | None:
    """It has replaced a thread's history with a shorter one."""
    before = last_before_compaction(found) if found.request.identity.id else None
    return before and Choice(before.conversation, before.attempt.thread, compacted=before)


def retry(found: Candidates) -> Choice | None:
    """It has been sent before."""
    return found.retry_of and _thread_of(found.retry_of)


def hand_over(found: Candidates) -> Choice | None:
    """It continues a history with another system prompt and other tools, and so is another agent's."""
    request, parent = found.request, found.continued
    is_bound_to_thread = request.server_history or request.identity.thread
    if parent and not is_bound_to_thread and is_another_agent(request, parent.attempt.shape):
        return Choice(parent.conversation)
    return None


def next_step(found: Candidates) -> Choice | None:
    """It continues a thread's latest attempt."""
    if not (parent := found.continued):
        return None
    thread = found.head.thread(parent.attempt.thread)
    return _thread_of(parent) if thread is None or thread.attempt == parent.attempt.id else None


def rewind(found: Candidates) -> Choice | None:
    """It continues an earlier attempt of a thread."""
    return found.continued and _thread_of(found.continued)


def same_opening(found: Candidates) -> Choice | None:
    """It opens as a thread of its conversation did: a rewind to before we came in, or a fork there."""
    request = found.request
    if not request.identity.id or request.server_history or not request.history.opening:
        return None
    alike = (thread for thread in found.head.threads if is_same_agent(request, thread))
    return next((Choice(thread=thread.id) for thread in alike if thread.opening == request.history.opening), None)


def named_thread(found: Candidates) -> Choice | None:
    """It names its thread with `X-Agentbar-Thread`, and takes that over whatever its history is."""
    if not (name := found.request.identity.thread):
        return None
    thread = found.head.thread(name)
    return Choice(thread=name, compacted=found.latest.get(thread.attempt) if thread else None)


def fork(found: Candidates) -> Choice | None:
    """It continues another thread's history, and starts a thread of its own from the state there."""
    return Choice() if found.parent else None


def new_thread(found: Candidates) -> Choice | None:
    """It matches no earlier attempt."""
    return Choice()


RULES: tuple[Callable[[Candidates], Choice | None], ...] = (
    summariser, compaction, retry, hand_over, next_step, rewind, same_opening, named_thread, fork, new_thread
)  # fmt: skip


def trace(found: Candidates, ids: NewIds, now: float) -> Lineage:
    found.weigh(now)
    rule, choice = next((rule, choice) for rule in RULES if (choice := rule(found)) is not None)
    conversation = found.request.identity.id or choice.conversation
    return Lineage(
        rule=rule.__name__,
        conversation=conversation or ids.conversation,
        thread=choice.thread or found.request.identity.thread or ids.thread,
        is_new_conversation=not conversation,
        partition=found.partition,
        sent_key=found.sent_key,
        parent=None if choice.compacted else found.parent,
        retry_of=None if choice.compacted else found.retry_of,
        same_history=found.same_history,
        compacted=choice.compacted,
        abandoned=_abandoned(found, choice),
        newest_thread=max(found.head.threads, key=lambda each: each.turn, default=None) if conversation else None,
    )


def _thread_of(entry: Entry) -> Choice:
    return Choice(entry.conversation, entry.attempt.thread)


def _abandoned(found: Candidates, choice: Choice) -> Entry | None:
    thread = found.head.thread(choice.thread)
    if not thread or choice.compacted or found.request.summarises:
        return None
    if found.continued and found.continued.attempt.id == thread.attempt:
        return None
    return found.latest.get(thread.attempt)
