"""Where in a history a block can go."""

from typing import NamedTuple

from proxy.conversations.request import ModelRequest
from proxy.history.history import History, PartIndex
from proxy.ledger.records import Placement


class Site(NamedTuple):
    placement: Placement
    block_after: PartIndex | None = None
    last: PartIndex | None = None


def site_for(request: ModelRequest, placement: Placement) -> Site:
    history = request.history
    end, last = history.end_of(len(history.outlines) - 1), _last_of_users_turn(history)
    if not end:
        return Site(placement)
    if not last:
        return _site_after_model(request, end, placement)
    if placement == "inline" and not history.part(last).takes_text:
        placement = "user"
    joins_it = placement == "inline" or (placement == "user" and request.dialect.joins_user_turns)
    return Site(placement, last if joins_it else end, last)


def _last_of_users_turn(history: History) -> PartIndex | None:
    """None where the model has spoken last."""
    for each in history.indexes_backwards():
        if (role := history.outlines[each.item].role) != "system" and history.part(each).kind != "stale":
            return each if role == "user" else None
    return None


def _site_after_model(request: ModelRequest, end: PartIndex, placement: Placement) -> Site:
    role = request.history.outlines[end.item].role
    # The client's own stale block may be all that stands in the user's place. Then ours takes that place.
    if role == "user" and request.history.part(end).kind == "stale":
        return Site("user", end)
    if role == "system" and not request.dialect.joins_user_turns:
        return Site("system" if placement == "system" else "user", end)
    return Site(placement)


def is_mid_call(request: ModelRequest, site: Site) -> bool:
    """The provider is in the middle of a call, and takes nothing but results."""
    history = request.history
    if turn := history.last_turn:
        items = history.outlines[turn.start : turn.end + 1]
        return any(item.fingerprint and item.fingerprint.holds_turn for item in items)
    # Where the server holds the call, only its result can tell.
    last = site.last if request.server_history else None
    return last is not None and history.message(last.item).parts[last.part].holds_turn
