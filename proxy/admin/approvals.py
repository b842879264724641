"""The calls that wait for a person, and the person's answer."""

import json

import msgspec
from msgspec.structs import replace

from injectors.text import iso_time
from proxy.admin.access import AdminError, AdminRequest, invalid
from proxy.admin.answers import Decided, Waiting, WaitingCall
from proxy.admin.stored import ledger_for
from proxy.conversations.approvals import Approval, Approvals, Status


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    """No other field is taken: an amount beside it would look as if it changed the call."""

    approved: bool


async def waiting(request: AdminRequest) -> Waiting:
    """The calls that wait for a person, oldest first."""
    calls = await Approvals(ledger_for(request.runtime, request.tenant)).waiting()
    return Waiting(tenant=request.tenant.name, approvals=list(map(_described, calls)))


async def decide(request: AdminRequest) -> Decided:
    """Let that very call through once, or decline it; 409 once it is used or declined."""
    approvals, id = Approvals(ledger_for(request.runtime, request.tenant)), request.path_params["id"]
    try:
        decision = msgspec.json.decode(await request.capped_body(), type=Decision)
    except msgspec.DecodeError as error:
        raise invalid("approved", f'send {{"approved": true}} or {{"approved": false}}: {error}') from error
    status: Status = "approved" if decision.approved else "declined"

    def edit(old: Approval | None) -> Approval:
        if not old or old.id != id:
            raise AdminError(404, "not_found", "no call waits under this id")
        # A yes can be withdrawn until it is used. A no stands, or a second approver's stale page could undo it.
        if old.status not in ("waiting", "approved", status):
            raise AdminError(409, "already_decided", f"this approval has been {old.status}")
        return replace(old, status=status, text="", at=request.runtime.clock())

    await approvals.change(id, edit)
    return Decided(id=id, approved=decision.approved)


def _described(call: Approval) -> WaitingCall:
    return WaitingCall(
        id=call.id,
        conversation=call.conversation,
        rule=call.rule,
        tool=call.tool,
        arguments=json.loads(call.text),
        text=call.text,
        asked_at=iso_time(call.at),
    )
