"""What happened in a conversation, with no trace of the wire format that carried it.

Those that every section tests for are plain classes, for which `isinstance` is much quicker than for a `Struct`.
"""

from dataclasses import dataclass

from msgspec import Struct

from injectors.calls import Call
from injectors.results import Result


@dataclass(frozen=True)
class UserSaid:
    """The user's own words; never a client's reminder, summary or complaint."""

    text: str


@dataclass(frozen=True)
class ModelReplied:
    """A turn of the model begins. Its calls follow as events of their own."""


class ToolReturned(Struct, frozen=True):
    """A result as the wire has it. The tracker pairs it with its call, and injectors see `Result`."""

    call_id: str
    text: str
    is_error: bool | None = None
    pieces: tuple[str, ...] = ()
    """Where it came as several texts, as a script's does for each thing that it prints."""


@dataclass(frozen=True)
class EnvironmentStated:
    facts: dict[str, str]
    in_system_prompt: bool = False
    """Then it is stated again on every request, and is news only when it changes."""
    persistent_shell: str = ""
    """The tool in which this client is known to keep its directory from call to call."""


@dataclass(frozen=True)
class HistoryHidden:
    """Earlier turns exist that we cannot see, so counts are lower bounds."""


@dataclass(frozen=True)
class HistoryCompacted:
    """A summary replaces the turns so far. What the user said just before it may never have reached us."""

    unanswered: tuple[Call, ...] = ()
    """The calls whose results went into the summary unseen."""


@dataclass(frozen=True)
class RequestEnded:
    """The history has been read. What the app wrote through the API applies now."""


Event = (
    UserSaid
    | ModelReplied
    | Call
    | ToolReturned
    | Result
    | EnvironmentStated
    | HistoryHidden
    | HistoryCompacted
    | RequestEnded
)


class Interjected(Struct, frozen=True):
    """The user's words inside a reminder or a result. The same words between two replies count once."""

    text: str


class Assigned(Struct, frozen=True):
    """An agent is given a task. If it is another than the one so far, the history before is not its own work."""

    agent: str


InnerEvent = Interjected | Assigned
"""The tracker turns these into other events, and injectors never see them."""
