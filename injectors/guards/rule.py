"""What every kind of guard has."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

from msgspec import Struct, field

from injectors.base import View
from injectors.calls import Call
from injectors.events import Event
from injectors.guards.scripts import PartlyKnown, UnknownArgumentError
from injectors.options import StatusOptions, names_tool
from injectors.sections import Loop
from injectors.text import conceal, excerpt

T = TypeVar("T")

GUARDS = "guarded calls"
"""The name of the section that keeps `GuardState`."""
FINISH = "finish"
"""In `enforce`, and the `rule` of a call that is refused for its form."""

UNREADABLE = "Its arguments are not a JSON object, so they cannot be checked. Write them again."
_COMPUTED = "The script computes {}, so it cannot be checked. Write each call out, with literal arguments."
MAX_FINDINGS = 500  # Past this the oldest is forgotten, and the model is told to make that call again.
_MAX_BREACHES = 50
_ARGUMENT_CHARS = 200
_REASON_CHARS = 300

Finding = bool | dict[str, Any]
"""Of a tool's latest result: whether it met a requirement, or the parts of it that a rule reads."""


class Objection(NamedTuple):
    rule: str
    reason: str
    """For the model: why, and what it can do."""
    call: Call | None = None
    """Where a script is refused, the call inside it that is the cause."""


def cannot_tell(rule: str) -> Objection:
    return Objection(rule, "Its rules cannot be checked just now. Tell the user, who may try again later.")


class Breach(Struct, frozen=True):
    tool: str
    rule: str
    step: int
    """The step whose reply made the call."""


class Refusal(Breach, frozen=True):
    arguments: str = ""
    reason: str = ""


class EarlierCalls(list[Call]):
    """Those before a call in its reply, which can have hundreds. So what `folded` makes of them is kept."""

    def __init__(self) -> None:
        self.folds: dict[str, tuple[Any, int]] = {}
        """By name: the value, and how many calls it covers."""

    def keep_first(self, number: int) -> None:
        if number < len(self):
            del self[number:]
            self.folds.clear()


def folded(earlier: Sequence[Call], name: str, start: Callable[[], T], step: Callable[[T, Call], T]) -> T:
    """As `functools.reduce`."""
    folds = earlier.folds if isinstance(earlier, EarlierCalls) else {}
    value: T
    value, covered = folds.get(name) or (start(), 0)
    for call in earlier[covered:]:
        value = step(value, call)
    folds[name] = value, len(earlier)
    return value


class GuardState(Struct, omit_defaults=True):
    """What the rules keep of a thread."""

    findings: dict[str, Finding] = {}
    """By a digest of a requirement or a rule, and of its `same` value."""
    loops: list[Loop] = field(default_factory=list, name="laps")
    """For `loops`: those under way before the call that is judged next."""
    first_directory: str = ""
    refused: list[Refusal] = []
    violations: list[Breach] = []
    has_matched: dict[str, bool] = {}
    """By `TOOL: PATH`, whether a `per` or `same` has ever found its argument."""
    sent_back: dict[str, int] = {}
    """By cause, how often the model was kept from stopping since the user last spoke."""

    def refuse(self, call: Call, objection: Objection, view: View) -> None:
        arguments = conceal(call.brief(_ARGUMENT_CHARS), view.secrets)
        reason = excerpt(objection.reason, _REASON_CHARS, view.secrets)
        self.refused = [
            *self.refused[1 - _MAX_BREACHES :],
            Refusal(call.name, objection.rule, view.step, arguments, reason),
        ]

    def violate(self, tool: str, rule: str, step: int) -> None:
        self.violations = [*self.violations[1 - _MAX_BREACHES :], Breach(tool, rule, step)]

    def latest_violations(self, view: View) -> list[Breach]:
        return [each for each in self.violations if each.step == view.step - 1]


class Rule:
    """One kind of guard. It judges a call against a thread's state, before that call is folded into it."""

    kind: ClassVar[str]
    """Its name in `enforce`."""
    asks = False
    """A person's approval of that very call lifts its objection."""
    counts_calls = False
    """It cannot judge a call that a script may repeat."""
    needs_slices: ClassVar[frozenset[str]] = frozenset()
    """The sections that it reads. While one of them has failed, the calls under this rule are refused."""
    needs_store = False
    """It depends on other threads or the app, so its calls are refused while the store is down."""
    observed_events: tuple[type, ...] = ()
    """The kinds of event that `observe` is called for."""
    tools_read: Collection[str] = ()
    """Those whose results or counts it goes by."""
    clue = re.compile("")
    """Is found in the commands or paths of any call that it objects to, unless one of its `subjects` is in doubt."""
    subjects: frozenset[str] = frozenset()
    """The programs that it is on, "" for any, and the ways of touching a path."""
    stored = ""
    """Says what `observe` keeps. When it changes, the state is rebuilt from the history."""

    def __init__(self, options: StatusOptions) -> None:
        self.options = options
        self.name = self.kind
        """The `rule` of refusals, state, stats and webhooks."""
        self.is_enforced = self.kind in options.enforced
        """If not, a call that breaks it is only reported."""

    @classmethod
    def configured(cls, options: StatusOptions) -> Iterable[Self]:
        """The rules of this kind."""
        return [cls(options)]

    @property
    def is_idle(self) -> bool:
        """The settings give it nothing to judge, ever."""
        return not self.tools(GuardState())

    def tools(self, state: GuardState) -> Collection[str]:
        """The names, as the settings write them, that `applies_to` matches. Empty while it can object to nothing."""
        return ("*",)

    def applies_to(self, tool: str, state: GuardState) -> bool:
        """Whether it could object to a call of this tool just now. Only such calls are held back and judged."""
        return any(not tool or names_tool(written, tool) for written in self.tools(state))

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        """Why the call may not go, and what the model can do; None if it may.

        `earlier` are the calls before it in its reply, which the state does not hold yet.
        """
        raise NotImplementedError

    def judge(
        self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = (), *, may_repeat: bool = False
    ) -> tuple[str | None, bool]:
        """Its objection to a call that may be from a script, and whether a person's approval would lift that."""
        if not call.name:
            return _COMPUTED.format("which tool it calls"), False
        try:
            reason = self.objection(call, state, view, earlier)
        except UnknownArgumentError:
            return _COMPUTED.format("arguments that a rule reads"), False
        if reason and self.asks and isinstance(call.arguments, PartlyKnown):
            return _COMPUTED.format("arguments that a person must approve"), False
        if may_repeat and (self.asks if reason else self.counts_calls):
            return _COMPUTED.format("how often it makes this call"), False
        return reason, self.asks

    def observe(self, state: GuardState, event: Event, view: View) -> None:
        """Keeps in `state` whatever it needs that no section has."""

    def judges_the_past(self, view: View) -> bool:
        """Whether an objection to a call in the history is certain, and so a violation."""
        return True

    def can_tell(self, view: View, *, has_store: bool) -> bool:
        is_blind = self.needs_store and not has_store
        return not is_blind and view.slices.keys() >= self.needs_slices
