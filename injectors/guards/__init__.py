"""The rules that a call is judged by, one kind to a file."""

from injectors.guards.limits import limit_reached, place_taken_by
from injectors.guards.reservations import (
    Count,
    LimitReachedError,
    Reservation,
    Subject,
    by_subject,
    disowned,
    with_reservations,
    without_answered,
)
from injectors.guards.rule import (
    FINISH,
    GUARDS,
    MAX_FINDINGS,
    Breach,
    EarlierCalls,
    Finding,
    GuardState,
    Objection,
    Rule,
    cannot_tell,
)
from injectors.guards.scripts import as_far_as_known, calls_within, inner_call, may_change
from injectors.guards.section import RULES, Guards
from injectors.guards.written import STOP, WrittenRule, check_rules
