"""Tells the user's words from what a client writes in the user's role. Nothing here reaches the chain hash."""

import re

from injectors.clients import CLIENTS, Phrases
from proxy.dialects.parts import Kind, Part

_OPEN, _CLOSE = "<system-reminder>", "</system-reminder>"
_MAX_REMINDERS = 16
_END_CHARS = 200
_MAX_WRAPPED_CHARS = 200_000
_STATEMENTS = [
    (fact, re.compile(pattern, re.M)) for client in CLIENTS for fact, pattern in client.environment_statements.items()
]
_CALL_IN_TEXT = re.compile(
    r"^\W{0,4}Action(?: Input| \d+)?\W{0,2}:|(?:</(?:tool_call|function\w*|execute\w*|code)>|<end_code>)\s*\Z", re.M
)


def user_part(words: str, content_index: int, phrases: Phrases) -> Part:
    """The part for a text in the user's role, given without its reminders."""
    unwrapped = _captured(phrases.user_wrappers.match(words[:_MAX_WRAPPED_CHARS])) or words
    part = Part(_kind_of(words, unwrapped, phrases), content_index, words, takes_text=True)
    if part.kind == "said":
        part.user_words = unwrapped
        part.may_be_note = bool(phrases.loose_notes.match(words))
        part.may_be_summary = bool(phrases.loose_summaries.match(words))
    elif part.kind == "note":  # It can quote any output, so only a form that takes in its opening counts.
        part.later_facts = {fact: found[1].strip() for fact, form in _STATEMENTS if (found := form.match(words))}
    return part


def interjected(text: str, phrases: Phrases) -> str:
    """The user's words in the reminders that end a text. One further up may be part of a file that was read."""
    found: list[str] = []
    for _ in range(_MAX_REMINDERS if _CLOSE in text[-_END_CHARS:] else 0):
        text, opening, reminder = text.rstrip().rpartition(_OPEN)
        if not opening or not reminder.endswith(_CLOSE) or reminder.count(_CLOSE) > 1:
            break
        found.append(_captured(phrases.interjections.match(reminder.removesuffix(_CLOSE).strip())))
    return "\n".join(filter(None, reversed(found)))


def in_system_text(text: str, phrases: Phrases) -> str:
    """The user's words in a system message."""
    return _captured(phrases.interjections.match(text.strip())) or interjected(text, phrases)


def in_result(text: str, bare: str, phrases: Phrases) -> str:
    """The user's words in a result, which is `bare` without its reminders."""
    reply = phrases.user_replies.match(bare)
    if not reply and _CLOSE not in text[-_END_CHARS:]:
        return ""
    return "\n".join(filter(None, [_captured(reply), interjected(text, phrases)]))


def assignment(message: str, phrases: Phrases) -> str | None:
    """The task that another agent's message gives, empty where it cannot be read. None where it gives none."""
    found = phrases.assignments.match(message)
    return _captured(found) if found else None


def calls_in_text(reply: str) -> bool:
    """The model's reply asks for a tool in words, so that the next message is the tool's."""
    return bool(_CALL_IN_TEXT.search(reply[-_MAX_WRAPPED_CHARS:]))


def stated_environment(text: str) -> dict[str, str]:
    """What a prompt states in the forms that clients' files give."""
    return {fact: found[1].strip() for fact, pattern in _STATEMENTS for found in pattern.finditer(text)}


def _kind_of(words: str, unwrapped: str, phrases: Phrases) -> Kind:
    if phrases.summary_requests.match(words):
        return "summarise"
    if phrases.summaries.match(words):
        return "summary"
    is_note = phrases.notes.match(unwrapped) or (phrases.name and phrases.loose_notes.match(words))
    return "note" if is_note else "said"


def _captured(found: re.Match[str] | None) -> str:
    return " ".join(filter(None, found.groups())).strip() if found else ""
