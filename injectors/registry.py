"""Finds the injector behind each name in `sections`."""

from difflib import get_close_matches
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Any

from injectors.base import Injector
from injectors.guards import Guards
from injectors.options import StatusOptions
from injectors.sections import (
    Checks,
    Constraints,
    DoneItems,
    Environment,
    Errors,
    Files,
    Flow,
    Goal,
    Handoff,
    Jobs,
    Loops,
    Slots,
    Time,
    Todos,
    Tools,
)

ENTRY_POINT_GROUP = "agentbar.injectors"

# The order of the block, and of observing: a flow reads the slots that the same event has just filled, and `errors`
# what `checks` has made of a result and what `loops` knew before it.
_BUILT_IN: tuple[type[Injector[Any]], ...] = (
    Guards, Time, Goal, Constraints, Todos, Slots, Flow, Checks, Files, Jobs, DoneItems, Tools, Errors, Loops,
    Environment, Handoff,
)  # fmt: skip


def build_injectors(options: StatusOptions) -> dict[str, Injector[Any]]:
    """Every built-in injector, then the third-party ones in `sections`, each under the name that `sections` uses."""
    injectors = {kind.name: kind(options) for kind in _BUILT_IN}
    for section in options.sections:
        if section not in injectors:
            injector = _load(section, options)
            if any(injector.name == other.name for other in injectors.values()):
                raise ValueError(f"{section!r} takes the name {injector.name!r}, which another section has")
            injectors[section] = injector
    return injectors


def _load(section: str, options: StatusOptions) -> Injector[Any]:
    installed = entry_points(group=ENTRY_POINT_GROUP)
    if section not in installed.names and "." not in section and ":" not in section:
        names = [*(kind.name for kind in _BUILT_IN if kind is not Guards), *installed.names]
        close = get_close_matches(section, names, n=1)
        advice = f"did you mean {close[0]!r}?" if close else f"there are {', '.join(names)}"
        raise ValueError(f"there is no section {section!r}; {advice}")
    try:
        kind = installed[section].load() if section in installed.names else resolve_name(section)
        injector = kind(options)
        if not isinstance(injector, Injector) or not injector.name:
            raise TypeError("it is not a named subclass of injectors.Injector")
        injector.slice_type()
    except Exception as error:
        raise ValueError(f"the injector {section!r} cannot be loaded: {error}") from error
    return injector
