"""What is said when the command has ended."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import orjson

from proxy.idle_settings import idle_settings
from proxy.terminal import WHEN_BLOCKS_COME, counted, only_relayed, red_checks, spending, title

_MAX_WARNINGS = 5
_MAX_CONVERSATIONS = 3


def log_lines(log: Iterable[str]) -> list[str]:
    """The proxy's warnings, each once. They have waited so as not to land in the client's screen."""
    messages: dict[str, None] = {}
    for line in log:
        with suppress(ValueError, KeyError, TypeError):
            messages[orjson.loads(line)["message"]] = None
    return list(messages)[:_MAX_WARNINGS]


def summary_lines(totals: dict[str, Any] | None, resume: list[str]) -> list[str]:
    """`resume` ends in `--` where the client is not one that we know."""
    if totals is None:
        return ["the proxy ended before the command did, so there is no summary; `agentbar show` has what was stored"]
    if "error" in totals:
        return [f"there is no summary: {totals['error']}"]
    conversations = totals["conversations"]
    remarks = [only_relayed(totals)] if totals["requests_only_relayed"] else []
    remarks += idle_settings(totals["reasons"])
    refusals = list(totals["refusals"].items())[:_MAX_WARNINGS]
    remarks += (f"{counted(number, 'request')} got an error: {message}" for message, number in refusals)
    if not conversations:
        return remarks or ["no model request was seen, so none got a block"]
    lines = [", ".join(_figures(totals)), *remarks]
    if not totals["blocks"]:
        lines.append(f"no block was added; {WHEN_BLOCKS_COME}")
    for each in conversations[:_MAX_CONVERSATIONS]:
        lines.append(f"{each['id']}: {title(each)}" if title(each) else each["id"])
        lines += (f"  red check: {check}" for check in red_checks(each))
    if (more := len(conversations) - _MAX_CONVERSATIONS) > 0:
        red = sum(bool(red_checks(each)) for each in conversations[_MAX_CONVERSATIONS:])
        lines.append(f"and {more} more, {red} with a red check; see `agentbar list`")
    users_first = sorted(conversations, key=lambda each: not each.get("request"))  # Codex's sub-agents have none.
    if keeping := next((each for each in users_first if each["keeps_blocks"]), None):
        lines.append(_how_to_resume(keeping["id"], resume, totals["is_stored"]))
    return lines


def _figures(totals: dict[str, Any]) -> list[str]:
    figures = [counted(totals["steps"], "step"), *spending(totals)]
    if totals["cost_usd"] is not None and totals["requests_without_price"]:
        figures.append(f"{counted(totals['requests_without_price'], 'request')} without a price")
    if totals["errors"]:
        figures.append(counted(totals["errors"], "failed request"))
    alerts = ", ".join(kind if number == 1 else f"{kind} x{number}" for kind, number in totals["alerts"].items())
    return [*figures, f"alerts: {alerts}" if alerts else "no alerts"]


def _how_to_resume(conversation: str, resume: list[str], is_stored: bool) -> str:
    if not is_stored:
        return "its history depends on blocks that a memory store has now lost; use another store to resume later"
    command = shlex.join(word.replace("{id}", conversation) for word in resume)
    rest = " COMMAND" if resume[-1] == "--" else ""
    return f"its history depends on blocks that agentbar keeps, so resume it with: {command}{rest}"
