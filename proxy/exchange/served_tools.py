"""Hidden rounds: the model has called a tool that we serve, so we answer it and ask again."""

from collections.abc import Callable

from msgspec import Raw

from injectors.served import Answer, serve, specs_for
from proxy.conversations.tracking import call_event
from proxy.dialects.base import ContentIndex
from proxy.dialects.parts import Part
from proxy.ledger.records import Hidden
from proxy.planning.outgoing import Outgoing, outgoing_for
from proxy.planning.plan import Preparation
from proxy.planning.rewrite import add_block
from proxy.wire.draft import Draft
from proxy.wire.items import Items
from proxy.wire.slices import Json, as_string, raw, write

MAX_HIDDEN_ROUNDS = 4
_UNAVAILABLE = Answer("Error: this tool is not available now; carry on without it. Nothing was changed.", True)


class Rounds:
    def __init__(self, preparation: Preparation, first: Outgoing, degraded: bool, clock: Callable[[], float]) -> None:
        self.ours = frozenset(spec.name for spec in specs_for(preparation.attempt.served, preparation.tenant.settings))
        self._preparation = preparation
        self._dialect = preparation.request.dialect
        self._state = preparation.tracking.state
        self._first = self._accepted = first
        self._degraded = degraded
        self._clock = clock
        self._count = 0
        self._rounds: list[Raw] = []
        self._last: list[Json] = []
        self._results: list[Json] = []
        self._with_block: list[Raw] | None = None
        """The rounds as they were last sent, while the block moves on to follow them."""
        self._moved_block = False
        self._was_called = False
        self.must_be_merged = False
        """Something of ours shows in the reply as it came."""

    def take(self, body: Json, is_whole: bool) -> Outgoing | None:
        """Answer our calls in a round's reply. Gives the next request, or None where this reply is the last."""
        dialect, request = self._dialect, self._preparation.request
        made = (part for item in dialect.reply_items(body) for part in dialect.parse_item(item).parts)
        shows = dialect.shows_tools(body, self.ours) or any(p.kind == "call" and p.name in self.ours for p in made)
        self.must_be_merged = self.must_be_merged or shows
        if not is_whole or dialect.was_cut_short(body):
            body = dialect.merge([body], self.ours)  # Half a call is no call, for us or in the history.
        self._last = dialect.reply_items(body, request.fields)
        parts = [part for item in self._last for part in dialect.parse_item(item).parts]
        calls = [part for part in parts if part.kind == "call"]
        answers = [(call.id, self._answer(call)) for call in calls if call.name in self.ours]
        self._results = dialect.results(answers) if answers else []
        self._was_called = self._was_called or bool(answers)
        signed = self._preparation.policy.may_bind and any(part.signature for part in parts)
        if signed and self._with_block:
            self._rounds, self._with_block = self._with_block, None  # The reply is bound to the block where it stood.
        if not answers or len(answers) < len(calls) or self._count == MAX_HIDDEN_ROUNDS or body.get("error"):
            return None
        self._count += 1
        outgoing = self._continuing(body) if request.server_history else self._repeating(signed)
        self._last, self._results = [], []
        return self._limited(outgoing)

    def retreat(self) -> Outgoing | None:
        """After a refusal: the same round with the block back where it was accepted, if we had moved it."""
        if self._with_block is None:
            return None
        self._with_block, self._moved_block, self._first = None, False, self._accepted
        return self._limited(self._after_history(self._rounds))

    def hidden(self) -> Hidden | None:
        if not self._was_called:
            return None
        rounds, last, results = (write(items).decode() for items in (self._rounds, self._last, self._results))
        if self._preparation.request.server_history:
            rounds = last = "[]"
        return Hidden(rounds, last, results, self._state.checkpoint(), self._moved_block)

    def _answer(self, call: Part) -> Answer:
        return _UNAVAILABLE if self._degraded else serve(self._state, call_event(call), self._clock())

    def _continuing(self, body: Json) -> Outgoing:
        """The server holds the round itself, and needs only our results."""
        request, first = self._preparation.request, self._first
        grows = request.server_history and request.server_history.grows
        changes = {} if grows else self._dialect.continuing(request.fields, as_string(body.get("id")))
        return Outgoing(first.fields | changes, [raw(item) for item in self._results], [], first.added_headers)

    def _repeating(self, signed: bool) -> Outgoing:
        preparation, block = self._preparation, self._preparation.attempt.block
        self._rounds = [*self._rounds, *(raw(item) for item in (*self._last, *self._results))]
        starts_moving = self._count == 1 and block is not None and not preparation.attempt.keeps_block and not signed
        if starts_moving:
            # A block that is replaced goes last in every request, and says what the calls have changed.
            self._moved_block, self._first = True, outgoing_for(preparation, with_block=False)
        if block and (starts_moving or self._with_block):
            draft = Draft(Items(self._rounds), self._dialect.open_content)
            end = ContentIndex(len(self._rounds) - 1, len(self._dialect.parse_item(self._results[-1]).parts) - 1)
            add_block(draft, self._dialect, end, block.kind, self._state.block(quoting=block.kind != "system").text)
            self._with_block = draft.finish()
        return self._after_history(self._with_block or self._rounds)

    def _after_history(self, rounds: list[Raw]) -> Outgoing:
        return Outgoing(self._first.fields, [*self._first.items, *rounds], [], self._first.added_headers)

    def _limited(self, outgoing: Outgoing) -> Outgoing:
        if self._count == MAX_HIDDEN_ROUNDS:
            outgoing.fields = outgoing.fields | {"tool_choice": self._dialect.no_tools}
        return outgoing
