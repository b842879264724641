"""Hidden rounds: the model has called a tool that we serve, so we answer it and ask again."""

from typing import Self

from msgspec import Raw

from injectors.served import Answer, serve, specs_for
from proxy.conversations.events import call_event
from proxy.dialects.base import CallAnswer, ContentIndex
from proxy.dialects.parts import Part
from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.ledger.records import Hidden
from proxy.planning.outgoing import Outgoing
from proxy.planning.plan import Plan
from proxy.planning.rewrite import add_block
from proxy.wire.draft import Draft
from proxy.wire.items import Items
from proxy.wire.slices import Json, raw, write

MAX_HIDDEN_ROUNDS = 4
_UNAVAILABLE = Answer("Error: this tool is not available now; carry on without it. Nothing was changed.", True)


class ServedTools(FollowUp):
    reads_replies = True

    def __init__(self, plan: Plan, circumstances: Circumstances) -> None:
        self._ours = frozenset(spec.name for spec in specs_for(plan.attempt.served, plan.inputs.settings))
        self._plan = plan
        self._circumstances = circumstances
        self._request = plan.inputs.request
        self._dialect = plan.inputs.request.dialect
        self._state = plan.inputs.tracked.state
        self._first = plan.outgoing
        """The request that the rounds are added to."""
        self._count = 0
        self._rounds: list[Raw] = []
        self._last: list[Json] = []
        self._results: list[Json] = []
        self._with_block: list[Raw] | None = None
        """The rounds as they were last sent, while the block moves on to follow them."""
        self._moved_block = False
        self._was_called = False

    @classmethod
    def of(cls, plan: Plan, circumstances: Circumstances) -> Self | None:
        return cls(plan, circumstances) if plan.attempt.served and plan.inputs.request.purpose == "generate" else None

    def withheld_tools(self) -> frozenset[str]:
        return self._ours

    def after_reply(self, body: Json, is_whole: bool) -> Resend | None:
        """Answers our calls, and asks again if the reply holds no others."""
        if not is_whole or self._dialect.was_cut_short(body):
            body = self._dialect.merge([body], self._ours)  # Half a call is no call, for us or in the history.
        self._last = self._dialect.reply_items(body, self._request.fields)
        parts = [part for item in self._last for part in self._dialect.parse_item(item).parts]
        calls_only_ours = self._answer(parts)
        signed = self._plan.policy.may_bind and any(part.signature for part in parts)
        if signed and self._with_block:
            self._rounds, self._with_block = self._with_block, None  # The reply is bound to the block where it stood.
        if not calls_only_ours or self._count == MAX_HIDDEN_ROUNDS or body.get("error"):
            return None
        self._count += 1
        outgoing = self._continuing(body) if self._request.server_history else self._repeating(signed)
        self._last, self._results = [], []
        return Resend(request=outgoing)

    def after_refusal(self, complaint: str) -> Resend | None:
        """Asks for the same round with the block back where it was accepted, if we had moved it."""
        if self._with_block is None:
            return None
        self._with_block, self._moved_block, self._first = None, False, self._plan.outgoing
        return Resend(request=self._next_round([*self._first.items, *self._rounds]), reason="resent")

    def hidden(self) -> Hidden | None:
        if not self._was_called:
            return None
        rounds, last, results = (write(items).decode() for items in (self._rounds, self._last, self._results))
        if self._request.server_history:
            rounds = last = "[]"
        # A hand-off is in the attempt's own state. Here it could land after its ancestor had been erased.
        slices = self._state.view.slices
        ancestors = {"handoff": slices.pop("handoff")} if "handoff" in slices else {}
        state = self._state.checkpoint()
        slices |= ancestors
        return Hidden(rounds=rounds, last=last, results=results, state=state, moved_block=self._moved_block)

    def _answer(self, parts: list[Part]) -> bool:
        """Makes the results for our calls. True if there are some, and nothing for the client to answer."""
        calls = [part for part in parts if part.kind == "call"]
        ours = [(number, call) for number, call in enumerate(calls) if call.name in self._ours]
        answers = [(call.id, CallAnswer.to(call, number, self._serve(call))) for number, call in ours]
        self._results = self._dialect.results(answers) if answers else []
        self._was_called = self._was_called or bool(answers)
        return 0 < len(answers) == len(calls) and not any(part.awaits_client for part in parts)

    def _serve(self, call: Part) -> Answer:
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
        attempt = self._plan.attempt
        self._rounds = [*self._rounds, *(raw(item) for item in (*self._last, *self._results))]
        starts_moving = self._count == 1 and attempt.block is not None and not attempt.keeps_block and not signed
        if starts_moving:
            # A block that is replaced goes last in every request, and says what the calls have changed.
            self._moved_block, self._first = True, self._plan.without_block()
        if attempt.block and (starts_moving or self._with_block):
            draft, kind = Draft(Items(self._rounds), self._dialect.open_content), attempt.block.kind
            end = ContentIndex(len(self._rounds) - 1, len(self._dialect.parse_item(self._results[-1]).parts) - 1)
            add_block(draft, self._dialect, end, kind, self._state.block(quoting=kind != "system").text)
            self._with_block = draft.finish()
        return self._next_round([*self._first.items, *(self._with_block or self._rounds)])

    def _next_round(self, items: list[Raw], changes: dict[str, Raw] | None = None) -> Outgoing:
        fields = self._first.fields | (changes or {})
        if self._count == MAX_HIDDEN_ROUNDS:
            fields |= self._ending_rounds(fields)
        return Outgoing(
            fields=fields, items=items, added_headers=self._first.added_headers, streams=self._first.streams
        )

    def _ending_rounds(self, fields: dict[str, Raw]) -> dict[str, Raw]:
        """The changes that keep the model from calling us again.

        Forbidding calls keeps the cache. A client that demands a call must get one, so there our tools go instead.
        """
        dialect = self._dialect
        theirs = dialect.without_our_tools(self._request.fields) if dialect.demands_call(fields) else {}
        return theirs or dialect.forbidding_calls(fields)
