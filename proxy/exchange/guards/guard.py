"""One request's guard."""

from collections.abc import Sequence
from typing import Self, cast

from injectors.base import View
from injectors.events import ToolCalled
from injectors.holds import DIGEST_CHARS, Hold, NoPlaceError
from injectors.rules import Objection, cannot_tell, limit_reached
from injectors.sections.guards import GUARDS, Guards
from injectors.sections.tools import limited_value
from injectors.served import SET_SLOTS, serve
from proxy.config.tenant import TenantSettings
from proxy.conversations.events import call_event
from proxy.conversations.tasks import take_place
from proxy.dialects.parts import Part
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import new_id
from proxy.planning.plan import Plan
from proxy.transport.client import RefusalError
from proxy.wire.slices import Json
from state_store import StoreError

_OUT_OF_BUDGET = Objection("budget", "The conversation's budget is used up.")
_SLICES_NEEDED = {"limits": {"tools"}, "requires": {GUARDS}, "flows": {"slots", "flow"}, "loops": set()}


def cannot_guard(status: int, cause: str) -> RefusalError:
    return RefusalError(status, "cannot_guard", f"this tenant enforces rules on tool calls, and {cause}")


def refuse_unread(settings: TenantSettings) -> None:
    """For a request that would go on as it came. Raises RefusalError if its reply would have to be guarded."""
    if settings.enforced:
        raise cannot_guard(400, "the request could not be read; see X-Agentbar-Result")


class Guard:
    def __init__(self, plan: Plan, ledger: Ledger) -> None:
        inputs = plan.inputs
        self.plan = plan
        """The attempt under way."""
        self._ledger, self._settings, self._state = ledger, inputs.settings, inputs.tracked.state
        view, section = self._state.view, cast(Guards, self._state.tracker.injectors[GUARDS])
        self._rules = section.rules
        self._laps = section.laps(view, view.step)
        self.is_out_of_budget = bool(view.spending and view.spending.is_used_up)
        self.tools = self._rules.tools_under(self._settings.enforced, self._laps)
        """Those whose calls wait to be judged."""
        if self.is_out_of_budget:
            self.tools |= {name for name, _ in inputs.request.tools.named}
        self.is_released: dict[int, bool] = {}
        """By number, for this round's calls."""
        self.objections: dict[int, Objection] = {}
        """The same, for those that were refused."""
        self.refused: list[str] = []
        """The rule behind each refusal, in every round."""
        self._released: dict[int, ToolCalled] = {}

    @classmethod
    def of(cls, plan: Plan, ledger: Ledger) -> Self | None:
        """None where no call of the reply could be refused. Raises RefusalError."""
        inputs, request = plan.inputs, plan.inputs.request
        if request.purpose != "generate" or not (inputs.settings.enforced or inputs.tracked.state.view.spending):
            return None
        guard = cls(plan, ledger)
        if guard.tools and request.dialect.takes_guards(request.fields):
            return guard
        if guard.tools and request.uses_tools and not guard.is_out_of_budget:
            ways = "several choices, a background reply, streamed arguments or the old `functions` field"
            raise cannot_guard(400, f"no call can be taken out of a reply to a request with {ways}")
        return None

    def begin_round(self) -> None:
        self.is_released.clear()  # In place, since the mergers read it.
        self.objections, self._released = {}, {}

    async def judge(self, call: Part, number: int, earlier: Sequence[Part]) -> None:
        """Releases or refuses a call, given those before it in its round that were not refused."""
        event = call_event(call)
        objection = self._objection(event, list(map(call_event, earlier))) or await self._take_place(event)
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
        calls = dialect.calls_in(body)
        for number, call in enumerate(calls[:-1] if dialect.was_cut_short(body) else calls):
            if call.name in self.tools and number not in self.is_released:
                await self.judge(
                    call, number, [each for n, each in enumerate(calls[:number]) if n not in self.objections]
                )
        for number, call in enumerate(calls):
            if number in self._released and call_event(call).digest != self._released[number].digest:
                raise cannot_guard(502, "the upstream changed a call after its arguments were whole")

    def _objection(self, call: ToolCalled, earlier: list[ToolCalled]) -> Objection | None:
        if self.is_out_of_budget:
            return _OUT_OF_BUDGET
        view, rules = self._view_after(earlier), self._rules
        kinds = [kind for kind in self._settings.enforced if call.name in rules.tools_under([kind], self._laps)]
        if unknown := [kind for kind in kinds if not self._can_tell(kind, view)]:
            return cannot_tell(unknown[0])
        return (
            ("limits" in kinds and rules.over_limit(call, view, earlier))
            or ("requires" in kinds and rules.lacks_requirement(call, view.slices[GUARDS].findings))
            or ("flows" in kinds and rules.out_of_flow(call, view))
            or ("loops" in kinds and rules.one_more_lap(call, self._laps, earlier))
            or None
        )

    def _can_tell(self, kind: str, view: View) -> bool:
        """Other threads' calls and the app's approvals are only in the store, and a hidden turn may hold any call."""
        needs_store = kind in ("limits", "flows")
        is_blind = (needs_store and self._ledger.degraded) or (kind == "limits" and view.partial)
        return not is_blind and view.slices.keys() >= _SLICES_NEEDED[kind]

    def _view_after(self, earlier: list[ToolCalled]) -> View:
        """With the slots that the model has set earlier in this reply, which are served only when it ends."""
        view, writes = self._state.view, [call for call in earlier if call.name == SET_SLOTS]
        if not writes or "slots" not in self.plan.attempt.served:
            return view
        copy = self._state.tracker.resume(self._state.checkpoint(), view.facts, view.now)
        copy.view.elsewhere = view.elsewhere
        for call in writes:
            serve(copy, call, view.now)
        return copy.view

    async def _take_place(self, call: ToolCalled) -> Objection | None:
        attempt, inputs, limit = self.plan.attempt, self.plan.inputs, self._settings.tool(call.name).limit
        if not (limit and "limits" in self._settings.enforced and inputs.tracked.sharing):
            return None
        hold = Hold(
            id=new_id(),
            attempt=attempt.id,
            thread=attempt.thread,
            position=attempt.position,
            tool=call.name,
            value=limited_value(call, self._settings),
            digest=call.digest[:DIGEST_CHARS],
        )
        try:
            await take_place(self._ledger, inputs.lineage.conversation, inputs.tracked.sharing, hold, limit)
        except NoPlaceError:
            return limit_reached(call, self._settings)
        except StoreError:
            return cannot_tell("limits")
        return None
