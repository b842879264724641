"""What a conversation has spent of its budget, and which conversation pays for which.

Codex and opencode give a sub-agent an id of its own, and a history without an id that its client has rewritten is a
new conversation. Neither gets a new budget: its *payer* is the conversation that it came from, or that one's payer.
"""

from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from injectors.facts import Facts
from injectors.options import Budget
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.ledger import pointers
from proxy.ledger.compression import pack, unless_damaged
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome
from state_store import Batch

SPENT = "spent"
_PAYER = "payer"
_PAID_FOR = "pays_for/"
_TURNS_SEARCHED = 50


class Spent(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """What a conversation with a budget has spent, over all its threads and all that it pays for."""

    steps: int = 0
    usd: float = 0
    last_request: bytes = b""
    """The position of the request that was told to sum up."""
    counted_for: float | None = None
    """When the app wrote the budget that this has been kept for; 0 for the tenant's own."""
    charges: list[str] = []
    """The ids of the latest, so that a write which is repeated counts once."""


async def payer_of(ledger: Ledger, conversation: str) -> str:
    """A conversation that the app has given a budget of its own pays for itself. Raises StoreError."""
    await ledger.fetch(conversation, _PAYER, SPENT, "facts")
    has_its_own = (await ledger.facts(conversation)).budget is not None
    return conversation if has_its_own else await ledger.record(str, conversation, _PAYER) or conversation


async def find_payer(request: ModelRequest, lineage: Lineage, ledger: Ledger) -> str:
    """The payer of a request's conversation, which is noted at its first request. Raises StoreError."""
    own = lineage.conversation
    payer = await payer_of(ledger, own)
    if await ledger.stored(own, _PAYER) or await ledger.stored(own, SPENT):
        return payer
    source = await _rewritten_from(request, ledger) if lineage.is_new_conversation else request.identity.spawned_by
    if not source or (found := await payer_of(ledger, source)) == own:
        return payer
    await ledger.write(found, Batch({_PAID_FOR + own: pack(True)}, only_if="head"))
    await ledger.write(own, batch := Batch({_PAYER: pack(found)}))
    await ledger.mirror(own, batch)
    return found if (await ledger.facts(own)).budget is None else own


async def _rewritten_from(request: ModelRequest, ledger: Ledger) -> str:
    """The conversation that got the latest of the history's replies that no stranger can have by chance."""
    turns = islice(request.history.turns_backwards(), _TURNS_SEARCHED)
    keys = [key for turn in turns if (key := pointers.anywhere(None, turn.fingerprint))]
    found = await ledger.find(keys) if keys else {}
    return next((found[key].scope_name for key in keys if key in found), "")


async def spent_so_far(ledger: Ledger, payer: str, facts: Facts, budget: Budget) -> Spent:
    """Nothing is kept while there is no budget, so for a new one the outcomes are added up. Raises StoreError.

    A damaged one costs as much as the dearest or, if all are damaged, the whole budget.
    """
    written_at, kept = facts.written_at.get("budget", 0), await ledger.record(Spent, payer, SPENT) or Spent()
    if kept.counted_for == written_at or ledger.degraded:
        return kept
    names = [payer, *(key.removeprefix(_PAID_FOR) for key in await ledger.scan(payer, _PAID_FOR))]
    records = [record for name in names for record in (await ledger.scan(name, "outcome/")).items()]
    outcomes = [outcome for record in records if (outcome := unless_damaged(Outcome, *record))]
    damaged, costs = len(records) - len(outcomes), [outcome.stats.cost or 0 for outcome in outcomes]
    # What was kept can be more: a step that was taken while the store was down has no outcome.
    steps = max(kept.steps, sum(outcome.answered and outcome.complete for outcome in outcomes) + damaged)
    dearest = max(costs, default=budget.usd or 0)
    usd = max(kept.usd, sum(costs) + damaged * dearest)
    return replace(kept, steps=steps, usd=usd, counted_for=written_at)
