"""The rules that a call is judged by, one kind to a file."""

from injectors.guards.limits import limit_reached
from injectors.guards.reservations import Hold, NoPlaceError, disowned, with_hold, without_answered
from injectors.guards.rule import GUARDS, Guarded, Objection, cannot_tell
from injectors.guards.section import RULES, Guards
