"""Every read of the store that comes before a request is sent."""

from msgspec import Struct

from injectors.facts import Facts
from injectors.sections import Ancestor, Handoff
from injectors.shared_task import SharedTask
from injectors.tracker import Tracker
from proxy.config.tenant import TenantSettings
from proxy.conversations.candidates import Candidates, find_candidates
from proxy.conversations.erasure import note_heir
from proxy.conversations.events import state_after
from proxy.conversations.facts import patched
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.stored_state import Inheritance, chain_through
from proxy.conversations.tasks import has_task, load_task
from proxy.ledger.kept import Kept
from proxy.ledger.ledger import Ledger
from state_store import Batch


class Carried(Struct, frozen=True, kw_only=True):
    """What a request takes over from the store, once its lineage is known."""

    facts: Facts
    kept: Kept
    inheritance: Inheritance | None
    """From the conversation that `X-Agentbar-Parent` names."""
    task: SharedTask | None
    """What the conversation's threads share. None where there is nothing to share or to count."""


async def look_up(request: ModelRequest, ledger: Ledger) -> Candidates:
    """All that the rules of lineage need."""
    return await ledger.falling_back(lambda: find_candidates(request, ledger))


async def load_carried(
    request: ModelRequest, lineage: Lineage, ledger: Ledger, settings: TenantSettings, tracker: Tracker, now: float
) -> Carried:
    """Reads what the request takes over, and stores the facts that its header gives. Raises BadFactError."""
    source = lineage.parent.entry if lineage.parent else lineage.retry_of
    kept, inheritance, task = Kept(), None, None
    if source and not request.server_history:
        kept = await ledger.falling_back(lambda: ledger.kept(source.conversation, source.attempt.kept))
    facts = await ledger.falling_back(lambda: _facts(request, lineage, ledger, tracker, now))
    if handoff_from := request.identity.handoff_from:
        inheritance = await ledger.falling_back(lambda: chain_through(ledger, tracker, handoff_from, now))
    copied = _copied_ancestors(lineage, inheritance, tracker, now)
    if copied and request.purpose != "count":
        await ledger.falling_back(lambda: note_heir(ledger, copied, lineage.conversation))
    if has_task(request.identity, settings) and not ledger.degraded:
        task = await ledger.falling_back(lambda: load_task(ledger, tracker, request.identity, lineage, now))
    return Carried(facts=facts, kept=kept, inheritance=inheritance, task=None if ledger.degraded else task)


def _copied_ancestors(
    lineage: Lineage, inheritance: Inheritance | None, tracker: Tracker, now: float
) -> list[Ancestor]:
    """Those whose words the conversation gets with this request: by a hand-off, or as the fork of an heir."""
    if inheritance and inheritance.chain:
        return inheritance.chain
    if not lineage.parent or lineage.parent.entry.conversation == lineage.conversation:
        return []
    ancestors = Handoff.slice_in(state_after(lineage.parent.entry, tracker, Facts(), now).view)
    return ancestors.chain if ancestors else []


async def _facts(request: ModelRequest, lineage: Lineage, ledger: Ledger, tracker: Tracker, now: float) -> Facts:
    if lineage.is_new_conversation:
        ledger.is_new(lineage.conversation)
    if not (patch := request.identity.facts):
        return await ledger.facts(lineage.conversation)

    def edit(facts: Facts) -> Facts:
        return patched(facts, patch, tracker.options, now, repeated=True)

    if ledger.degraded or request.purpose == "count":
        return edit(await ledger.facts(lineage.conversation))
    return await ledger.change(Facts, lineage.conversation, "facts", edit, Batch())
