"""Tells a compacted history from a rewind, a fork and another agent's. Only a named conversation can have one."""

from itertools import islice

from proxy.conversations.candidates import Candidates, is_same_agent
from proxy.history.history import History
from proxy.history.outline import Flag
from proxy.history.passages import holds
from proxy.ledger.ledger import Entry
from proxy.ledger.records import Thread

_SURVIVING_TURNS = 16
_QUOTING_ITEMS = 8


def last_before_compaction(found: Candidates) -> Entry | None:
    """The last attempt of the thread whose history the request has replaced, if it has."""
    if not (thread := _compacted_thread(found)):
        return None
    # A summariser has seen more than the thread's last request, unless it was given the history as text.
    summariser = found.latest.get(thread.summariser)
    return summariser if summariser and summariser.attempt.parent else found.latest.get(thread.attempt)


def _compacted_thread(found: Candidates) -> Thread | None:
    request, head = found.request, found.head
    own = head.thread(found.continued.attempt.thread) if found.continued and not _holds_a_summary(found) else None
    main = own or head.main(request.identity.subagent)
    if not main or _directly_continued(found) == main.attempt:
        return None
    if _is_new_window(request.identity.window, main):
        return main
    if found.retry_of and found.retry_of.attempt.id == main.attempt:
        return None
    if summarised := _summarised_thread(found, [own] if own else head.threads):
        if _goes_on_in_full(found, summarised) or _goes_back(found, summarised):
            return None
        if found.parent or not _has_failed(found.latest.get(summarised.summariser)):
            return summarised
    return _thread_of_fresh_history(found, main)


def _holds_a_summary(found: Candidates) -> bool:
    """The request's last reply was given to a request without tools, about another history: to a summariser."""
    parent = found.parent
    if not parent or not found.continued or not found.request.has_tools:
        return False
    return not parent.entry.attempt.shape.tools and not parent.is_unchanged


def _directly_continued(found: Candidates) -> str | None:
    """The id of the attempt whose reply is the last in the request."""
    return found.parent.entry.attempt.id if found.parent and found.parent.is_latest else None


def _is_new_window(window: str, thread: Thread) -> bool:
    return bool(window and thread.window) and window not in (thread.window, *thread.past_windows)


def _summarised_thread(found: Candidates, threads: list[Thread]) -> Thread | None:
    """This agent's thread for which a summariser has run."""
    return next((each for each in threads if each.summariser and is_same_agent(found.request, each)), None)


def _goes_on_in_full(found: Candidates, thread: Thread) -> bool:
    """The request still has the whole history. The user may have asked for a summary in the client's words."""
    parent, continued = found.parent, _directly_continued(found)
    is_unchanged = bool(parent and parent.turn and parent.turn.position == parent.entry.attempt.position)
    summariser = found.latest.get(thread.summariser)
    # After a rewind, the summariser has continued an earlier attempt than the thread's latest.
    seen_by_summariser = (thread.summariser, summariser.attempt.parent if summariser else "")
    return continued == thread.parent or (continued in seen_by_summariser and is_unchanged)


def _goes_back(found: Candidates, thread: Thread) -> bool:
    """It opens as an earlier request did, and no new summary follows. So that was cancelled, or the user dropped it."""
    parent, history = found.parent, found.request.history
    if not (parent.is_latest and parent.is_unchanged if parent else found.retry_of):
        return False
    if _directly_continued(found) == thread.summariser:
        return False
    if _has_failed(summariser := found.latest.get(thread.summariser)):
        return True
    after = parent.after if parent else None
    has_a_known_form = any(history.part(each).kind == "summary" for each in history.indexes_after(after))
    return not (has_a_known_form or _is_quoted(summariser, _texts(history, after.item if after else 0)))


def _has_failed(summariser: Entry | None) -> bool:
    outcome = summariser.outcome if summariser else None
    return outcome is not None and not (outcome.answered and outcome.complete)


def _thread_of_fresh_history(found: Candidates, main: Thread) -> Thread | None:
    """The thread that a history which continues nothing shows itself to stand for."""
    request = found.request
    if found.retry_of or (found.parent and not _holds_a_summary(found)):
        return None
    holds_a_known_form = request.history.flags & Flag.SUMMARY
    if not holds_a_known_form and (request.server_history or request.identity.handoff_from):
        return None
    quoted = _quoted_thread(found)
    if quoted and is_same_agent(request, quoted):
        return quoted
    if holds_a_known_form:
        return main if is_same_agent(request, main) or request.uses_tools else None
    return _unannounced(found, main, quoted)


def _unannounced(found: Candidates, main: Thread, quoted: Thread | None) -> Thread | None:
    """The main thread, if the history shows that it stands for it."""
    request = found.request
    quotes_a_summariser = quoted is not None and not quoted.tools  # In a form that we do not know.
    return main if is_same_agent(request, main) and (quotes_a_summariser or _last_turns_survive(found, main)) else None


def _quoted_thread(found: Candidates) -> Thread | None:
    """The thread whose latest reply the history's opening holds."""
    head, history = found.head, found.request.history
    if found.parent:
        return head.thread(found.parent.entry.attempt.thread)
    texts, newest_first = _texts(history, 0), sorted(head.threads, key=lambda each: -each.turn)
    return next((each for each in newest_first if _is_quoted(found.latest.get(each.attempt), texts)), None)


def _texts(history: History, first: int) -> list[str]:
    """The words in a few items from `first` on."""
    items = range(first, min(len(history.items), first + _QUOTING_ITEMS))
    messages = (history.message(index) for index in items if history.outlines[index].role != "system")
    return [part.text for each in messages for part in each.parts if part.kind in ("said", "note", "summary", "text")]


def _is_quoted(entry: Entry | None, texts: list[str]) -> bool:
    passages = entry.outcome.passages if entry and entry.outcome else []
    return any(holds(texts, each.first_character, each.length, each.digest) for each in passages)


def _last_turns_survive(found: Candidates, thread: Thread) -> bool:
    """The history holds some of the thread's last calls, is not its start again, and no tool is awaited."""
    history, latest = found.request.history, found.latest.get(thread.attempt)
    if not latest or not latest.outcome or latest.outcome.calls or history.first_turn_chain == thread.first_turn:
        return False
    recent = (turn.fingerprint for turn in islice(history.turns_backwards(), _SURVIVING_TURNS))
    return any(reply.calls and reply.digest in latest.attempt.trail for reply in recent)
