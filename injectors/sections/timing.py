"""When a line is worth its place.

What comes up in a run's opening stands in the block while it is true: nothing is known of the model yet, and a small
one loses its place within a few steps. A model that gets further is nearly always busy with what a standing line would
tell it, so a later line stands only once the model has turned away from it. Whatever is unsettled and out of sight is
also recalled each time that something brings it up.
"""

import re
from functools import lru_cache

from injectors.events import Event, HistoryCompacted, UserSaid
from injectors.results import Result

_OPENING_STEPS = 12
_SEARCHED_CHARS = 400
_ASKS_TO_HAND_IN = re.compile(
    r"(?<![\w-])(?:commit|push|merge|ship|deploy|release|publish|PR|pull request|done|finished|ready)(?![\w-])", re.I
)
_STEM = re.compile(r"(?:(?<![a-zA-Z/.-])[a-z]|[A-Z])[a-z]{2,}?(?=(?:e[sd]?|ing|(?<!s)s)?(?![a-z]))")
_SAYS_NOTHING = {"the", "and", "for", "run", "get", "set", "all", "new", "add", "with"}


def in_opening(step: int) -> bool:
    return step <= _OPENING_STEPS


def brings_up(event: Event, subject: str = "", *, at_wrap_up: bool = True) -> bool:
    """The user has used one of the subject's words, the changes are being handed in, or a summary may have lost it."""
    if isinstance(event, HistoryCompacted):
        return at_wrap_up
    if isinstance(event, UserSaid):
        text = event.text[:_SEARCHED_CHARS]
        return bool(_stems(text) & _stems(subject) or (at_wrap_up and _ASKS_TO_HAND_IN.search(text)))
    return at_wrap_up and isinstance(event, Result) and event.call.runs_git("status", "diff", "add", "commit")


def may_bring_up(event: Event) -> bool:
    """Whether it `brings_up` any subject at all. Few events do, and the others need no subject worked out."""
    return isinstance(event, UserSaid) or brings_up(event)


@lru_cache(maxsize=32)
def _stems(text: str) -> set[str]:
    return set(map(str.lower, _STEM.findall(text))) - _SAYS_NOTHING
