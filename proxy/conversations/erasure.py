"""Erases a conversation, and the copies of its words that hand-offs have put into others."""

import asyncio
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple, Self

from msgspec import Raw, json
from msgspec.structs import replace

from injectors.block import CLOSE
from injectors.facts import Facts
from injectors.sections import Ancestor, Handoff, Slots, SlotValues
from injectors.shared_task import SharedTask
from injectors.text import as_text
from injectors.tracker import State, Tracker
from proxy.conversations.approvals import Approvals
from proxy.conversations.lineage import Lineage
from proxy.conversations.stored_state import chain_through, thread_state
from proxy.history import canonical
from proxy.ledger.compression import StoredAttempt, base_key, compressed, pack, unless_damaged, unpack
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import BLOCK_KINDS, Addition, Attempt, Cell, Outcome
from state_store import Batch, Scope, StoreError

_ERASING = "erasing"
_KINDS = ("attempt/", "outcome/", "kept/", "task")
_fields = json.Decoder(dict[str, Raw]).decode
_HANDOFF_SECTION = re.compile(rf"\nhandoff: from .*(?=\n{CLOSE})", re.S)


async def note_heir(ledger: Ledger, chain: list[Ancestor], heir: str) -> None:
    """Notes once in each ancestor, the direct parent last, that a hand-off has copied it into `heir`."""
    ancestors, key = [each.id for each in chain if each.id != heir], f"heir/{heir}"
    if not ancestors or ledger.degraded or await ledger.stored(ancestors[-1], key) is not None:
        return
    for ancestor in ancestors:
        for needed in ("head", "facts"):
            if await ledger.write(ancestor, Batch({key: pack(True)}, only_if=needed)):
                break


async def erase(ledger: Ledger, tracker: Tracker, conversation: str, now: float) -> None:
    """Erases the copies and then the conversation, so that an erasure which fails can be repeated."""
    with suppress(StoreError):  # A full store can still erase, and takes no heir's step either.
        await ledger.write(conversation, Batch({_ERASING: pack(True)}, keeps_age=True))
    if heirs := await ledger.scan(conversation, "heir/"):
        await ledger.cache.catch_up()
        found = await thread_state(ledger, tracker, conversation, "", now)
        scrubber = _Scrubber(tracker, conversation, found.state.view.secrets if found else [])
        for key in heirs:
            await scrubber.scrub(ledger, key.removeprefix("heir/"))
    await Approvals(ledger).erase(conversation)
    await ledger.cache.erase(Scope(ledger.tenant, conversation))


class HeirsStep(NamedTuple):
    """A request with a hand-off. It may read an ancestor's words before an erasure, and write them after it."""

    tracker: Tracker
    lineage: Lineage
    handoff_from: str
    ancestors: list[str]
    secrets: list[str]
    at: float

    @classmethod
    def of(cls, state: State, lineage: Lineage, handoff_from: str) -> Self | None:
        found, view = Handoff.slice_in(state.view), state.view
        ancestors = [each.id for each in found.chain if each.id != lineage.conversation] if found else []
        return cls(state.tracker, lineage, handoff_from, ancestors, view.secrets, view.now) if ancestors else None

    async def scrub_if_overtaken(self, ledger: Ledger) -> None:
        """For after its last write. An erasure that has not begun by then will find the note, and all those writes."""
        heir = self.lineage.conversation
        for ancestor in self.ancestors:
            marks = await ledger.fetched(ancestor, (_ERASING, f"heir/{heir}"))
            if _ERASING in marks or not (marks or await self._still_inherits(ledger, ancestor)):
                await _Scrubber(self.tracker, ancestor, self.secrets).scrub(ledger, heir)

    async def _still_inherits(self, ledger: Ledger, ancestor: str) -> bool:
        """One that has merely expired is still in the records that the request took it from."""
        before, chain = self.lineage.predecessor, []
        if before and (attempt := await ledger.attempt(before.conversation, before.attempt.id)):
            ancestors = Handoff.slice_in(self.tracker.resume(attempt.state, Facts(), self.at).view)
            chain += ancestors.chain if ancestors else []
        if self.handoff_from:
            chain += (await chain_through(ledger, self.tracker, self.handoff_from, self.at)).chain
        return any(each.id == ancestor for each in chain)


