"""Keeps a model from the calls that it goes on making in hidden rounds."""

from collections.abc import Collection

from proxy.dialects.base import Fields
from proxy.planning.plan import Plan


def taking_away(tools: Collection[str], fields: Fields, plan: Plan, *, is_bound: bool) -> list[Fields]:
    """The ways to do so, as changes to the request, for an upstream to take the first that it knows.

    A list of allowed tools keeps the cache. Other tools would void thinking that is bound, so there no call is left.
    """
    dialect = plan.inputs.request.dialect
    by_choice = dialect.forbidding_tools(fields, tools) if plan.policy.profile.takes_allowed_tools else {}
    by_list = {} if is_bound else dialect.without_tools(fields, tools)
    return [*filter(None, [by_choice, by_list or dialect.forbidding_calls(fields)]), {}]


def ending_rounds(fields: Fields, plan: Plan, *, has_refused: bool) -> list[Fields]:
    """The same for the last round.

    Forbidding calls keeps the cache. A client that demands a call should get one, so there our own tools go instead,
    unless it is the client's call that was refused.
    """
    request = plan.inputs.request
    if has_refused:
        return [request.dialect.forbidding_calls(fields), {}]
    theirs = request.dialect.without_our_tools(request.fields) if request.dialect.demands_call(fields) else {}
    return [theirs or request.dialect.forbidding_calls(fields)]
