"""Figures and conversations in a few words. It imports little, since a status line is asked for at every message."""

import http.client
import json
import math
import os
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

RUN_VARIABLE = "AGENTBAR_RUN"
"""Under `agentbar run`, an address that gives the state of that run's conversation, and opens nothing else."""
LINE_SECONDS = 1
"""How long a status line is waited for. A client asks again at its next message."""

_UNKNOWN = "unknown"
_REQUEST_CHARS = 60
_CHECK_CHARS = 30
_LEAST_AT_FOUR_PLACES = 0.0001
WHEN_BLOCKS_COME = "an agent gets one when there is news, such as a loop, and once it has made seven tool calls"
_IDLE_SETTINGS = {
    "prune_waits": (
        "`prune`",
        "the model signs its thinking, so results go only when the user speaks after the cache has expired",
    ),
    "prune_signed": ("`prune`", "the model signs its thinking, and is then pruned only on the Messages API"),
    "prune_no_recall": ("`prune`", "the provider holds the history, or the thread cannot take `recall_result`"),
    "markers_unread": ('`cache_markers = "add"`', "by its profile, the model reads no cache markers on this API"),
    "bound_thinking": ('`mode = "replace"`', "the model signs its thinking, so blocks must stay"),
    "held_history": ('`mode = "replace"`', "the provider holds the history, so blocks must stay"),
}


def percent(rate: float | None) -> str:
    return _UNKNOWN if rate is None else f"{rate:.1%}"


def count(number: int | None) -> str:
    return _UNKNOWN if number is None else f"{number:,}"


def money(amount: float | None) -> str:
    """To four places, or to two digits where those would show none."""
    if amount is None:
        return _UNKNOWN
    places = 1 - math.floor(math.log10(amount)) if 0 < amount < _LEAST_AT_FOUR_PLACES else 4
    return f"${amount:,.{places}f}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def printable(text: str) -> str:
    """Without a terminal's codes, or line breaks."""
    return "".join(char if char.isprintable() else "\ufffd" for char in text)


def shortened(text: str, length: int = _REQUEST_CHARS) -> str:
    text = " ".join(text.split())
    return text if len(text) <= length else text[: length - 3] + "..."


def title(conversation: dict[str, Any]) -> str:
    """Its request and directory, as far as they are known."""
    request, directory = conversation.get("request"), conversation.get("directory")
    if request and request[0] == request[-1] == '"' and request.count('"') == 2:  # As `opencode run` sends it.
        request = request[1:-1]
    return " ".join(filter(None, [request and f'"{shortened(request)}"', directory and f"in {directory}"]))


def hit_rate(figures: Mapping[str, Any]) -> str:
    """With the share of the input that it is measured on, unless that is all of it."""
    share = figures.get("hit_rate_coverage")
    partly = f" (on {percent(share)} of input)" if share and round(share, 3) < 1 else ""
    return percent(figures["cache"]["hit_rate"]) + partly


def only_relayed(requests: int) -> str:
    return f"Model requests that were only relayed, and got no block: {requests:,}."


def reasons_in(result: str) -> list[str]:
    """Those of an `X-Agentbar-Result`."""
    return [reason for reason in result.partition("reason=")[2].split(",") if reason]


def idle_settings(reasons: Mapping[str, int] | None) -> list[str]:
    """A line for each setting that could do nothing, from the number of requests that gave each reason."""
    return [
        f"{setting} did nothing for {counted(reasons[reason], 'request')}: {cause}."
        for reason, (setting, cause) in _IDLE_SETTINGS.items()
        if reasons and reasons.get(reason)
    ]


def red_checks(state: dict[str, Any]) -> list[dict[str, Any]]:
    return [check for check in state.get("checks", ()) if check["outcome"] == "failed"]


def status_line(state: dict[str, Any]) -> str:
    """What is not known is left out. Empty for a conversation that has not begun."""
    if not state:
        return ""
    todos = [item for item in state.get("todos", ()) if item["status"] != "cancelled"]
    rate, cost = state["cache"]["hit_rate"], state["cost_usd"]
    parts = [
        f"step {state['step']}",
        f"plan {sum(item['status'] == 'completed' for item in todos)}/{len(todos)}" if todos else "",
        *(f"red: {shortened(check['command'], _CHECK_CHARS)}" for check in red_checks(state)[:1]),
        *(f"alert: {kind}" for kind in dict.fromkeys(alert["kind"] for alert in state["alerts"])),
        "" if rate is None else f"cache {rate:.0%}",
        "" if cost is None else f"${cost:,.2f}",
    ]
    return printable(" | ".join(filter(None, parts)))


def print_line_of_this_run() -> bool:
    """False outside `agentbar run`, or once that has ended. Nothing is printed then."""
    if not (address := urlsplit(os.environ.get(RUN_VARIABLE, ""))).netloc:
        return False
    try:
        connection = http.client.HTTPConnection(address.netloc, timeout=LINE_SECONDS)
        connection.request("GET", address.path)
        if (response := connection.getresponse()).status != 200:
            return False
        state = dict(json.loads(response.read()))
    except TimeoutError:
        state = {}  # Any other source could give another run's line.
    except (OSError, ValueError, http.client.HTTPException):
        return False
    print(status_line(state))
    return True