class _Scrubber:
    """Takes one ancestor out of an heir's states, and the hand-off out of the blocks that it was sent."""

    def __init__(self, tracker: Tracker, ancestor: str, secrets: list[str]) -> None:
        self._tracker = tracker
        self._ancestor = ancestor
        self._secrets = secrets

    async def scrub(self, ledger: Ledger, heir: str) -> None:
        records = {key: value for kind in _KINDS for key, value in (await ledger.scan(heir, kind)).items()}
        await ledger.write(heir, await asyncio.to_thread(self._without_ancestor, records))
        await ledger.cache.mirror.erase(Scope(ledger.tenant, heir))

    def _without_ancestor(self, records: Mapping[str, bytes]) -> Batch:
        """A step's record that cannot be read is removed."""
        batch = Batch(only_if="head", keeps_age=True)
        for key, stored in records.items():
            base = records.get(base_key(stored))
            if key == "task":
                task = unpack(SharedTask, key, stored)
                batch.put[key] = pack(replace(task, secrets=self._own_secrets(task.secrets, task.progress.slots)))
            elif key.startswith("attempt/") and (found := StoredAttempt.read(key, stored, base)):
                batch.put[key] = compressed(self._attempt(found.attempt))
            elif key.startswith("outcome/") and (outcome := unless_damaged(Outcome, key, stored)):
                if outcome.hidden:
                    block = _HANDOFF_SECTION.sub("", outcome.hidden.block)
                    hidden = replace(outcome.hidden, state=self._state(outcome.hidden.state), block=block)
                    batch.put[key] = pack(replace(outcome, hidden=hidden))
            elif not (key.startswith("kept/") and (cell := unless_damaged(Cell, key, stored))):
                batch.remove.append(key)
            elif cell.additions:
                # Under a new id, since every process may remember what the old one held.
                copy = Cell([_without_handoff(each) for each in cell.additions], self._new_id(cell.previous))
                batch.put |= {key: pack(Cell([])), f"kept/{self._new_id(key.removeprefix('kept/'))}": pack(copy)}
        return batch

    def _attempt(self, attempt: Attempt) -> Attempt:
        block = attempt.block and _without_handoff(attempt.block)
        return replace(attempt, state=self._state(attempt.state), block=block, kept=self._new_id(attempt.kept))

    def _state(self, checkpoint: Raw) -> Raw:
        state = self._tracker.resume(checkpoint, Facts(), 0)
        view = state.view
        if ancestors := Handoff.slice_in(view):
            ancestors.chain = [each for each in ancestors.chain if each.id != self._ancestor]
        view.secrets = self._own_secrets(view.secrets, (Slots.slice_in(view) or SlotValues()))
        return self._with_foreign_slices(state.checkpoint(), checkpoint)

    def _with_foreign_slices(self, new: Raw, old: Raw) -> Raw:
        """An erasure can run without the config, and so without third-party sections. Their state must stay."""
        known = {injector.stored_as or injector.name for injector in self._tracker.injectors.values()}
        fields, before = _fields(new), _fields(_fields(old).get("slices", b"{}"))
        if not (foreign := {name: value for name, value in before.items() if name not in known}):
            return new
        return Raw(json.encode({**fields, "slices": foreign | _fields(fields.get("slices", b"{}"))}))

    def _own_secrets(self, secrets: list[str], slots: SlotValues) -> list[str]:
        """Without those that only the ancestor had."""
        own = as_text([slot.value for table in (slots.slots, *slots.instances.values()) for slot in table.values()])
        return [secret for secret in secrets if secret not in self._secrets or secret in own]

    def _new_id(self, cell: str) -> str:
        return canonical.digest(cell, self._ancestor).hex()[:20] if cell else ""


def _without_handoff(addition: Addition) -> Addition:
    return replace(addition, text=_HANDOFF_SECTION.sub("", addition.text)) if addition.kind in BLOCK_KINDS else addition
