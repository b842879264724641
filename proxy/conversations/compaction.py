"""Tells a compacted history from a rewind, a fork and another agent's. Only a named conversation can have one."""

from itertools import islice

from proxy.conversations.clues import Clues, is_same_agent
from proxy.history.outline import Flag
from proxy.history.passages import holds
from proxy.ledger.ledger import Entry
from proxy.ledger.records import Thread

_SURVIVING_TURNS = 16
_QUOTING_ITEMS = 8


def last_before_compaction(clues: Clues) -> Entry | None:
    """The last attempt of the thread whose history the request has replaced, if it has."""
    if not (thread := _compacted_thread(clues)):
        return None
    # A summariser has seen more than the thread's last request, unless it was given the history as text.
    summariser = clues.known.latest.get(thread.summariser)
    return summariser if summariser and summariser.attempt.parent else clues.known.latest.get(thread.attempt)


def _compacted_thread(clues: Clues) -> Thread | None:
    request, head = clues.request, clues.known.head
    own = head.thread(clues.continued.attempt.thread) if clues.continued and not _holds_a_summary(clues) else None
    main = own or head.main(request.identity.subagent)
    if not main or _directly_continued(clues) == main.attempt:
        return None
    if _is_new_window(request.identity.window, main):
        return main
    if clues.retry_of and clues.retry_of.attempt.id == main.attempt:
        return None
    if summarised := _summarised_thread(clues, [own] if own else head.threads):
        return None if _goes_on_in_full(clues, summarised) else summarised
    return _thread_of_fresh_history(clues, main)


def _holds_a_summary(clues: Clues) -> bool:
    """The request's last reply was given to a request without tools, about another history: to a summariser."""
    parent = clues.parent
    if not parent or not parent.turn or not clues.continued or not clues.request.has_tools:
        return False
    attempt = parent.entry.attempt
    return not attempt.shape.tools and parent.turn.position not in (attempt.position, attempt.before_tail)


def _directly_continued(clues: Clues) -> str | None:
    """The id of the attempt whose reply is the last in the request."""
    return clues.parent.entry.attempt.id if clues.parent and clues.parent.is_latest else None


def _is_new_window(window: str, thread: Thread) -> bool:
    return bool(window and thread.window) and window not in (thread.window, *thread.past_windows)


def _summarised_thread(clues: Clues, threads: list[Thread]) -> Thread | None:
    """This agent's thread for which a summariser has run."""
    return next((each for each in threads if each.summariser and is_same_agent(clues.request, each)), None)


def _goes_on_in_full(clues: Clues, thread: Thread) -> bool:
    """The request still has the whole history. The user may have asked for a summary in the client's words."""
    parent, continued = clues.parent, _directly_continued(clues)
    is_unchanged = bool(parent and parent.turn and parent.turn.position == parent.entry.attempt.position)
    return continued == thread.parent or (continued == thread.summariser and is_unchanged)


def _thread_of_fresh_history(clues: Clues, main: Thread) -> Thread | None:
    """The thread that a history which continues nothing shows itself to stand for."""
    request = clues.request
    if clues.retry_of or (clues.parent and not _holds_a_summary(clues)):
        return None
    holds_a_known_form = request.history.flags & Flag.SUMMARY
    if not holds_a_known_form and (request.server_history or request.identity.handoff_from):
        return None
    quoted = _quoted_thread(clues)
    if quoted and is_same_agent(request, quoted):
        return quoted
    if holds_a_known_form:
        return main if is_same_agent(request, main) or request.uses_tools else None
    return _unannounced(clues, main, quoted)


def _unannounced(clues: Clues, main: Thread, quoted: Thread | None) -> Thread | None:
    """The main thread, if the history shows that it stands for it."""
    request = clues.request
    quotes_a_summariser = quoted is not None and not quoted.tools  # In a form that we do not know.
    return main if is_same_agent(request, main) and (quotes_a_summariser or _last_turns_survive(clues, main)) else None


def _quoted_thread(clues: Clues) -> Thread | None:
    """The thread whose latest reply the history's opening holds."""
    head, history = clues.known.head, clues.request.history
    if clues.parent:
        return head.thread(clues.parent.entry.attempt.thread)
    items = range(min(len(history.items), _QUOTING_ITEMS))
    parts = (
        part for index in items if history.outlines[index].role != "system" for part in history.message(index).parts
    )
    texts = [part.text for part in parts if part.kind in ("said", "note", "summary", "text")]
    for thread in sorted(head.threads, key=lambda each: -each.turn):
        latest = clues.known.latest.get(thread.attempt)
        passages = latest.outcome.passages if latest and latest.outcome else []
        if any(holds(texts, each.first_character, each.length, each.digest) for each in passages):
            return thread
    return None


def _last_turns_survive(clues: Clues, thread: Thread) -> bool:
    """The history holds some of the thread's last calls, is not its start again, and no tool is awaited."""
    history, latest = clues.request.history, clues.known.latest.get(thread.attempt)
    if not latest or not latest.outcome or latest.outcome.calls or history.first_turn_chain == thread.first_turn:
        return False
    recent = (turn.fingerprint for turn in islice(history.turns_backwards(), _SURVIVING_TURNS))
    return any(reply.calls and reply.digest in latest.attempt.trail for reply in recent)
