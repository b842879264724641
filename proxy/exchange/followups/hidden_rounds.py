"""Hidden rounds: we answer a call that we serve or have refused, or a stop too early, and ask the model again."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple, Self

from msgspec import Raw
from msgspec.structs import replace

from injectors.clients import script_tool_of
from injectors.guards import FINISH, Guards, Objection
from injectors.served import RECALL, ServedResult, serve, specs_for
from injectors.text import conceal, safe_name
from proxy.conversations.events import call_event
from proxy.dialects.base import CallAnswer, ContentIndex, Fields
from proxy.dialects.metadata import ended_by_choice, ran_out_of_tokens
from proxy.dialects.parts import Part, fingerprint, words_of
from proxy.dialects.streams import Withheld
from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.exchange.followups.finishing import Finisher, SendBack
from proxy.exchange.forced_call import ForcedCall
from proxy.ledger.records import Hidden
from proxy.planning.outgoing import Outgoing
from proxy.planning.plan import SendPlan, block_for
from proxy.planning.pruning.recall import Recaller
from proxy.planning.rewrite import add_block
from proxy.wire.draft import Draft, Items
from proxy.wire.slices import Json, decode_object, raw, slice_array, write

MAX_HIDDEN_ROUNDS = 4
_REFUSALS_BEFORE_TAKING_AWAY = 2
_QUOTED_CHARS = 160
_UNAVAILABLE = ServedResult("Error: this tool is not available now; carry on without it. Nothing was changed.", True)
_HELD = ServedResult("Error: no result can be recalled in this conversation; make the original call again.", True)


class _Standing(NamedTuple):
    """What the next request gets back if the reply ends before the round under way."""

    rounds: list[Raw]
    last: list[Json]
    results: list[Json]
    moved_block: bool
    block: str


class HiddenRounds(FollowUp):
    reads_replies = True

    def __init__(self, plan: SendPlan, circumstances: Circumstances) -> None:
        self._ours = frozenset(spec.name for spec in specs_for(plan.attempt.served, plan.inputs.settings))
        self._plan = plan
        self._circumstances = circumstances
        self._guard = circumstances.guard
        self._request = plan.inputs.request
        self._dialect = plan.inputs.request.dialect
        self._state = plan.inputs.tracked.state
        self._earlier = plan.inputs.resumed_rounds
        """The rounds of the request whose reply this one resumes."""
        if self._earlier:
            view = self._state.view
            view.slices |= self._state.tracker.resume(self._earlier.state, view.facts, view.now).view.slices
        self._first = plan.outgoing
        """The request that the rounds are added to."""
        self._recaller = Recaller(plan.inputs.request.history)
        self._count = 0
        self._rounds: list[Raw] = []
        self._last: list[Json] = []
        self._results: list[Json] = []
        self._with_block: list[Raw] | None = None
        """The rounds as they were last sent, while the block moves on to follow them."""
        self._moved_block = False
        self._block = ""
        """The text of the last block that followed the rounds."""
        self._was_called = False
        self._is_bound = plan.policy.binds
        self._refusing_rounds: Counter[str] = Counter()
        """By tool, the rounds in which a call of it was refused."""
        self._shells: set[str] = set()
        """Those of them that run commands or scripts. One refused command says nothing of the next."""
        self._other_ways: list[Outgoing] = []
        """To ask for the round under way, should the upstream not take its restriction."""
        self._last_words = ""
        self._finisher = Finisher.of(plan, self._guard)
        self._forced_tool = ""
        """That of the round under way."""
        self._standing: _Standing | None = None
        """Set once the model has given a reply that the client could have had, which no later failure may cost it."""

    @classmethod
    def of(cls, plan: SendPlan, circumstances: Circumstances) -> Self | None:
        serves = plan.attempt.served and plan.inputs.request.purpose == "generate"
        return cls(plan, circumstances) if serves or circumstances.guard else None

    def withheld_tools(self) -> frozenset[str]:
        return self._ours

    def after_reply(self, body: Json, is_whole: bool) -> Resend | None:
        """Answers our calls and the refused ones, and asks again if that leaves nothing, or the job is open."""
        objections = self._guard.objections if self._guard else {}
        if not (objections or self._ours or self._finisher or self._count or self._earlier):
            return None
        if not is_whole or self._dialect.was_cut_short(body) or body.get("error"):
            body, objections = self._as_the_client_has_it(body), {}  # Half a call is no call, for us or in the history.
        self._last = self._dialect.reply_items(body, self._request.fields)
        parts = [part for item in self._last for part in self._dialect.parse_item(item).parts]
        leaves_client_nothing = self._answer(parts, objections)
        signed = self._note_signatures(parts)
        if error := body.get("error"):
            can_go_on = self._dialect.merger.holds_errors and not self._dialect.calls_in(body)
            return self._after_error(str(error), words_of(parts), signed) if can_go_on else None
        standing = _Standing(self._rounds, self._last, self._results, self._moved_block, self._block)
        sent_back = self._send_back(body, parts, objections, leaves_client_nothing) if is_whole else None
        if not (leaves_client_nothing or sent_back):
            return None
        if self._count == MAX_HIDDEN_ROUNDS or (self._guard and self._guard.is_out_of_budget):
            if self._refusing_rounds:
                self._end_in_words()
            return None
        if self._standing or not leaves_client_nothing:
            self._standing = standing
        resend = self._ask_again(sent_back, body, signed)
        return replace(resend, is_optional=self._standing is not None)

    def after_server_error(self, complaint: str) -> Resend | None:
        """llama.cpp answers 500 to a way of forcing that it does not take, and to a call that it cannot parse."""
        if self._forced_tool and self._other_ways:
            return self.after_refusal(complaint)
        return self._after_error(complaint, "", signed=False)

    def take_back_round(self) -> None:
        if self._standing:
            self._rounds, self._last, self._results, self._moved_block, self._block = self._standing
            if self._results and self._refusing_rounds:
                self._end_in_words()

    def _after_error(self, complaint: str, words: str, signed: bool) -> Resend | None:
        if not self._finisher or self._request.server_history or self._count + 1 >= MAX_HIDDEN_ROUNDS:
            return None
        if not (sent_back := self._finisher.after_error(complaint)):
            return None
        self._say(sent_back, words)
        return self._ask_again(sent_back, {}, signed)

    def _ask_again(self, sent_back: SendBack | None, body: Json, signed: bool) -> Resend:
        self._count += 1
        self._forced_tool = sent_back.forced if sent_back else ""
        outgoing = self._continuing(body) if self._request.server_history else self._repeating(signed)
        self._last, self._results = [], []
        return self._resend(outgoing, sent_back.reason if sent_back else "")

    def after_refusal(self, complaint: str) -> Resend | None:
        """Asks for the same round another way: with another restriction, or the block back where it was accepted."""
        if self._other_ways:
            return self._resend(self._other_ways.pop(0), "resent")
        if self._with_block is None:
            return None
        self._with_block, self._moved_block, self._first, self._block = None, False, self._plan.outgoing, ""
        return self._resend(self._next_round(self._history_with(self._rounds)), "resent")

    def last_words(self) -> str:
        return self._last_words

    def secrets(self) -> list[str]:
        return self._state.view.secrets

    def hidden(self) -> Hidden | None:
        has_reported = self._finisher and self._finisher.has_reported
        if not (self._was_called or self._count or self._earlier or has_reported):
            return None
        all_rounds = [*slice_array(self._earlier.rounds.encode()), *self._rounds] if self._earlier else self._rounds
        rounds, last, results = (write(items).decode() for items in (all_rounds, self._last, self._results))
        if self._request.server_history:
            rounds = last = "[]"
        # A hand-off is in the attempt's own state. Here it could land after its ancestor had been erased.
        slices = self._state.view.slices
        ancestors = {"handoff": slices.pop("handoff")} if "handoff" in slices else {}
        state = self._state.checkpoint()
        slices |= ancestors
        return Hidden(
            rounds=rounds,
            last=last,
            results=results,
            state=state,
            moved_block=self._moved_block,
            block=self._block if self._moved_block else "",
            recalled=(*(self._earlier.recalled if self._earlier else ()), *self._recaller.recalled),
            is_resumed=self._plan.inputs.resumed is not None,
        )

    def _send_back(
        self, body: Json, parts: list[Part], objections: dict[int, Objection], leaves_client_nothing: bool
    ) -> SendBack | None:
        """What finishing asks of the next round. After a reply without a call, its words stand in for results."""
        if not self._finisher or self._count + 1 >= MAX_HIDDEN_ROUNDS:  # The last round may make no call.
            return None
        calls = [part for part in parts if part.kind == "call"]
        if leaves_client_nothing:
            return self._finisher.after_refusals([(calls[number].tool, each) for number, each in objections.items()])
        if calls or any(part.awaits_client for part in parts):
            return None
        words, sent_back = words_of(parts), None
        if ended_by_choice(body, self._dialect.name):
            sent_back = self._finisher.after_words(words)
        elif ran_out_of_tokens(body, self._dialect.name):
            sent_back = self._finisher.after_cut_words(words)
        if sent_back:
            self._say(sent_back, words)
        return sent_back

    def _say(self, sent_back: SendBack, models_words: str) -> None:
        self._results = [decode_object(self._dialect.user_item(sent_back.words))]
        if not models_words.strip():  # No provider takes an empty turn back.
            self._last = [self._dialect.model_item("(no reply)")]

    def _resend(self, outgoing: Outgoing, reason: str) -> Resend:
        forced = None
        if self._finisher and self._finisher.asks_arguments(self._forced_tool, outgoing.fields):
            place = [self._plan.inputs.lineage.conversation, repr(self._plan.attempt.position), self._count]
            # The same history gets the same id. Mistral's templates take only one of nine letters and digits.
            forced = ForcedCall(self._dialect, self._forced_tool, fingerprint(place)[:9])
        return Resend(request=outgoing, reason=reason, adds_block=bool(self._block), forced=forced)

    def _as_the_client_has_it(self, body: Json) -> Json:
        guard = self._guard
        withheld = Withheld(self._ours, guard.covers, guard.is_released) if guard else Withheld(self._ours)
        return self._dialect.merge([body], withheld)

    def _note_signatures(self, parts: list[Part]) -> bool:
        """True if the reply is bound to its request, and so to the block where that stood."""
        signed = self._plan.policy.may_bind and any(part.signature for part in parts)
        self._is_bound = self._is_bound or signed
        if signed and self._with_block:
            self._rounds, self._with_block = self._with_block, None
        return signed

    def _answer(self, parts: list[Part], objections: dict[int, Objection]) -> bool:
        """Makes the results that are ours to give. True if there are some, and nothing for the client to answer."""
        calls, answers = [part for part in parts if part.kind == "call"], []
        for number, call in enumerate(calls):
            if number in objections or call.tool in self._ours:
                answer = self._refuse(call, objections[number]) if number in objections else self._serve(call)
                answers.append(CallAnswer(call, number, *answer))
        self._refusing_rounds.update({call.name for number, call in enumerate(calls) if number in objections})
        self._results = self._dialect.results(answers) if answers else []
        self._was_called = self._was_called or bool(answers)
        return 0 < len(answers) == len(calls) and not any(part.awaits_client for part in parts)

    def _refuse(self, call: Part, objection: Objection) -> ServedResult:
        view, event = self._state.view, call_event(call)
        if event.script or script_tool_of(event):
            self._shells.add(call.name)
        if guarded := Guards.slice_in(view):
            guarded.refuse(objection.call or event, objection, view)
        reason = objection.reason
        if inner := objection.call:
            arguments = conceal(inner.brief(_QUOTED_CHARS), view.secrets)
            reason = f"None of its calls was made, because of tools.{safe_name(inner.name)}({arguments}). {reason}"
        return ServedResult(f"Refused: this call of {call.name} was not run. {reason}", True)

    def _end_in_words(self) -> None:
        tools = " or ".join(sorted(self._refusing_rounds))
        is_out_of_budget = self._guard and self._guard.is_out_of_budget
        cause = "this conversation's budget is used up" if is_out_of_budget else "the rules do not allow it now"
        self._last_words = f"I did not call {tools}, because {cause}."
        if not self._request.server_history:
            self._rounds = [*self._rounds, *(raw(item) for item in (*self._last, *self._results))]
            self._last, self._results = [self._dialect.model_item(self._last_words)], []

    def _serve(self, call: Part) -> ServedResult:
        if call.name == RECALL:
            return _HELD if self._request.server_history else self._recaller.answer(call.value)
        if self._circumstances.degraded:
            return _UNAVAILABLE
        return serve(self._state, call_event(call), self._circumstances.clock())

    def _continuing(self, body: Json) -> Outgoing:
        """The next round where the server holds this one, and needs only our results."""
        on_server = self._request.server_history
        grows = on_server and on_server.grows
        changes = {} if grows else self._dialect.continuing(self._request.fields, self._dialect.reply_id(body))
        return self._next_round([raw(item) for item in self._results], changes)

    def _repeating(self, signed: bool) -> Outgoing:
        """The next round as the whole history again, and the rounds so far."""
        attempt, policy = self._plan.attempt, self._plan.policy
        self._rounds = [*self._rounds, *(raw(item) for item in (*self._last, *self._results))]
        is_replaced = policy.mode == "replace" and (attempt.block is not None or attempt.is_quiet)
        starts_moving = self._count == 1 and is_replaced and not signed
        if starts_moving:
            # A block that is replaced goes last in every request, and says what the calls have changed.
            self._moved_block, self._first = True, self._plan.without_block()
        if starts_moving or self._with_block:
            draft = Draft(Items(self._rounds), self._dialect.open_content)
            block = block_for(self._plan.inputs, policy, self._plan.additions)
            if attempt.block or not block.is_empty:
                end = ContentIndex(len(self._rounds) - 1, len(self._dialect.parse_item(self._results[-1]).parts) - 1)
                add_block(draft, self._dialect, end, policy.placement, block.text)
                self._block = block.text
            self._with_block = draft.finish()
        return self._next_round(self._history_with(self._with_block or self._rounds))

    def _history_with(self, rounds: list[Raw]) -> list[Raw]:
        return [*self._first.items, *self._recaller.fill(rounds)]

    def _next_round(self, items: list[Raw], changes: Fields | None = None) -> Outgoing:
        fields = self._dialect.without_resume_token(self._first.fields) | (changes or {})
        headers, streams = self._first.added_headers, self._first.streams
        first_way, *self._other_ways = (
            Outgoing(fields=fields | restriction, items=items, added_headers=headers, streams=streams)
            for restriction in self._restrictions(fields)
        )
        return first_way

    def _restrictions(self, fields: Fields) -> list[Fields]:
        if self._finisher and self._forced_tool:
            return self._finisher.ways_to_force(self._forced_tool, fields)
        # A change to Claude's `tools` or `tool_choice` voids its cache. It reads a refusal, and we can end in words.
        if self._refusing_rounds and self._plan.policy.profile.needs_markers:
            return [{}]
        if self._count == MAX_HIDDEN_ROUNDS:
            return _ways_to_end_rounds(fields, self._plan, has_refused=bool(self._refusing_rounds))
        tools = {tool for tool, rounds in self._refusing_rounds.items() if rounds >= _REFUSALS_BEFORE_TAKING_AWAY}
        tools -= self._shells
        return _ways_to_forbid(tools, fields, self._plan, is_bound=self._is_bound) if tools else [{}]


def _ways_to_forbid(tools: Collection[str], fields: Fields, plan: SendPlan, *, is_bound: bool) -> list[Fields]:
    """Changes to the request that keep the model from these tools, to be tried in order until one is accepted.

    A list of allowed tools keeps the cache. Editing `tools` would void signed thinking, and under `finish` a
    later round may need the tool.
    """
    dialect = plan.inputs.request.dialect
    by_choice = dialect.forbidding_tools(fields, tools) if plan.policy.profile.takes_allowed_tools else {}
    by_list = {} if is_bound or FINISH in plan.inputs.settings.enforced else dialect.without_tools(fields, tools)
    return [*filter(None, [by_choice, by_list]), {}]


def _ways_to_end_rounds(fields: Fields, plan: SendPlan, *, has_refused: bool) -> list[Fields]:
    """Changes to the last hidden round that make it end in a reply for the client, to be tried in order.

    Calls are forbidden. If the client demands a call and none of its own was refused, our tools are removed instead.
    """
    request = plan.inputs.request
    if has_refused:
        return [request.dialect.forbidding_calls(fields), {}]
    theirs = request.dialect.without_our_tools(request.fields) if request.dialect.demands_call(fields) else {}
    return [theirs or request.dialect.forbidding_calls(fields)]
