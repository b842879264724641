"""Tells the operator of a rule that traffic shows to be idle, which is most often a misspelling."""

from injectors.base import View
from injectors.clients import SCRIPT_TOOLS
from injectors.guards import Guards
from injectors.options import names_tool
from proxy.admission.tenants import Tenant
from proxy.conversations.request import ModelRequest
from proxy.dialects import RESPONSES
from proxy.logs import warn_once

_OPENING_ITEMS = 4  # Where clients describe the tools that they load on demand, or that a script may call.


def log_idle_rules(tenant: Tenant, request: ModelRequest, view: View) -> None:
    if tenant.guards.unseen_tools and request.has_tools and view.step == 1:
        _log_unseen_tools(tenant, request)
    guarded = Guards.slice_in(view)
    for path, has_matched in guarded.has_matched.items() if guarded else ():
        if not has_matched:
            advice = f"a `per` or `same` path has matched no argument in a thread's calls; check its spelling ({path})"
            warn_once(advice, tenant=tenant.name)


def _log_unseen_tools(tenant: Tenant, request: ModelRequest) -> None:
    offered = [name for name, _ in request.tools.named]
    has_more = any(name in SCRIPT_TOOLS or name.lower().replace("_", "") == "toolsearch" for name in offered)
    opening = (request.history.items[index] for index in range(len(request.history.items))[:_OPENING_ITEMS])
    described = [request.fields.get("tools", b""), *opening] if has_more else []
    for written in sorted(tenant.guards.unseen_tools):
        # Responses lists a tool inside its namespace, by its bare name.
        bare = written.rpartition("__")[2] if request.dialect is RESPONSES else written
        is_described = any(bare.strip("*").encode() in bytes(each) for each in described)
        if is_described or any(names_tool(written, name) or names_tool(bare, name) for name in offered):
            tenant.guards.unseen_tools.discard(written)
        else:
            advice = f"a rule names the tool {written}, which no request has offered so far; check its spelling"
            warn_once(advice, tenant=tenant.name)
