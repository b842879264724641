"""What happened in a conversation, with no trace of the wire format that carried it."""

from typing import Any, Literal

from msgspec import Struct

Outcome = Literal[
    "ok",  # There is positive evidence of success.
    "returned",  # There is no evidence either way.
    "empty",  # A search without hits, or exit 1 from grep, diff and their like.
    "running",  # A live process or job, or a poll of one.
    "declined",  # The user or a policy said no, or a sibling's failure cancelled it.
    "failed",
    "unknown",  # It may have changed something, and it timed out or its result never came.
]


class UserSaid(Struct, frozen=True):
    """The user's own words; never a client's reminder, summary or complaint."""

    text: str


class ModelReplied(Struct, frozen=True):
    """A turn of the model begins. Its calls follow as events of their own."""


class ToolCalled(Struct, frozen=True, omit_defaults=True):
    id: str
    name: str
    arguments: Any
    """The parsed JSON value, or the text where it is not JSON."""
    digest: str
    """Equal for calls with the same name and the same argument values."""
    rule_values: dict[str, str] = {}
    """By path, the arguments that rules read. Only in a stored call, whose `arguments` may have lost them."""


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
    """Set where the outcome is `failed`, and where it is `unknown` after an error."""
    seconds: float | None = None
    """From the end of the reply to the next request, where that timed this call alone."""
    outcome: Outcome = "returned"
    output: str = ""
    """The text without the client's frame and wrappings: what the command printed, or the tool gave."""
    exit_code: int | None = None
    job: str = ""
    """The id of the process or job that is `running`, where the result gives one."""
    is_error: bool | None = None
    """The client's own flag, where it sent one."""


class EnvironmentStated(Struct, frozen=True):
    facts: dict[str, str]
    in_system_prompt: bool = False
    """Then it is stated again on every request, and is news only when it changes."""
    persistent_shell: str = ""
    """The tool in which this client is known to keep its directory from call to call."""


class HistoryHidden(Struct, frozen=True):
    """Earlier turns exist that we cannot see, so counts are lower bounds."""


class HistoryCompacted(Struct, frozen=True):
    """A summary takes the place of the turns so far. What the user said just before it may never have reached us."""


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
    | HistoryCompacted
    | RequestEnded
)
