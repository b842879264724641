"""Keeps an agent's history out of Anthropic's message threads, so that each of its requests holds all of it.

A thread fixes its tools and `tool_choice`, takes one request for each reply, and expires with our blocks in it. Guards,
budgets and signed thinking cannot work with that. So the request that would create one goes on without the field, and
the one that would continue it is told that it has expired. The SDK's tool runner and its bare thread helper both answer
that by sending the whole history, whereas the helper raises on `thread_unsupported_request`.
"""

from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.dialects.base import THREAD_NOT_FOUND
from proxy.planning.policy import Inputs, Policy
from proxy.transport.client import RefusalError


def declined_fields(inputs: Inputs, policy: Policy) -> tuple[str, ...]:
    """The field to leave out. A thread stays the provider's where we only observe, or have nothing to do in it."""
    request = inputs.request
    if not request.dialect.thread_field or request.server_history or not request.dialect.stores_reply(request.fields):
        return ()
    is_our_concern = policy.is_agent or inputs.tracked.state.view.spending or inputs.settings.repair
    return (request.dialect.thread_field,) if is_our_concern and inputs.settings.mode != "observe" else ()


def refuse_unknown_thread(request: ModelRequest, lineage: Lineage, settings: TenantSettings) -> None:
    """Raises RefusalError for a request that continues a thread which we have not seen the provider create."""
    if request.dialect.thread_field and request.server_history and not lineage.parent and settings.mode != "observe":
        advice = 'this thread is not held; send the whole conversation, with `thread: {"type": "create"}` or without'
        raise RefusalError(404, THREAD_NOT_FOUND, advice)
