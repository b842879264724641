"""Erases a conversation, and the copies of its words that hand-offs have put into others."""

import asyncio
import re
from collections.abc import Mapping

from msgspec import Raw, json
from msgspec.structs import replace

from injectors.block import CLOSE
from injectors.facts import Facts
from injectors.sections import Ancestor, Handoff, Slots, SlotValues
from injectors.shared_task import SharedTask
from injectors.text import as_text
from injectors.tracker import Tracker
from proxy.conversations.approvals import Approvals
from proxy.conversations.stored_state import thread_state
from proxy.history import canonical
from proxy.ledger.compression import StoredAttempt, base_key, compressed, pack, unpack
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import BLOCK_KINDS, Addition, Attempt, Cell, Outcome
from state_store import Batch, Scope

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
    if heirs := await ledger.scan(conversation, "heir/"):
        await ledger.cache.catch_up()
        found = await thread_state(ledger, tracker, conversation, "", now)
        scrubber = _Scrubber(tracker, conversation, found.state.view.secrets if found else [])
        for heir in (key.removeprefix("heir/") for key in heirs):
            records = {key: value for kind in _KINDS for key, value in (await ledger.scan(heir, kind)).items()}
            scrubbed = await asyncio.to_thread(scrubber.without_ancestor, records)
            unreadable = [key for key in records if key.startswith("attempt/") and key not in scrubbed]
            await ledger.write(heir, Batch(put=scrubbed, remove=unreadable, only_if="head", keeps_age=True))
            await ledger.cache.mirror.erase(Scope(ledger.tenant, heir))
    await Approvals(ledger).erase(conversation)
    await ledger.cache.erase(Scope(ledger.tenant, conversation))


class _Scrubber:
    """Takes one ancestor out of an heir's states, and the hand-off out of the blocks that it was sent."""

    def __init__(self, tracker: Tracker, ancestor: str, secrets: list[str]) -> None:
        self._tracker = tracker
        self._ancestor = ancestor
        self._secrets = secrets

    def without_ancestor(self, records: Mapping[str, bytes]) -> dict[str, bytes]:
        """The records to overwrite."""
        scrubbed: dict[str, bytes] = {}
        for key, stored in records.items():
            if key.startswith("attempt/"):
                if found := StoredAttempt.read(key, stored, records.get(base_key(stored))):
                    scrubbed[key] = compressed(self._attempt(found.attempt))
            elif key == "task":
                task = unpack(SharedTask, key, stored)
                scrubbed[key] = pack(replace(task, secrets=self._own_secrets(task.secrets, task.progress.slots)))
            elif key.startswith("outcome/"):
                if (outcome := unpack(Outcome, key, stored)).hidden:
                    block = _HANDOFF_SECTION.sub("", outcome.hidden.block)
                    hidden = replace(outcome.hidden, state=self._state(outcome.hidden.state), block=block)
                    scrubbed[key] = pack(replace(outcome, hidden=hidden))
            elif (cell := unpack(Cell, key, stored)).additions:
                # Under a new id, since every process may remember what the old one held.
                copy = Cell([_without_handoff(each) for each in cell.additions], self._new_id(cell.previous))
                scrubbed |= {key: pack(Cell([])), f"kept/{self._new_id(key.removeprefix('kept/'))}": pack(copy)}
        return scrubbed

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
