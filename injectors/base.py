"""The extension point. Built-in sections go through it too."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from msgspec import UNSET, Struct, UnsetType

from injectors.clients import ANY_CLIENT, Phrases
from injectors.events import Event
from injectors.facts import Facts
from injectors.options import Budget, StatusOptions
from injectors.shell import resolved
from injectors.text import excerpt

GLANCE_STEPS = 8
"""A run of up to this many steps is short."""
IN_SIGHT_STEPS = 2
"""For this long a model sees a result for itself."""

_NEARLY = 0.8
S = TypeVar("S")

_NO_DIGITS = str.maketrans("", "", "0123456789")


class Spending(NamedTuple):
    """What was spent before the request under way."""

    budget: Budget
    steps: int
    usd: float

    @property
    def is_used_up(self) -> bool:
        return bool(self.used(1))

    @property
    def nearly_used(self) -> str:
        return self.used(_NEARLY)

    def used(self, share: float) -> str:
        """In words, the parts of the budget of which this share has gone."""
        steps, usd, parts = self.budget.steps, self.budget.usd, []
        if steps and self.steps >= steps * share:
            parts.append(f"{self.steps} of {steps} steps")
        if usd and self.usd >= usd * share:
            parts.append(f"${self.usd:.4g} of ${usd:g}")
        return " and ".join(parts)


def budget_of(facts: Facts, options: StatusOptions) -> Budget | None:
    budget = options.budget
    if facts.budget is not None:
        steps = facts.budget.get("steps")
        budget = Budget(steps=int(steps) if steps else None, usd=facts.budget.get("usd"))
    return budget if budget.steps or budget.usd else None


class Urgency(IntEnum):
    """Past the size cap, the lowest goes first."""

    DETAIL = 0
    NORMAL = 1
    IMPORTANT = 2
    ALERT = 3
    CONSTRAINT = 4


class Alert(Struct, frozen=True):
    kind: str
    tool: str | None = None
    count: int | None = None
    rule: str | UnsetType = UNSET
    """For a `violation`, the kind of guard that would have refused the call."""


class Line(NamedTuple):
    text: str
    """Empty for an alert that is reported, but that another line already puts to the model."""
    urgency: Urgency = Urgency.NORMAL
    gist: str | None = None
    """What must change to earn a fresh block in append mode: by default the text. Empty for plain readings."""
    quotes: bool = False
    """It holds words of a tool, the model or an end user, so it never goes into a system message."""
    alert: Alert | None = None
    plain: str | None = None
    """For a line that holds a tool's words: the same without them, or empty to leave it out.

    It is shown in Claude's user turn, where a tool's words would pass for the user's.
    """
    pointed: bool = False
    """It bears on the very next call. Routine lines then give way: beside them a small model overlooks it."""
    routine: bool = False
    """It is a plain reading, such as the counts. Where blocks are kept, it seldom earns one."""


def alert_line(alert: Alert, text: str) -> Line:
    """The gist leaves out digits, so that a rising count earns no fresh block."""
    return Line(f"alert: {text}", Urgency.ALERT, text.translate(_NO_DIGITS), alert=alert)


class OtherThreads(NamedTuple):
    """What the other threads of a conversation have done."""

    limited: dict[str, list[str]] = {}
    """By tool, the value that each call counts against."""
    unanswered: list[tuple[str, str]] = []
    """The tool and the arguments of each call whose result has not come."""
    has_every_call: bool = False
    """The store counts this conversation's limited calls, those of the turns that are hidden from us too."""


class EnvironmentState(Struct, omit_defaults=True):
    """The slice of `environment`, which is here since every section asks where the agent is."""

    stated: dict[str, str] = {}
    in_system_prompt: dict[str, str] = {}
    persistent_shell: str = ""
    moved: tuple[str, str] | None = None
    """From the directory last stated to where `cd` has led since; empty where we lost track."""
    due_at: int = 0
    """The step at which the directory last moved, was missed, or had to be recalled."""


_NO_ENVIRONMENT = EnvironmentState()


@dataclass(slots=True)
class View:
    """What an injector may read beside its own slice."""

    now: float
    """Seconds since the epoch."""
    facts: Facts
    step: int = 1
    """The model's turns so far, plus one."""
    seen_at: float | None = None
    """When the event being observed happened; None where it predates the proxy."""
    started_at: float | None = None
    replied_at: float | None = None
    partial: bool = False
    """Earlier turns are hidden from us."""
    subagent: bool = False
    replaces: bool = False
    """The prompt still holds an earlier block, and what the next one leaves out is withdrawn."""
    slices: dict[str, Any] = field(default_factory=dict)
    secrets: list[str] = field(default_factory=list)
    phrases: Phrases = ANY_CLIENT
    """Those of the client that the request is from."""
    elsewhere: OtherThreads = field(default_factory=OtherThreads)
    limited_calls: dict[tuple[str, str], str] = field(default_factory=dict)
    """By tool and identity, the value that each call folded during this request counts against."""
    configured_environment: dict[str, str] = field(default_factory=dict)
    moved_lines: tuple[str, ...] = ()
    """Taken out of this request's system prompt, for the block to quote."""
    spending: Spending | None = None
    """None unless the conversation is held to a budget."""
    tool_schemas: Callable[[], dict[str, Any]] = dict
    recent_events: Callable[[], Iterable[object]] = tuple
    """Both read the request under way, afresh at each call, so they are for rare use. Empty outside a request."""

    @property
    def environment(self) -> dict[str, str]:
        """Where the agent runs, by the config, then the prompt, then the app, and after any `cd`."""
        state: EnvironmentState = self.slices.get("environment") or _NO_ENVIRONMENT
        facts = self.configured_environment | state.stated | self.facts.environment
        if state.moved and state.moved[0] == facts.get("cwd", ""):
            facts["cwd"] = state.moved[1]
        return facts

    @property
    def cwd(self) -> str:
        """Empty where it is not known."""
        return resolved(self.environment.get("cwd", ""), "")

    def excerpt(self, text: str, limit: int) -> str:
        """Outside text on one line, capped and cleared of secrets."""
        return excerpt(text, limit, self.secrets)

    def quote(self, text: str, limit: int = 120) -> str:
        return '"' + self.excerpt(text, limit).replace('"', "'") + '"'


class Nothing(Struct):
    """The slice of a section that keeps no state."""


class Injector(Generic[S]):
    """One section of the block. Pure: no I/O and no clock but the view's.

    Its slice of the state is a dataclass or `msgspec.Struct` with a default for every field. The slice is stored as
    JSON after each request, so it should stay small; each request gets a copy of its own, which it may change.
    """

    name: ClassVar[str]
    slice_type: type[S]
    stored_as: str = ""
    """The key of its stored slice, if not its name. Under a new key the slice is rebuilt from the history."""
    observed_events: tuple[type, ...] = (object,)
    """The kinds of event that `observe` is called for."""

    def __init__(self, options: StatusOptions) -> None:
        self.options = options

    @classmethod
    def slice_in(cls, view: View) -> S | None:
        """This section's slice, for another to read. None for a request in which the section has raised."""
        return view.slices.get(cls.name)

    def observe(self, mine: S, event: Event, view: View) -> S:
        return mine

    def render(self, mine: S, view: View) -> list[Line]:
        raise NotImplementedError

    def report(self, mine: S, view: View) -> dict[str, Any]:
        """Keys to add to the state that the admin API gives."""
        return {}

    def recover(self, mine: S, abandoned: S, view: View) -> S:
        """The client left a branch whose slice was `abandoned`. Keep whatever a rewind cannot undo."""
        return mine
