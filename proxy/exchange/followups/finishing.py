"""Decides whether a model that has ended its turn, or called out of order, is sent back, and with which words."""

import re
from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from injectors.calls import Call
from injectors.events import ToolReturned
from injectors.guards import FINISH, STOP, Guards, GuardState, Objection
from injectors.options import names_tool
from injectors.sections import Flow, FlowStatus
from injectors.served import SET_SLOTS, specs_for
from injectors.text import as_text, safe_name
from proxy.dialects.base import Fields
from proxy.exchange.forced_call import reply_schema
from proxy.exchange.guards.guard import Guard
from proxy.planning.plan import SendPlan
from proxy.wire.slices import as_object

_MAX_TIMES = 2
_MAX_FAILURES = 3
_ECHO_CHARS, _ECHOES = 40, 3
_ID_NAME = re.compile(r"(?:^id|_id|Id)$")
_ID = re.compile(r"(?=\D*\d)[\w-]{1,40}")
_VALUE_OF_KEY = r"""["']\s*:\s*["']?([^"',}\n]*)"""
_CALL_IN_TEXT = re.compile(
    r"""(?:"(?:name|tool|function)"\s*:\s*"|<function=|<invoke name="|<tool_call>\s*|\[TOOL_CALLS])([\w.-]+)"""
    r"|^[ `\[]*([\w.-]+)\((?=.*\)[\s`\]]*\Z)",  # As in Python, but only as the reply's last line.
    re.M,
)
_UNPARSED_CALL = re.compile(  # The errors of llama.cpp and Ollama.
    r"failed to parse (?:input|tool call)|does not match the expected \S+ format|error parsing tool call", re.I
)


class SendBack(NamedTuple):
    words: str
    reason: str
    """For `X-Agentbar-Result` and the stats."""
    forced: str = ""
    """The tool that the round must call."""


