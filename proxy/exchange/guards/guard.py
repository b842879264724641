"""One request's guard."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Self, cast

from injectors.base import View
from injectors.calls import Call
from injectors.guards import (
    GUARDS,
    Guards,
    GuardState,
    Objection,
    Rule,
    cannot_tell,
)
from injectors.served import SET_SLOTS, serve, specs_for
from proxy.config.tenant import TenantSettings
from proxy.conversations.events import call_event
from proxy.dialects.parts import Part
from proxy.exchange.guards.approval import Approver
from proxy.exchange.guards.places import Places
from proxy.ledger.ledger import Ledger
from proxy.logs import warn_once
from proxy.planning.plan import SendPlan
from proxy.transport.client import RefusalError
from proxy.wire.slices import Json

_OUT_OF_BUDGET = Objection("budget", "The conversation's budget is used up.")


class _Question(Objection):
    """One that a person's approval lifts."""


def cannot_guard(status: int, cause: str) -> RefusalError:
    return RefusalError(status, "cannot_guard", f"this tenant enforces rules on tool calls, and {cause}")


def refuse_unread(settings: TenantSettings) -> None:
    """For a request that would go on as it came. Raises RefusalError if its reply would have to be guarded."""
    if settings.enforced or Guards(settings).enforced:
        raise cannot_guard(400, "the request could not be read; see X-Agentbar-Result")


class Guard:
    def __init__(self, plan: SendPlan, ledger: Ledger, notify: Callable[..., None]) -> None:
        inputs = plan.inputs
        self.plan = plan
        """The attempt under way."""
        self._ledger, self._settings, self._state = ledger, inputs.settings, inputs.tracked.state
        view, section = self._state.view, cast(Guards, self._state.tracker.injectors[GUARDS])
        self._guarded = Guards.slice_in(view) or GuardState()
        self._rules = [rule for rule in section.enforced if rule.tools(self._guarded)]
        self._rules_by_tool: dict[str, list[Rule]] = {}
        self.is_out_of_budget = bool(view.spending and view.spending.is_used_up)
        self._served = {spec.name for spec in specs_for(plan.attempt.served, self._settings)}
        self.is_released: dict[int, bool] = {}
        """By number, for this round's calls."""
        self.objections: dict[int, Objection] = {}
        """The same, for those that were refused."""
        self.refused: list[str] = []
        """The rule behind each refusal, in every round."""
        self._released: dict[int, Call] = {}
        self._places = Places(ledger)
        self._approver = Approver(ledger, inputs.lineage.conversation, inputs.now, notify)

    @classmethod
    def of(cls, plan: SendPlan, ledger: Ledger, notify: Callable[..., None]) -> Self | None:
        """None where no call of the reply could be refused. Raises RefusalError."""
        inputs, request = plan.inputs, plan.inputs.request
        state = inputs.tracked.state
        has_rules = cast(Guards, state.tracker.injectors[GUARDS]).enforced
        if request.purpose != "generate" or not (has_rules or state.view.spending):
            return None
        guard = cls(plan, ledger, notify)
        if not (guard._rules or (guard.is_out_of_budget and request.has_tools)):
            return None
        if request.dialect.takes_guards(request.fields):
            return guard
        if request.uses_tools and not guard.is_out_of_budget:
            ways = "several choices, a background reply, streamed arguments or the old `functions` field"
            raise cannot_guard(400, f"no call can be taken out of a reply to a request with {ways}")
        return None

    def covers(self, tool: str) -> bool:
        """Its calls wait to be judged. A served tool's are never the client's, so none can be released."""
        return tool not in self._served and (self.is_out_of_budget or bool(self._rules_for(tool)))

    def _rules_for(self, tool: str) -> list[Rule]:
        if tool not in self._rules_by_tool:
            self._rules_by_tool[tool] = [rule for rule in self._rules if rule.applies_to(tool, self._guarded)]
        return self._rules_by_tool[tool]

    def begin_round(self) -> None:
        self.is_released.clear()  # In place, since the mergers read it.
        self.objections, self._released = {}, {}

    async def judge(self, call: Part, number: int, earlier: Sequence[Part]) -> None:
        """Releases or refuses a call, given those before it in its round that were not refused."""
        event = call_event(call)
        objection = self._objection(event, list(map(call_event, earlier)))
        take_place = partial(self._places.take, event, self.plan)
        if not objection:
            objection = await take_place()
        elif isinstance(objection, _Question):
            objection = await self._approver.judge(event, objection.rule, take_place)
        self.is_released[number] = objection is None
        if objection:
            self.objections[number] = objection
            self.refused.append(objection.rule)
        else:
            self._released[number] = event

    async def judge_whole(self, body: Json) -> None:
        """Judges what is left of a round that has ended. Raises RefusalError."""
        dialect = self.plan.inputs.request.dialect
        if not body:
            raise cannot_guard(502, "the upstream's reply could not be read")
        self.check_form(body)
        calls = dialect.calls_in(body)
        for number, call in enumerate(calls[:-1] if dialect.was_cut_short(body) else calls):
            if self.covers(call.name) and number not in self.is_released:
                earlier = [each for n, each in enumerate(calls[:number]) if n not in self.objections]
                await self.judge(call, number, earlier)
        for number, call in enumerate(calls):
            if number in self._released and call_event(call).digest != self._released[number].digest:
                raise cannot_guard(502, "the upstream changed a call after its arguments were whole")

    def check_form(self, reply: Json) -> None:
        """Raises RefusalError if a reply, or an event of one, may hold a guarded call that could not be withheld."""
        if self.plan.inputs.request.dialect.unremovable_call(reply):
            raise cannot_guard(502, "the upstream gave a call in the old `function_call` field")

    def _objection(self, call: Call, earlier: list[Call]) -> Objection | None:
        if self.is_out_of_budget:
            return _OUT_OF_BUDGET
        view, rules = self._view_after(earlier), self._rules_for(call.name)
        if blind := [rule for rule in rules if not rule.can_tell(view, has_store=not self._ledger.degraded)]:
            return cannot_tell(blind[0].name)
        for rule in sorted(rules, key=lambda rule: rule.asks):  # Nobody is asked about a call that is refused anyway.
            if reason := rule.objection(call, self._guarded, view, earlier):
                return _Question(rule.name, reason) if rule.asks else Objection(rule.name, reason)
        return None

    def _view_after(self, earlier: list[Call]) -> View:
        """With the slots that the model has set earlier in this reply, which are served only when it ends."""
        view, writes = self._state.view, [call for call in earlier if call.name == SET_SLOTS]
        if not writes or "slots" not in self.plan.attempt.served:
            return view
        copy = self._state.tracker.resume(self._state.checkpoint(), view.facts, view.now)
        copy.view.elsewhere = view.elsewhere
        for call in writes:
            serve(copy, call, view.now)
        return copy.view


def log_unmatched_paths(tenant: str, view: View) -> None:
    """Tells the operator of a `per` or `same` that finds no argument, which is most often a misspelling."""
    guarded = Guards.slice_in(view)
    for path, has_matched in guarded.has_matched.items() if guarded else ():
        if not has_matched:
            advice = f"a `per` or `same` path has matched no argument in a thread's calls; check its spelling ({path})"
            warn_once(advice, tenant=tenant)
