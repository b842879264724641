"""Says where two system prompts or two lists of tools differ, and which line of config would hide the difference."""

import json
import re
from itertools import zip_longest

from injectors.text import safe_name
from proxy.history.line_hashes import LineHash
from proxy.history.preamble import System
from proxy.ledger.records import Attempt, Miss, Shape

_REPAIRS = ("clock", "tool_order")
_MAX_VOLATILE_LINES = 4
_CLOCK_HINT = "that line holds a date or a time, which is a clock; repair moves it into the block"
_LINE_HINTS = {
    "t": "that line holds a date or a time; take it out, since the block tells the time",
    "i": "that line holds an id; move it to the end of the conversation",
}


def tool_change(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> Miss:
    if sorted(old) == sorted(new):
        moved = next((name for (name, _), (was, _) in zip(new, old, strict=True) if name != was), "")
        return Miss("tools_changed", f"{safe_name(moved)} moved", "the tools were reordered; sort them")
    before, after = dict(old), dict(new)
    name = next((name for name in (*after, *before) if before.get(name) != after.get(name)), "")
    what = "was added" if name not in before else "was removed" if name not in after else "changed"
    return Miss("tools_changed", f"{safe_name(name)} {what}", "offer the same tools on every request")


def system_change(old_lines: str, system: System, attempt: Attempt) -> Miss:
    old, new = (list(map(LineHash.parse, lines.split())) for lines in (old_lines, system.lines))
    pairs = list(zip_longest(old, new, fillvalue=LineHash()))
    if not (changed := [number for number, (was, now) in enumerate(pairs) if was.text != now.text]):
        return Miss("system_changed")
    clocks = {clock.line for clock in system.clocks}
    usual = _LINE_HINTS.get(
        pairs[changed[0]][1].holds, "keep the system prompt the same, and add what is new at the end"
    )
    hint = _CLOCK_HINT if changed[0] in clocks else usual
    others = [pairs[number] for number in changed if number not in clocks]
    cure = _volatile_lines(others, system, attempt) if others else ""
    if not clocks.isdisjoint(changed) and (cure or not others):
        cure = "\n".join(filter(None, [_repair_line({"clock"}, attempt), cure]))
    return Miss("system_changed", f"line {changed[0] + 1}", hint, cure=cure)


def cure_for_tools(old: Shape, attempt: Attempt) -> str:
    """Where the tools are the same but for their order and spelling. A clock behind them needs its cure too."""
    new = attempt.shape
    if not new.tool_set or old.tool_set != new.tool_set:
        return ""
    has_clock = old.system != new.system and bool(new.steady_system) and old.steady_system == new.steady_system
    return _repair_line({"tool_order", "clock"} if has_clock else {"tool_order"}, attempt)


def _repair_line(needed: set[str], attempt: Attempt) -> str:
    """With the repairs that the thread has, so that the line can replace the one in the config."""
    if needed.issubset(present := attempt.repairs.kinds):
        return ""
    return f"repair = {json.dumps([name for name in _REPAIRS if name in needed or name in present])}"


def _volatile_lines(changed: list[tuple[LineHash, LineHash]], system: System, attempt: Attempt) -> str:
    """Where each line that changed is `Name: value`, and has kept its name."""
    if len(changed) > _MAX_VOLATILE_LINES or any(not now.name or was.name != now.name for was, now in changed):
        return ""
    patterns = ["^" + re.escape(system.names[now.name]).replace("\\ ", " ").replace("\\-", "-") for _, now in changed]
    present = attempt.repairs.line_patterns
    if set(patterns).issubset(present):
        return ""
    return f"volatile_lines = {json.dumps(list(dict.fromkeys(present + patterns)), ensure_ascii=False)}"
