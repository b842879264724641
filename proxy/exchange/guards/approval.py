"""Asks a person about a call that a rule with `ask` objects to, and lets it through once if they approve."""

from collections.abc import Awaitable, Callable
from functools import partial

from msgspec.structs import replace

from injectors.calls import Call
from injectors.guards import Objection, cannot_tell
from injectors.text import safe_name
from proxy.conversations.approvals import Approval, Approvals, name_of, shown, without_secrets
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import new_id
from state_store import StoreError

_MAX_CHARS = 200_000
_MAX_ASKED = 50  # By one request, so that a model gone wrong does not bury the approver.
_DECLINED_SECONDS = 3600  # Then it may be asked for again, so that a slip of the hand is not for good.
_WAIT = (
    "It waits for a person's approval, which has been asked for. Do not repeat it now or get round it: tell the user, "
    "and wait. Once it is approved, make the same call with exactly the same arguments."
)
_DECLINED = "A person has declined it. Do not repeat it or get round it: tell the user."
_TWICE = "A person has approved it once, and the script makes it twice. Make it in a script of its own."
_TOO_LONG = "It needs a person's approval, and is too long for them to read. Make it in smaller parts."
_TOO_MANY = "It needs a person's approval, and too many calls wait for one. Tell the user, and make it again later."


class Approver:
    """One request's."""

    def __init__(self, ledger: Ledger, conversation: str, now: float, notify: Callable[..., None]) -> None:
        self._ledger, self._conversation, self._now, self._notify = ledger, conversation, now, notify
        self._asked = 0
        self._being_released: set[str] = set()
        """The approvals that the earlier calls of a script hold."""

    async def judge(
        self, call: Call, objection: Objection, release: Callable[[], Awaitable[Objection | None]]
    ) -> Objection | None:
        """Uses the call's approval, or asks for one. If `release` then refuses it, the approval is given back."""
        rule, conversation = objection.rule, self._conversation
        if self._ledger.degraded:
            return cannot_tell(rule)
        if len(text := shown(call.arguments)) > _MAX_CHARS:
            return _adding(objection, _TOO_LONG)
        if (name := name_of(conversation, call.name, text)) in self._being_released:
            return _adding(objection, _TWICE)
        id, text = name + new_id(4), shown(without_secrets(call.arguments))
        new = Approval(id=id, conversation=conversation, rule=rule, tool=call.name, text=text, at=self._now)
        try:
            before = await Approvals(self._ledger).change(name, partial(self._used_or_asked, new))
        except StoreError:
            self._give_back_later(new)  # The write may have landed all the same.
            return cannot_tell(rule)
        if before and before.status == "approved":
            self._being_released.add(name)
            if other := await release():
                await self._give_back_now(new)
            self._being_released.remove(name)
            return other
        if before and self._stands(before):
            return _adding(objection, _DECLINED if before.status == "declined" else _WAIT)
        if self._asked == _MAX_ASKED:
            return _adding(objection, _TOO_MANY)
        self._asked += 1
        self._notify("approval", id=id, rule=rule, tool=safe_name(call.name))
        return _adding(objection, _WAIT)

    def _used_or_asked(self, new: Approval, old: Approval | None) -> Approval | None:
        if old and old.status == "approved":
            return replace(old, status="used", used_by=new.id)
        return None if (old and self._stands(old)) or self._asked == _MAX_ASKED else new

    def _stands(self, old: Approval) -> bool:
        return old.status == "waiting" or (old.status == "declined" and self._now - old.at < _DECLINED_SECONDS)

    async def _give_back_now(self, user: Approval) -> None:
        try:
            await _give_back(user.id, self._ledger)
        except StoreError:
            self._give_back_later(user)

    def _give_back_later(self, user: Approval) -> None:
        self._ledger.do_later(self._conversation, partial(_give_back, user.id))


def _adding(objection: Objection, words: str) -> Objection:
    return objection._replace(reason=f"{objection.reason} {words}")


async def _give_back(used_by: str, ledger: Ledger) -> None:
    def edit(old: Approval | None) -> Approval | None:
        return replace(old, status="approved", used_by="") if old and old.used_by == used_by else None

    await Approvals(ledger).change(used_by, edit)
