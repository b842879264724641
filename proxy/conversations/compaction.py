"""Tells a compacted history from a rewind, a fork and another agent's. Only a named conversation can have one."""

from itertools import islice

from proxy.conversations.parents import Parent
from proxy.conversations.request import ModelRequest
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry, Ledger
from proxy.ledger.records import Head, Thread

_SURVIVING_TURNS = 16


def is_same_agent(request: ModelRequest, thread: Thread) -> bool:
    if thread.subagent != request.identity.subagent or request.has_tools != bool(thread.tools):
        return False
    same_tools = request.has_tools and thread.tools == request.tools.digest
    return same_tools or (bool(thread.system) and thread.system == request.system.digest)


async def compacted_thread(
    request: ModelRequest, ledger: Ledger, head: Head, parent: Parent | None, twin: Entry | None, own: Thread | None
) -> Thread | None:
    """The thread whose history this request has replaced with a shorter one. `own` is its parent's thread."""
    identity, continued = request.identity, parent.entry.attempt.id if parent and parent.is_latest else None
    if request.summarises or not (main := own or head.main(identity.subagent)) or continued == main.attempt:
        return None
    if identity.window and main.window and identity.window not in (main.window, *main.past_windows):
        return main
    if twin and twin.attempt.id == main.attempt:
        return None
    alike = [thread for thread in head.threads if is_same_agent(request, thread)]
    if summarised := next((thread for thread in alike if thread.summariser), None):
        # The user may have asked for a summary in the client's words, and gone on with the whole history.
        goes_on = parent and parent.turn and parent.turn.position == parent.entry.attempt.position
        return (
            None if continued == summarised.parent or (continued == summarised.summariser and goes_on) else summarised
        )
    if twin or parent:
        return None
    if request.history.flags & Flag.SUMMARY:
        return main if main in alike or request.uses_tools else None
    if request.server_history or identity.handoff_from or main not in alike:
        return None
    latest = await ledger.entry(identity.id, main.attempt)
    awaits_no_tool = latest and latest.outcome and not latest.outcome.calls
    return main if latest and awaits_no_tool and _stands_for_more(request, main, latest) else None


async def last_before_compaction(ledger: Ledger, conversation: str, thread: Thread) -> Entry | None:
    """A summariser has seen more than the thread's last request, unless it was given the history as text."""
    summariser = await ledger.entry(conversation, thread.summariser) if thread.summariser else None
    return summariser if summariser and summariser.attempt.parent else await ledger.entry(conversation, thread.attempt)


def _stands_for_more(request: ModelRequest, thread: Thread, latest: Entry) -> bool:
    """Nothing announced it, so it must not be the start of the thread, nor hold only calls that are new to it."""
    history = request.history
    if not history.flags & Flag.CALLS:
        return history.position != thread.opening
    recent = (
        turn.fingerprint for turn in islice(history.turns_backwards(), _SURVIVING_TURNS) if turn.fingerprint.calls
    )
    return history.first_turn_chain != thread.first_turn and any(each.digest in latest.attempt.trail for each in recent)
