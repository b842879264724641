"""One request's guard."""

from collections.abc import Callable
from difflib import get_close_matches
from functools import partial
from typing import NamedTuple, Self, cast

from injectors.base import View
from injectors.calls import Call
from injectors.clients import SCRIPT_TOOLS
from injectors.guards import (
    FINISH,
    GUARDS,
    EarlierCalls,
    Guards,
    GuardState,
    Objection,
    Rule,
    as_far_as_known,
    calls_within,
    cannot_tell,
)
from injectors.served import SET_SLOTS, serve, specs_for
from injectors.text import excerpt, safe_name
from proxy.conversations.events import call_event
from proxy.dialects.parts import Part
from proxy.exchange.guards.approval import Approver
from proxy.exchange.guards.places import Places
from proxy.exchange.parsed_reply import ParsedReply
from proxy.ledger.ledger import Ledger
from proxy.planning.plan import SendPlan
from proxy.transport.client import RefusalError
from proxy.wire.slices import Json, as_object

_TOOLS_NAMED = 8
_GROUPS = 8
_OUT_OF_BUDGET = Objection("budget", "The conversation's budget is used up.")


def cannot_guard(status: int, cause: str) -> RefusalError:
    return RefusalError(status, "cannot_guard", f"this tenant enforces rules or a budget, and {cause}")


class _Wants(NamedTuple):
    """What the calls that no rule refuses still need from the store."""

    places: list[Call]
    approvals: dict[str, tuple[Call, Objection]]


