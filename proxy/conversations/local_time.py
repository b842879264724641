"""Tells apart users whose prompts differ only in a local time without a zone, by how far it is ahead of our own."""

from itertools import islice

from proxy.conversations.request import ModelRequest
from proxy.history.preamble import System
from proxy.ledger.records import Attempt

_DAY_SECONDS = 86400
_SAME_ZONE_SECONDS = 13 * 60  # Zones are a quarter of an hour apart or more, and a clock may leave out its seconds.
_SEARCHED_TURNS = 200


def leads_to_record(system: System, before: Attempt | None, now: float) -> list[int]:
    """How far each clock is ahead of UTC. In an unchanged prompt the clock is stale, so the earlier figures stay."""
    return before.repairs.leads if before and _is_unchanged(system, before) else _leads(system, now)


def is_in_another_zone(request: ModelRequest, earlier: Attempt, now: float) -> bool:
    """The attempt's clock was in another zone than this request's, and no unique reply proves it the same user."""
    if request.server_history or _is_unchanged(request.system, earlier):
        return False
    pairs = zip(earlier.repairs.leads, _leads(request.system, now), strict=False)
    gaps = ((old - new) % _DAY_SECONDS for old, new in pairs)
    if all(min(gap, _DAY_SECONDS - gap) <= _SAME_ZONE_SECONDS for gap in gaps):
        return False
    return not any(turn.fingerprint.is_unique for turn in islice(request.history.turns_backwards(), _SEARCHED_TURNS))


def _is_unchanged(system: System, earlier: Attempt) -> bool:
    return system.digest == (earlier.shape.given_system or earlier.shape.system)


def _leads(system: System, now: float) -> list[int]:
    return [(clock.time.seconds - int(now)) % _DAY_SECONDS for clock in system.clocks]
