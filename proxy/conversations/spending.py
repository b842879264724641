"""What a conversation with a budget has spent, over all its threads."""

from msgspec import Struct

from injectors.facts import Facts
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Outcome, unpack

SPENT = "spent"


class Spent(Struct, omit_defaults=True, frozen=True, kw_only=True):
    steps: int = 0
    usd: float = 0
    last_request: bytes = b""
    """The position of the request that was told to sum up."""
    counted_for: float | None = None
    """When the app wrote the budget that this has been kept for; 0 for the tenant's own."""


async def spent_so_far(ledger: Ledger, conversation: str, facts: Facts) -> Spent:
    """Nothing is kept while there is no budget, so for a new one the outcomes are added up. Raises StoreError."""
    written_at, kept = facts.written_at.get("budget", 0), await ledger.record(Spent, conversation, SPENT)
    if kept and kept.counted_for == written_at:
        return kept
    outcomes = [unpack(Outcome, key, stored) for key, stored in (await ledger.scan(conversation, "outcome/")).items()]
    return Spent(
        steps=sum(outcome.answered and outcome.complete for outcome in outcomes),
        usd=sum(outcome.stats.cost or 0 for outcome in outcomes),
        last_request=kept.last_request if kept else b"",
        counted_for=written_at,
    )
