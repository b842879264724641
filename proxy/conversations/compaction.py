"""Tells a compacted history from a rewind, a fork and another agent's. Only a named conversation can have one."""

from itertools import islice

from proxy.conversations.clues import Clues, is_same_agent
from proxy.history.history import History
from proxy.history.outline import Flag
from proxy.ledger.ledger import Entry
from proxy.ledger.records import Thread

_SURVIVING_TURNS = 16


def last_before_compaction(clues: Clues) -> Entry | None:
    """The last attempt of the thread whose history the request has replaced, if it has."""
    if not (thread := _compacted_thread(clues)):
        return None
    # A summariser has seen more than the thread's last request, unless it was given the history as text.
    summariser = clues.known.latest.get(thread.summariser)
    return summariser if summariser and summariser.attempt.parent else clues.known.latest.get(thread.attempt)


def _compacted_thread(clues: Clues) -> Thread | None:
    request, head = clues.request, clues.known.head
    own = head.thread(clues.continued.attempt.thread) if clues.continued else None
    main = own or head.main(request.identity.subagent)
    if not main or _directly_continued(clues) == main.attempt:
        return None
    if _is_new_window(request.identity.window, main):
        return main
    if clues.retry_of and clues.retry_of.attempt.id == main.attempt:
        return None
    if summarised := _summarised_thread(clues):
        return None if _goes_on_in_full(clues, summarised) else summarised
    return main if _is_fresh_history_of(clues, main) else None


def _directly_continued(clues: Clues) -> str | None:
    """The id of the attempt whose reply is the last in the request."""
    return clues.parent.entry.attempt.id if clues.parent and clues.parent.is_latest else None


def _is_new_window(window: str, thread: Thread) -> bool:
    return bool(window and thread.window) and window not in (thread.window, *thread.past_windows)


def _summarised_thread(clues: Clues) -> Thread | None:
    """This agent's thread for which a summariser has run."""
    summarised = (thread for thread in clues.known.head.threads if thread.summariser)
    return next((thread for thread in summarised if is_same_agent(clues.request, thread)), None)


def _goes_on_in_full(clues: Clues, thread: Thread) -> bool:
    """The request still has the whole history. The user may have asked for a summary in the client's words."""
    parent, continued = clues.parent, _directly_continued(clues)
    is_unchanged = bool(parent and parent.turn and parent.turn.position == parent.entry.attempt.position)
    return continued == thread.parent or (continued == thread.summariser and is_unchanged)


def _is_fresh_history_of(clues: Clues, thread: Thread) -> bool:
    """A history that continues nothing, and for which no summariser ran, takes the place of the thread's."""
    request = clues.request
    if clues.retry_of or clues.parent:
        return False
    if request.history.flags & Flag.SUMMARY:
        return is_same_agent(request, thread) or request.uses_tools
    if request.server_history or request.identity.handoff_from or not is_same_agent(request, thread):
        return False
    latest = clues.known.latest.get(thread.attempt)
    if not latest or not latest.outcome or latest.outcome.calls:
        return False
    return _stands_for_more(request.history, thread, latest)


def _stands_for_more(history: History, thread: Thread, latest: Entry) -> bool:
    """The history is not the thread's start again and, if it holds calls, some are the thread's last."""
    if not history.flags & Flag.CALLS:
        return history.position != thread.opening
    recent = (turn.fingerprint for turn in islice(history.turns_backwards(), _SURVIVING_TURNS))
    survives = any(reply.calls and reply.digest in latest.attempt.trail for reply in recent)
    return survives and history.first_turn_chain != thread.first_turn
