"""Calls that wait for a person, and what became of them.

Each is a scope of its own, named by a hash of its conversation, its tool and its whole arguments. So an
approval fits no other call. Its record is swapped, so of any number of processes one alone uses it.
"""

import hashlib
import json
import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec import Struct

from injectors.text import REDACTED, redact
from proxy.ledger.compression import pack, unpack
from proxy.ledger.ledger import Ledger
from state_store import Batch, Scope, StoreError, Swap

Status = Literal["waiting", "approved", "declined", "used"]

_KEY = "approval"
_WAITING = "waiting"
_NAME_CHARS = 24
_MAX_SWAPS = 20
_WORD = re.compile(r"""[^\s=:@?"'$`|;&<>()]{6,}""")


class Approval(Struct, frozen=True, kw_only=True):
    id: str
    """Its scope's name, and a part that is new each time it is asked for: an old yes cannot be sent again."""
    conversation: str
    rule: str
    tool: str
    text: str
    """The arguments, uncut but without secrets. They are kept only while it waits."""
    status: Status = "waiting"
    used_by: str = ""
    """Names the try that used it, which alone may give it back."""
    at: float
    """When it was asked for or, later, decided."""


def shown(arguments: Any) -> str:
    """As JSON, with an escape for each character that would hide or reorder others on a screen."""
    plain = json.loads(json.dumps(arguments), parse_float=_number)
    text = json.dumps(plain, ensure_ascii=False, indent=2, sort_keys=True)
    return "".join(char if char.isprintable() or char == "\n" else json.dumps(char)[1:-1] for char in text)


def without_secrets(value: Any, name: str = "") -> Any:
    """Only single words go, so that no label such as `token=` can hide a command from the person who approves it."""
    if isinstance(value, dict):
        return {key: without_secrets(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [without_secrets(member, name) for member in value]
    if not isinstance(value, str):
        return value
    harmless = set(_WORD.findall(redact(f"{name}: {value}")))
    return _WORD.sub(lambda word: word[0] if word[0] in harmless else REDACTED, value)


def _number(written: str) -> float:
    """A model may write 120.0 where it wrote 120 before."""
    return int(written[:-2]) if written.endswith(".0") else float(written)


def name_of(conversation: str, tool: str, text: str) -> str:
    return hashlib.sha256(json.dumps([conversation, tool, text]).encode()).hexdigest()[:_NAME_CHARS]


class Approvals:
    """A tenant's. Each method raises StoreError."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger.beside("approvals")

    async def change(self, id: str, edit: Callable[[Approval | None], Approval | None]) -> Approval | None:
        """Swaps the record of the call that `id` is for. Gives what it was; None from `edit` leaves it so."""
        name = id[:_NAME_CHARS]
        for tries in range(_MAX_SWAPS):
            self._ledger.start_over()
            stored = await self._ledger.stored(name, _KEY)
            before = None if stored is None else unpack(Approval, _KEY, stored)
            if tries and before and before.status == "waiting":  # The swap that lost has still written its tags.
                await self._ledger.write(name, Batch(tags={_WAITING: True}))
            if not (after := edit(before)):
                return before
            tags = {_tag_of(after.conversation): True, _WAITING: after.status == "waiting"}
            if await self._ledger.write(name, Batch(swap=Swap(_KEY, stored, pack(after)), tags=tags)):
                return before
        raise StoreError("too many writers are changing an approval at once")

    async def waiting(self) -> list[Approval]:
        """The oldest first."""
        found = [await self._ledger.record(Approval, name, _KEY) for name in await self._tagged(_WAITING)]
        return sorted((each for each in found if each and each.status == "waiting"), key=lambda each: each.at)

    async def erase(self, conversation: str) -> None:
        for name in await self._tagged(_tag_of(conversation)):
            await self._ledger.cache.erase(Scope(self._ledger.tenant, name))

    async def _tagged(self, tag: str) -> set[str]:
        return {name async for page in self._ledger.cache.store.listing(self._ledger.tenant, tag) for name in page}


def _tag_of(conversation: str) -> str:
    return f"of:{conversation}"
