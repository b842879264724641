"""Links a reply to its attempt, and accounts for it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from injectors.block import OPEN
from injectors.quoting import passage
from injectors.tracker import State, storable
from proxy.accounting.misses import CacheView, explain_miss
from proxy.accounting.prices import cost_of
from proxy.admission.tenants import Tenant
from proxy.conversations.lineage import Recollection
from proxy.conversations.tracking import call_event
from proxy.conversations.transcript import transcript
from proxy.dialects.base import Dialect, ServerHistory
from proxy.dialects.parts import Message
from proxy.dialects.usage import usage_of
from proxy.exchange.recording import leaves_something
from proxy.history import canonical
from proxy.history.history import ReplyFingerprint, reply_fingerprint
from proxy.history.outline import item_fingerprint
from proxy.ledger import pointers
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, Evidence, Hidden, Outcome, RequestStats, Said, pack
from proxy.planning.plan import Preparation
from proxy.providers.profiles import UNKNOWN
from proxy.wire.slices import Json, as_string
from state_store import Batch, StoreError


@dataclass(slots=True)
class Ending:
    status: int = 0
    """The upstream's; 0 where it gave none."""
    rounds: list[Json] = field(default_factory=list)
    """Each reply of the upstream, whole or as far as it came."""
    reply: Json = field(default_factory=dict)
    """What the client got."""
    complete: bool = False
    hidden: Hidden | None = None


@dataclass(slots=True)
class Settlement:
    """All that is needed once the request has gone. It holds no part of the body, which can then be let go."""

    tenant: Tenant
    dialect: Dialect
    found: Recollection
    attempt: Attempt
    state: State
    sight: CacheView
    bill: RequestStats
    held: ServerHistory | None
    is_named: bool
    keeps_answer: bool
    said: list[Said]
    echoed: bool = False
    """The reply repeated our tag."""

    @classmethod
    def of(cls, preparation: Preparation) -> Self:
        request, policy, state = preparation.request, preparation.policy, preparation.tracking.state
        settings, history, identity = preparation.tenant.settings, request.history, request.identity
        compared = settings.holdout and not identity.mode and policy.is_agent
        tools = state.view.slices.get("tools")
        bill = RequestStats(
            preparation.attempt.thread,
            state.view.step,
            request.model,
            policy.mode,
            "" if not compared else "held_out" if policy.held_out else "treated",
            failures=sum(tally.failures for tally in tools.tools.values()) if tools else 0,
            alerts=[alert.kind for alert in preparation.rendered.alerts],
        )
        is_a_step = identity.handoff_from or (identity.id and identity.knows_us and not request.uses_tools)
        recent = range(len(history.items))[-settings.keep_history :] if settings.keep_history else ()
        by_markers = policy.profile is UNKNOWN and request.dialect.caches_by_markers
        sight = CacheView(
            preparation.attempt, request.system, request.tools, history.shapes, policy.profile, by_markers
        )
        return cls(
            preparation.tenant,
            request.dialect,
            preparation.found,
            preparation.attempt,
            state,
            sight,
            bill,
            request.server_history,
            bool(identity.id),
            bool(is_a_step or (identity.id and settings.handoff == "full")),
            transcript(map(history.message, recent), state.view),
        )

    async def settle(self, ledger: Ledger, ending: Ending, host: str, now: float) -> None:
        """Raises StoreError after it has left the outcome to be written later."""
        rounds, reply = ending.rounds, ending.reply
        outcome = Outcome(now, ending.status, self.bill, ending.complete)
        self.bill.usage = [usage_of(body) for body in rounds]
        answered_as = as_string(reply.get("model"))[:200]
        self.bill.cost = cost_of(self.bill.usage, (self.bill.model, answered_as), host, self.tenant.settings, now)
        batch = Batch()
        if outcome.answered:
            messages = [
                canonical.refine(self.dialect.parse_item(item), False) for item in self.dialect.reply_items(reply)
            ]
            voice = reply_fingerprint([item_fingerprint(message) for message in messages if message.role == "model"])
            self._read_reply(outcome, messages, answered_as)
            outcome.hidden = ending.hidden
            outcome.reply_digest, outcome.reply_id = voice.digest, as_string(reply.get("id"))[:256]
            batch.pointers = dict.fromkeys(self._pointers(voice, rounds), self.attempt.id)
            self.bill.miss = await explain_miss(ledger, self.found, self.sight, self.bill.usage)
            self.said += transcript(messages, self.state.view) if self.tenant.settings.keep_history else ()
        if ledger.degraded:
            return
        batch.add[f"outcome/{self.attempt.id}"] = pack(outcome)
        if (count := self.tenant.settings.keep_history) and not self.attempt.summarises:
            key, earlier = f"history/{self.attempt.thread}", None
            with suppress(StoreError):  # The server holds what came before, and so the request does not.
                earlier = await ledger.record(list[Said], self.found.conversation, key) if self.held else None
            batch.put[key] = pack([*(earlier or ()), *self.said][-count:])
        if leaves_something(self.attempt):
            await ledger.mirror(self.found.conversation, batch)
        try:
            await ledger.write(self.found.conversation, batch)
        except BaseException:  # A client that hangs up now cancels us, and may still keep the reply.
            ledger.write_later(self.found.conversation, batch)
            raise

    def _read_reply(self, outcome: Outcome, messages: list[Message], answered_as: str) -> None:
        parts = [part for message in messages for part in message.parts]
        text = "".join(part.text for part in parts if part.kind == "text")
        reasoning = [part for part in parts if part.kind == "reasoning"]
        before = self.attempt.evidence
        self.echoed = OPEN in text
        # Where the server holds the history, this is all that a slot will see of the call, and a secret one must know
        # its value to keep it out of other lines.
        slots = self.tenant.settings.slots.values() if self.dialect.server_holds_history else ()
        feeding = {slot.from_arguments.tool for slot in slots if slot.from_arguments}
        calls = (call_event(part) for part in parts if part.kind == "call")
        outcome.calls = [call if call.name in feeding else storable(call) for call in calls]
        outcome.evidence = Evidence(
            answered_as if answered_as != self.bill.model else "",
            # A server that holds the history holds its reasoning too, where no request will show it.
            before.plain_reasoning or (bool(self.held) and any(part.text for part in reasoning)),
            before.reasoning or bool(reasoning),
            before.signed or any(part.signature for part in reasoning),
            before.cache_writes or any(usage.written for usage in self.bill.usage),
        )
        if self.keeps_answer and text and not outcome.calls:
            outcome.answer = passage(text, self.tenant.settings.max_handoff_chars, self.state.view.secrets)

    def _pointers(self, voice: ReplyFingerprint, rounds: list[Json]) -> list[str]:
        partition, position = self.found.partition, self.attempt.position
        own = partition if self.is_named else None
        keys = [
            pointers.answered(partition, position, bool(self.attempt.shape.tools)),
            *pointers.replied(partition, position, voice),
            # An id that this thread has had before is no random one.
            None if voice.is_unique and voice.digest in self.attempt.trail else pointers.anywhere(own, voice),
        ]
        if self.dialect.server_holds_history:
            names = [*(body.get("id") for body in rounds), self.held.id if self.held and self.held.grows else None]
            keys += (key for name in names if isinstance(name, str) for key in pointers.held(own, name))
        return [key for key in keys if key]
