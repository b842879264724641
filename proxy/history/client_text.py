"""Tells the user's words from what a client writes in the user's role. Nothing here reaches the chain hash."""

from injectors.clients import CLIENTS, any_of
from proxy.dialects.parts import Kind

_SUMMARY_REQUEST = any_of(client.summary_requests for client in CLIENTS)
_SUMMARY = any_of(client.summaries for client in CLIENTS)
_NOTE = any_of(client.notes for client in CLIENTS)


def kind_of(words: str) -> Kind:
    """What a text in the user's role is, given without its reminders."""
    if _SUMMARY_REQUEST.match(words):
        return "summarise"
    if _SUMMARY.match(words):
        return "summary"
    return "note" if _NOTE.match(words) else "said"
