"""Finds the rules that load, and cannot do what they seem to say."""

from collections.abc import Iterator

from injectors.guards import RULES
from injectors.served import specs_for
from proxy.config.tenant import TenantSettings


def idle_rules(tenant: TenantSettings) -> Iterator[str]:
    """Each starts with its key in the config."""
    if tenant.mode == "observe" and (tenant.enforce or tenant.budget.steps or tenant.budget.usd):
        yield 'mode: with "observe", neither `enforce` nor `budget` refuses anything'
    for rule in RULES:
        if rule.kind in tenant.enforce and rule(tenant).is_idle:
            yield f"enforce: {rule.kind!r} is listed, and there is no such rule to enforce"
    yield from _about_served_tools(tenant)


def _about_served_tools(tenant: TenantSettings) -> Iterator[str]:
    served = {spec.name for spec in specs_for(tenant.serve_tools, tenant)}
    for name, tool in tenant.tools.items():
        if name in served and (tool.limit or tool.requires):
            yield f"tools.{name}: agentbar serves this tool itself, and no rule applies to it"
        for required in served.intersection(each.tool for each in tool.requires):
            yield f"tools.{name}.requires: no call of the served tool {required} counts; use a flow's `needs`"
