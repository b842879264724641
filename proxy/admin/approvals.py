"""The calls that wait for a person, and the person's answer."""

import json

import msgspec
from msgspec.structs import replace
from starlette.requests import Request
from starlette.responses import Response

from injectors.text import iso_time
from proxy.admin.access import Access, AdminError
from proxy.admin.answers import Decided, Waiting, WaitingCall
from proxy.admin.parameters import capped_body, invalid
from proxy.admin.queries import json_response, ledger_for
from proxy.conversations.approvals import Approval, Approvals, Status
from proxy.runtime import Runtime


class Decision(msgspec.Struct, forbid_unknown_fields=True):
    """No other field is taken: an amount beside it would look as if it changed the call."""

    approved: bool


async def waiting(runtime: Runtime, access: Access, request: Request) -> Response:
    tenant = access.tenant(request).name
    calls = await Approvals(ledger_for(runtime, tenant)).waiting()
    return json_response(Waiting(tenant=tenant, approvals=list(map(_described, calls))))


async def decide(runtime: Runtime, access: Access, request: Request) -> Response:
    tenant, id = access.tenant(request).name, request.path_params["id"]
    try:
        decision = msgspec.json.decode(await capped_body(request, runtime.settings.idle_timeout), type=Decision)
    except msgspec.DecodeError as error:
        raise invalid("approved", f'send {{"approved": true}} or {{"approved": false}}: {error}') from error
    status: Status = "approved" if decision.approved else "declined"

    def edit(old: Approval | None) -> Approval:
        if not old or old.id != id:
            raise AdminError(404, "not_found", "no call waits under this id")
        # A yes can be withdrawn until it is used. A no stands, or a second approver's stale page could undo it.
        if old.status not in ("waiting", "approved", status):
            raise AdminError(409, "already_decided", f"this approval has been {old.status}")
        return replace(old, status=status, text="", at=runtime.clock())

    await Approvals(ledger_for(runtime, tenant)).change(id, edit)
    return json_response(Decided(id=id, approved=decision.approved))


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
