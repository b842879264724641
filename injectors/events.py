"""What happened in a conversation, with no trace of the wire format that carried it."""

from typing import Any

from msgspec import Struct


class UserSaid(Struct, frozen=True):
    """The user's own words; never a client's reminder, summary or complaint."""

    text: str


class ModelReplied(Struct, frozen=True):
    """A turn of the model begins. Its calls follow as events of their own."""


class ToolCalled(Struct, frozen=True):
    id: str
    name: str
    arguments: Any
    """The parsed JSON value, or the text where it is not JSON."""
    digest: str
    """Equal for calls with the same name and the same argument values."""


class ToolReturned(Struct, frozen=True):
    """A result as the wire has it. The tracker pairs it with its call, and injectors see `ToolAnswered`."""

    call_id: str
    text: str
    is_error: bool | None = None


class Failure(Struct, frozen=True, omit_defaults=True):
    label: str
    """The exception's class, `exit 1`, `HTTP 404`, or empty."""
    message: str
    frame: str = ""
    """The innermost stack frame, where the result shows one."""


class ToolAnswered(Struct, frozen=True):
    call: ToolCalled
    text: str
    failure: Failure | None
    seconds: float | None = None
    """From the end of the reply to the next request, where that timed this call alone."""


class EnvironmentStated(Struct, frozen=True):
    facts: dict[str, str]
    in_system_prompt: bool = False
    """Then it is stated again on every request, and is news only when it changes."""
    persistent_shell: str = ""
    """The tool in which this client is known to keep its directory from call to call."""


class HistoryHidden(Struct, frozen=True):
    """Earlier turns exist that we cannot see, so counts are lower bounds."""


class RequestEnded(Struct, frozen=True):
    """The history has been read. What the app wrote through the API applies now."""


Event = (
    UserSaid
    | ModelReplied
    | ToolCalled
    | ToolReturned
    | ToolAnswered
    | EnvironmentStated
    | HistoryHidden
    | RequestEnded
)
