"""Which of our own tools a request is offered. They are chosen once for a thread: a change of tools voids the cache."""

from injectors.sections import plan_tool_of
from injectors.served import RECALL_GROUP, specs_for
from proxy.history.preamble import ToolList
from proxy.ledger.records import Attempt, Shape
from proxy.planning.policy import Inputs, Policy


def served_groups(inputs: Inputs, policy: Policy, before: Attempt | None) -> list[str]:
    return _accepted(inputs, _chosen(inputs, policy, before))


def recall_comes_with_stubs(inputs: Inputs, policy: Policy) -> bool:
    """A thread that lacks `recall_result` gets it with its next batch of stubs.

    Signed thinking is bound to the tools, and only a batch drops it. A threshold must hold in a thread under way too.
    """
    setting = inputs.settings.prune
    is_late = bool(setting) and (policy.binds or setting != "auto")
    return is_late and inputs.request.has_tools and bool(_accepted(inputs, [RECALL_GROUP]))


def _accepted(inputs: Inputs, groups: list[str]) -> list[str]:
    request = inputs.request
    if not groups or request.purpose == "compact" or not request.dialect.takes_served_tools(request.fields):
        return []
    taken = {name for name, _ in request.tools.named}
    return [group for group in groups if taken.isdisjoint(spec.name for spec in specs_for([group], inputs.settings))]


def _chosen(inputs: Inputs, policy: Policy, before: Attempt | None) -> list[str]:
    request = inputs.request
    has_same_tools = before is not None and _has_same_tools(request.tools, before.shape)
    if before and (before.thread == inputs.lineage.thread or has_same_tools):
        groups = before.served if request.has_tools or not before.shape.tools else []
    else:
        groups = _served_from_now_on(inputs, policy)
    starts_anew = not has_same_tools or inputs.lineage.compacted is not None  # The cache has little to lose.
    adds_recall = starts_anew and RECALL_GROUP not in groups and _may_prune(inputs, policy)
    return [*groups, RECALL_GROUP] if adds_recall else groups


def _has_same_tools(tools: ToolList, shape: Shape) -> bool:
    return shape.tools in (tools.digest, tools.set_digest)


def _served_from_now_on(inputs: Inputs, policy: Policy) -> list[str]:
    request, settings = inputs.request, inputs.settings
    if not settings.serve_tools or not policy.edits or inputs.degraded:
        return []
    if request.summarises or policy.is_bound:
        return []
    has_own_plan = any(plan_tool_of(name, settings.tool(name)) for name, _ in request.tools.named)
    return [group for group in settings.serve_tools if not (group == "todos" and has_own_plan)]


def _may_prune(inputs: Inputs, policy: Policy) -> bool:
    request = inputs.request
    if not inputs.settings.prune or not policy.edits or not request.has_tools:
        return False
    # A recall needs no store. But without it, the next request could not learn what signed thinking was written after.
    return not (policy.binds or request.server_history or request.summarises or (inputs.degraded and policy.may_bind))
