"""When a line is worth its place.

What comes up in a run's opening stands in the block while it is true: nothing is known of the model yet, and a small
one loses its place within a few steps. A model that gets further is nearly always busy with what a standing line would
tell it, so what comes up later is told once, at a turn in the work.
"""

import re

from injectors.events import Event, UserSaid
from injectors.results import Result

_OPENING_STEPS = 12
_SEARCHED_CHARS = 400
_ASKS_TO_HAND_IN = re.compile(r"(?<![\w-])(?:commit|push|merge|ship|deploy|PR|pull request|done|ready)(?![\w-])", re.I)


def in_opening(step: int) -> bool:
    return step <= _OPENING_STEPS


def wraps_up(event: Event) -> bool:
    """The model looks over its changes or hands them in, or the user asks for that."""
    if isinstance(event, UserSaid):
        return bool(_ASKS_TO_HAND_IN.search(event.text[:_SEARCHED_CHARS]))
    return isinstance(event, Result) and event.call.runs_git("status", "diff", "add", "commit")