class Guard:
    def __init__(self, plan: SendPlan, ledger: Ledger, notify: Callable[..., None]) -> None:
        inputs = plan.inputs
        self.plan = plan
        """The attempt under way."""
        self._ledger, self._settings, self._state = ledger, inputs.settings, inputs.tracked.state
        view, section = self._state.view, cast(Guards, self._state.tracker.injectors[GUARDS])
        self._guarded = Guards.slice_in(view) or GuardState()
        self.section, request = section, inputs.request
        self.watches_stops = (
            section.watches_stops and request.has_tools and request.dialect.takes_guards(request.fields)
        )
        self._checks_form = self.watches_stops and FINISH in self._settings.enforced
        self.may_mend = self._checks_form
        """A call in the wrong form gets one round, and this request has not had it."""
        self._rules_by_tool: dict[str, list[Rule]] = {}
        self._is_covered: dict[str, bool] = {}
        self.is_out_of_budget = bool(view.spending and view.spending.is_used_up)
        self._served = {spec.name for spec in specs_for(plan.attempt.served, self._settings)}
        self.is_released: dict[int, bool] = {}
        """By number, for this round's calls."""
        self.objections: dict[int, Objection] = {}
        """The same, for those that were refused."""
        self.refused: list[str] = []
        """The rule behind each refusal, in every round."""
        self._seen: dict[int, Part] = {}
        self._calls: dict[int, Call] = {}
        self._earlier, self._view = EarlierCalls(), view
        self._can_tell: dict[Rule, bool] = {}
        """For the calls that are being judged together."""
        self._misplaced = ""
        self._places = Places(ledger)
        self._approver = Approver(ledger, inputs.lineage.conversation, inputs.now, notify)

    @classmethod
    def of(cls, plan: SendPlan, ledger: Ledger, notify: Callable[..., None]) -> Self | None:
        """None where no call of the reply could be refused. Raises RefusalError."""
        inputs, request = plan.inputs, plan.inputs.request
        state = inputs.tracked.state
        section = cast(Guards, state.tracker.injectors[GUARDS])
        if request.purpose != "generate" or not (section.enforced or section.watches_stops or state.view.spending):
            return None
        guard = cls(plan, ledger, notify)
        has_rules = any(rule.tools(guard._guarded) for rule in section.enforced)
        if not (has_rules or guard.watches_stops or (guard.is_out_of_budget and request.has_tools)):
            return None
        if request.dialect.takes_guards(request.fields):
            return guard
        if request.uses_tools and not guard.is_out_of_budget:
            ways = "several choices, a background reply, streamed arguments or the old `functions` field"
            raise cannot_guard(400, f"no call can be taken out of a reply to a request with {ways}")
        return None

    def covers(self, tool: str) -> bool:
        """Its calls wait to be judged. A served tool's are never the client's, so none can be released."""
        if tool not in self._is_covered:
            is_guarded = self.is_out_of_budget or self._checks_form or tool in SCRIPT_TOOLS or self._rules_for(tool)
            self._is_covered[tool] = bool(is_guarded) and tool not in self._served
        return self._is_covered[tool]

    def _rules_for(self, tool: str) -> list[Rule]:
        if tool not in self._rules_by_tool:
            self._rules_by_tool[tool] = self.section.enforced_for(tool, self._guarded)
        return self._rules_by_tool[tool]

    def begin_round(self) -> None:
        self.may_mend = self.may_mend and FINISH not in self.refused
        self.is_released.clear()  # In place, since the mergers read it.
        self.objections, self._seen, self._calls = {}, {}, {}
        self._earlier, self._view = EarlierCalls(), self._state.view

    async def judge(self, parts: dict[int, Part]) -> None:
        """Takes a round's next calls, and releases or refuses those that are guarded.

        Each is judged as if those before it get their places, which are then taken together. If one does not, or
        needs a person's approval, they are judged again in smaller groups.
        """
        self._seen |= parts
        self._can_tell = {}
        self._calls |= {number: call_event(part) for number, part in parts.items()}
        before, view, wants = len(self._earlier), self._view, _Wants([], {})
        objections = {number: self._objection(part, self._calls[number], wants) for number, part in parts.items()}
        release = partial(self._places.take, wants.places, self.plan)
        for call, question in reversed(wants.approvals.values()):
            release = partial(self._approver.judge, call, question, release)
        late = None
        if (wants.approvals and len(parts) > 1) or (wants.places and (late := await release())):
            self._earlier.keep_first(before)
            self._view = view
            if len(parts) > 1:
                numbered, size = list(parts.items()), 1 + len(parts) // _GROUPS
                for start in range(0, len(parts), size):
                    await self.judge(dict(numbered[start : start + size]))
                return
        for number, objection in objections.items():
            if objection := objection or late:
                self.objections[number] = objection
                self.refused.append(objection.rule)
            if self.covers(self._calls[number].name):
                self.is_released[number] = objection is None

    async def judge_whole(self, reply: ParsedReply | None) -> None:
        """Judges what is left of a round that has ended. Raises RefusalError."""
        if not (reply and reply.body):
            raise cannot_guard(502, "the upstream's reply could not be read")
        self.check_form(reply.body)
        left, was_cut_short = {}, self.plan.inputs.request.dialect.was_cut_short(reply.body)
        for number, part in enumerate(reply.call_parts):
            if number in self.is_released:
                seen = self._seen[number]
                if self.is_released[number] and (seen.tool, seen.value) != (part.tool, part.value):
                    raise cannot_guard(502, "the upstream changed a call after its arguments were whole")
            elif was_cut_short and part is reply.call_parts[-1]:
                break
            elif number not in self._seen or self.covers(part.tool):
                left[number] = part
        if left:
            await self.judge(left)
        for number, part in enumerate(reply.call_parts):
            if number in left or (self.is_released.get(number) and self._calls[number].id == part.pairing_id):
                reply.judged[number] = self._calls[number]

    def check_form(self, reply: Json) -> None:
        """Raises RefusalError if a reply, or an event of one, holds a guarded call that could not be withheld."""
        for name in self.plan.inputs.request.dialect.unremovable_calls(reply):
            self._misplaced += name  # A stream may give a name in pieces.
            if self.covers(name) or self.covers(self._misplaced):
                raise cannot_guard(502, "the upstream gave a call in a second choice or the old `function_call` field")

    def _malformed(self, call: Part) -> Objection | None:
        """Under `finish`, the objection to a call that no client could run."""
        if call.namespace or call.item_type not in ("", "function_call"):
            return None
        request = self.plan.inputs.request
        offered = [name for name, _ in request.tools.named]
        if call.name not in offered and "tool_search" not in offered:  # A search loads tools that are not listed.
            nearest = get_close_matches(call.name[:128], offered, _TOOLS_NAMED, 0)
            return Objection(FINISH, f"There is no such tool. Call one of: {', '.join(map(safe_name, nearest))}.")
        if not isinstance(call.value, dict) and (schema := request.tool_schemas().get(call.name)):
            names = excerpt(", ".join(as_object(schema.get("properties"))), 200) or "none"
            return Objection(FINISH, f"Its arguments are not a JSON object. Call it again with one. Its keys: {names}.")
        return None

    def _objection(self, part: Part, outer: Call, wants: _Wants) -> Objection | None:
        """A script goes whole or not at all. It wants nothing until no rule refuses any of its calls."""
        if not self.covers(outer.name):
            self._earlier.append(outer)
            if outer.name == SET_SLOTS and "slots" in self.plan.attempt.served:
                self._view = self._view_with_earlier_slots()
            return None
        if self.is_out_of_budget:
            return _OUT_OF_BUDGET
        if self.may_mend and (objection := self._malformed(part)):
            return objection
        calls = [(outer, False), *calls_within(outer)] if outer.name in SCRIPT_TOOLS else [(outer, False)]
        state, view, earlier, before = self._guarded, self._view, self._earlier, len(self._earlier)
        questions: dict[str, tuple[Call, Objection]] = {}
        for call, may_repeat in calls:
            inner = as_far_as_known(call) if call is not outer and call.name else None
            rules = self._rules_for(call.name)
            for rule in clues.narrowed(rules, call, state, view, earlier) if (clues := self.section.clues) else rules:
                if rule not in self._can_tell:
                    self._can_tell[rule] = rule.can_tell(view, has_store=not self._ledger.degraded)
                if not self._can_tell[rule]:
                    earlier.keep_first(before)
                    return cannot_tell(rule.name)
                reason, asks = rule.judge(call, state, view, earlier, may_repeat=may_repeat)
                if reason and not asks:
                    earlier.keep_first(before)
                    return Objection(rule.name, reason, inner)
                if reason:
                    questions.setdefault(call.id, (call, Objection(rule.name, reason, inner)))
            earlier.append(call)
        wants.places.extend(earlier[before:])
        wants.approvals.update(questions)
        return None

    def _view_with_earlier_slots(self) -> View:
        """With the slots that the model has set earlier in this reply, which are served only when it ends."""
        view = self._state.view
        copy = self._state.tracker.resume(self._state.checkpoint(), view.facts, view.now)
        copy.view.elsewhere = view.elsewhere
        for call in self._earlier:
            if call.name == SET_SLOTS:
                serve(copy, call, view.now)
        return copy.view
