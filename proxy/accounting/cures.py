"""Holds the lines of config that would cure a miss against the config as it is."""

import tomllib

from proxy.accounting.losses import Loss
from proxy.config.tenant import TenantSettings

ALREADY_SET = (
    "its cure is in the config, but does not reach a thread that began before it was set, a line that holds a secret, "
    "or a request that takes no edit"
)
ONLY_OBSERVING = 'no cure takes effect while mode = "observe"'
_SETTINGS_BY_CAUSE = {"system_changed": {"repair", "volatile_lines"}, "tools_changed": {"repair"}}


def missing_lines(cure: str, settings: TenantSettings) -> str:
    """A cure without the lines that the config has."""

    def is_set(line: str) -> bool:
        ((name, wanted),) = tomllib.loads(line).items()
        present = getattr(settings, name)
        if isinstance(wanted, list):
            return set(wanted) <= {getattr(each, "pattern", each) for each in present}
        return bool(wanted == present)

    return "\n".join(line for line in cure.split("\n") if not is_set(line))


def advise(cause: str, loss: Loss, tables: dict[str, TenantSettings]) -> None:
    """Takes the cures that are set out of a loss, and adds what to do. `tables` has its tenants, by their place."""
    lacking = {cure: [name for name in tables if missing_lines(cure, tables[name])] for cure in loss["cures"]}
    loss["cures"] = {cure: amount for cure, amount in loss["cures"].items() if lacking[cure]}
    loss["cure"] = next(iter(loss["cures"]), None)
    is_tried = any(getattr(each, name) for each in tables.values() for name in _SETTINGS_BY_CAUSE.get(cause, ()))
    notes = []
    if loss["cure"]:
        notes.append(f"the cure belongs under {' or '.join(lacking[loss['cure']])}")
    elif lacking:
        notes.append("its cure is in the config now, and holds for threads that began since")
    elif is_tried:
        notes.append("repair is on and does not reach these; a conversation's steps say why")
    if notes and all(each.mode == "observe" for each in tables.values()):
        notes.append(ONLY_OBSERVING)
    loss["note"] = "; ".join(notes) or None
