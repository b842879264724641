"""Counts the attempts at a plan's current item: the turns that came to nothing, since the last that went well.

Much of an agent's work only prepares an attempt. Reading and editing between two red test runs neither count nor
clear the count, and nor does a search that misses on the way.
"""

from injectors.call_kinds import command_of, edits, is_lookup, is_read_only, unwrapped
from injectors.events import ToolAnswered, ToolCalled
from injectors.plan import Item, Plan
from injectors.quoting import safe_name
from injectors.shell import commands_in, script_of

_LOOKS, _EDITS, _ACTS = range(3)
_MISSES = {"failed": "failed", "empty": "found nothing", "unknown": "timed out"}


def note_attempt(plan: Plan, item: Item, event: ToolAnswered) -> None:
    miss = _MISSES.get(event.outcome)
    if not miss and not item.attempts:
        return
    weight = _weight(event.call)
    if not miss:
        if weight >= item.attempt_weight:
            item.forget_attempts()
        return
    if weight < item.attempt_weight and item.found_nothing < 2:
        return
    if weight != item.attempt_weight:  # It is now stuck on something else.
        item.attempts = 1 if weight < item.attempt_weight else 0
    if not item.attempts or not plan.missed_this_turn:
        item.attempts += 1
    item.attempt_weight, item.last_result = weight, f"{safe_name(event.call.name)} {miss}"
    plan.missed_this_turn = True


def _weight(call: ToolCalled) -> int:
    if script := script_of(call):
        commands = [unwrapped(command) for command in commands_in(script)]
        if all(map(is_read_only, commands)):
            return _LOOKS
        only_edits = all(
            is_read_only(each) or each.writes_to or each.program in ("sed", "apply_patch") for each in commands
        )
        return _EDITS if only_edits and edits(call) else _ACTS
    return _EDITS if edits(call) else _LOOKS if is_lookup(call.name) or command_of(call) == "view" else _ACTS