class Finisher:
    """One attempt's. How often the model was sent back is in the thread's state, until the user next speaks."""

    def __init__(self, plan: SendPlan, guard: Guard, guarded: GuardState) -> None:
        self.has_reported = False
        """A rule on trial has put a violation into the state."""
        self._plan, self._guard, self._guarded = plan, guard, guarded
        self._settings, self._view = plan.inputs.settings, plan.inputs.tracked.state.view
        self._rules = guard.section.written
        self._finishes = FINISH in self._settings.enforced
        self._times_forced: Counter[str] = Counter()
        """By tool, how often its call was forced in this request."""
        self._barred: set[str] = set()
        """The tools that were refused in this request, for more than their order or their form."""

    @classmethod
    def of(cls, plan: SendPlan, guard: Guard | None) -> "Finisher | None":
        inputs, request = plan.inputs, plan.inputs.request
        guarded = Guards.slice_in(inputs.tracked.state.view)
        if not (guard and guard.watches_stops and guarded) or guard.is_out_of_budget:
            return None
        wants_words = plan.outgoing.stops_tools or request.dialect.forbids_calls(request.fields)
        # Without the store, the next request would lose the rounds.
        return None if wants_words or plan.policy.no_block or inputs.degraded else cls(plan, guard, guarded)

    def after_words(self, words: str) -> SendBack | None:
        """Answers a reply without a call."""
        return self._after_written_call(words) or self._open_step(self._settings.flows) or self._by_stop_rule()

    def after_cut_words(self, words: str) -> SendBack | None:
        """Answers a reply that ran out of tokens, if more of them would not have brought a call."""
        is_looping = len(words) > _ECHO_CHARS and words.count(words[-_ECHO_CHARS:]) >= _ECHOES
        return self._after_written_call(words) or (self._open_step(self._settings.flows) if is_looping else None)

    def _after_written_call(self, words: str) -> SendBack | None:
        if not (self._finishes and self._guard.may_mend and (written := self._call_in(words))):
            return None
        fault = f"You wrote a call of {safe_name(written)} as text, so it was not run."
        return self._mending(fault, self._advice_on(written))

    def _advice_on(self, tool: str) -> str:
        """What would work in place of a call written as text. A real call would not, where its flow waits."""
        for status in self._runs(self._settings.flows):
            is_a_step = self._settings.as_written(tool) in status.flow.tools
            if (is_a_step or tool == SET_SLOTS) and (names := ", ".join(status.to_ask)):
                return f"Unless the user has given {names}, make no call: ask them, in words."
            if is_a_step and (names := ", ".join(status.to_record)):
                return f"If the user has answered, first call set_slots with {names}."
        return "If you meant to run it, make it a real tool call."

    def after_error(self, complaint: str) -> SendBack | None:
        """Answers a server that could not parse the model's call."""
        if not (self._guard.may_mend and _UNPARSED_CALL.search(complaint)):
            return None
        fault = "Your tool call could not be parsed, so it was not run."
        return self._mending(fault, "Call one of your tools again, with a JSON object as its arguments.")

    def _mending(self, fault: str, advice: str) -> SendBack:
        self._guard.may_mend = False
        step = self._open_step(self._settings.flows) or SendBack(advice, FINISH)
        return step._replace(words=f"{fault} {step.words}")

    def after_refusals(self, refused: list[tuple[str, Objection]]) -> SendBack | None:
        """Forces the step that a refused call has passed over. The refusal names it already."""
        self._barred.update(tool for tool, objection in refused if objection.rule not in ("flows", FINISH))
        early = {self._settings.as_written(tool) for tool, objection in refused if objection.rule == "flows"}
        flows = [name for name, flow in self._settings.flows.items() if early & flow.tools]
        return self._open_step(flows, only_forced=True)

    def ways_to_force(self, tool: str, fields: Fields) -> list[Fields]:
        """Changes to the request, to be tried in order until one is accepted."""
        request, policy = self._plan.inputs.request, self._plan.policy
        if policy.profile.forcing == "words" or policy.binds or request.is_marked:
            return [{}]
        by_choice = request.dialect.forcing_call(fields, tool)
        by_schema = self._asking_arguments(tool)
        # A server that ignores `tool_choice` says nothing, so both go at once. One that heeds it lets it win.
        # Where only one may go, they take turns at going first.
        alone = [by_schema, by_choice] if self._times_forced[tool] > 1 else [by_choice, by_schema]
        return [*filter(None, [by_schema and by_choice | by_schema, *alone]), {}]

    def asks_arguments(self, tool: str, fields: Fields) -> bool:
        """The request holds its reply to that tool's schema."""
        asking = self._asking_arguments(tool) if tool else {}
        return bool(asking) and all(fields.get(name) == value for name, value in asking.items())

    def _asking_arguments(self, tool: str) -> Fields:
        request = self._plan.inputs.request
        # A history that the server holds would lack a call that we have made.
        if self._plan.policy.profile.forcing != "schema" or request.server_history:
            return {}
        return request.dialect.asking_arguments(tool, reply_schema(tool, self._view.tool_schemas()[tool]))

    def _call_in(self, words: str) -> str:
        named = [found[1] or found[2] for found in _CALL_IN_TEXT.finditer(words)]
        served = [spec.name for spec in specs_for(self._plan.attempt.served, self._settings)]
        return next((name for name in named if name in self._view.tool_schemas() or name in served), "")

    def _runs(self, flows: Collection[str]) -> list[FlowStatus]:
        """The current run of each of these flows, the most recent first."""
        runs = Flow.slice_in(self._view)
        if not (self._finishes and runs) or self._view.partial:  # A turn that is hidden from us may hold the step.
            return []
        current = (run for run in reversed(runs.runs) if run.flow in flows and not run.set_aside)
        return [FlowStatus(run, self._settings, self._view) for run in current]

    def _open_step(self, flows: Collection[str], *, only_forced: bool = False) -> SendBack | None:
        for status in self._runs(flows):
            run = status.run
            if not (step := status.ready_step) or not (tool := self._free_tool(step.tool)):
                continue
            failures = min(run.failures.get(step.name, 0), _MAX_FAILURES)
            is_forced = (status.flow.force if step.force is None else step.force) and failures < _MAX_FAILURES
            if (is_forced or not only_forced) and self._take_turn(f"{run.flow} {run.key} {step.name} {failures}"):
                self._times_forced[tool] += is_forced
                words = f"The task is not finished. The next step is {safe_name(tool)}. Call it now."
                ids = "" if status.flow.key else self._unused_ids(tool)  # Results do not say whose instance they are.
                return SendBack(words + ids, FINISH, tool if is_forced else "")
        return None

    def _unused_ids(self, tool: str) -> str:
        """Names the ids that the tool takes, where a small model would rather make one up than look back.

        Recent results must have exactly one value for it. One that has been used may be another case's, or made up.
        """
        properties = as_object(self._view.tool_schemas()[tool].get("properties"))
        names = [name for name in properties if _ID_NAME.search(name)]
        if not names or self._plan.policy.profile.forcing != "schema":
            return ""
        events = list(self._view.recent_events())
        results = "\n".join(each.text for each in events if isinstance(each, ToolReturned))
        used = "\n".join(as_text(each.arguments) for each in events if isinstance(each, Call))
        known = []
        for name in names:
            value, *others = set(re.findall(f"[\"']{re.escape(name)}{_VALUE_OF_KEY}", results)) or [""]
            if not others and _ID.fullmatch(value) and value not in used:
                known.append(f"{safe_name(name)} {self._view.quote(value)}")
        return f" An earlier result has {' and '.join(known)}." if known else ""

    def _free_tool(self, written: str | None) -> str:
        """The offered tool of that name, unless it has been refused or may need a person's approval."""
        tool = next((name for name in self._view.tool_schemas() if self._settings.as_written(name) == written), "")
        asking = (name for rule in self._rules if rule.asks and rule.is_enforced for name in rule.on.tools)
        return "" if tool in self._barred or any(names_tool(name, tool) for name in asking) else tool

    def _by_stop_rule(self) -> SendBack | None:
        for rule in self._rules:
            if not (reason := rule.objection_to_stopping(self._guarded, self._view)):
                continue
            if not rule.is_enforced:
                self._guarded.violate(STOP, rule.name, self._view.step)
                self.has_reported = True
            elif self._take_turn(STOP):
                self._guarded.refuse(Call("", STOP, {}, ""), Objection(rule.name, reason), self._view)
                self._guard.refused.append(rule.name)
                return SendBack(f"Do not stop yet. {reason}", "stop_rule")
        return None

    def _take_turn(self, cause: str) -> bool:
        """Counts one more sending back for this cause, unless there have been enough."""
        if (times := self._guarded.sent_back.get(cause, 0)) >= _MAX_TIMES:
            return False
        self._guarded.sent_back[cause] = times + 1
        return True
