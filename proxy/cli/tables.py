"""Figures for people. Text from a conversation is printed as text: never as markup, or as a terminal's codes."""

import json
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from proxy.terminal import WHEN_BLOCKS_COME, count, hit_rate, idle_settings, money, only_relayed, percent, shortened
from proxy.wire.slices import Json

_PIPE_WIDTH = 160
_WRAPPED_WIDTH = 14
_GAP = 2
_NAMING = ("time", "directory", "request")
_MEASURE_FORMATS = {"hit_rate": "{:.1%}", "cost_usd": "{:,.4f}"}


def console() -> Console:
    terminal = Console(markup=False, highlight=False, emoji=False)
    return terminal if terminal.is_terminal else Console(markup=False, highlight=False, emoji=False, width=_PIPE_WIDTH)


def print_json(value: Any) -> None:
    """In ASCII, which any pipe's encoding can carry and no terminal takes for a code."""
    print(json.dumps(value, indent=2))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], words: Sequence[int] = (0,)) -> None:
    """Prints rows under headings. `words` are the columns that are not figures."""
    cells = [[*map(_plain, row)] for row in (headings, *rows)]
    if len(cells) == 1:
        return
    table, needed = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True), 0
    for number, column in enumerate(zip(*cells, strict=True)):
        # A figure that is folded reads as two, so the table would rather overrun a narrow terminal.
        wraps, width = number in words or any(" " in cell for cell in column[1:]), max(cell.cell_len for cell in column)
        table.add_column(column[0], justify="left" if number in words else "right", overflow="fold", no_wrap=not wraps)
        needed += (min(width, _WRAPPED_WIDTH) if wraps else width) + _GAP
    for row in cells[1:]:
        table.add_row(*row)
    terminal = console()
    terminal.width = max(terminal.width, needed)
    terminal.print(table)


def print_stats(stats: Json) -> None:
    if failures := stats["webhook_failures"]:
        print(f"Webhooks that were not delivered: {failures:,}. The proxy's log names the causes.")
    if not stats["requests"]:
        print("No requests in this period.")
        return
    groups: list[Json] = stats.get("groups", [])
    rows = [(_group_name(group, stats["tenant"]), *_figures(group)) for group in groups]
    headings = (stats.get("by", ""), "requests", "input", "read", "written", "hit rate", "output", "cost")
    rows.append((stats["tenant"] or "all" if not rows else "all", *_figures(stats)))
    if stats.get("by") == "conversation":
        rows = [(*row, *_naming(group)) for row, group in zip(rows, [*groups, {}], strict=True)]
        print_table((*headings, *_NAMING), rows, words=(0, *range(len(headings), len(headings) + len(_NAMING))))
    else:
        print_table(headings, rows)
    if stats["until"]:
        print(f"From {stats['since']} until {stats['until']}.")
    if unread := stats.get("conversations_not_read"):
        print(f"Older conversations that have no row here: {unread:,}.")
    print(f"Fresh blocks added about {stats['block_tokens_estimate']:,} tokens (an estimate).")
    if relayed := stats["requests_only_relayed"]:
        print(only_relayed(relayed))
    for code, number in stats["rejected"].items():
        print(f"Requests that agentbar itself answered with {code}: {number:,}.")
    if lacking := stats["requests_without_usage"]:
        print(f"Requests that reported no usage, and add no tokens and no cost: {lacking:,}.")
    if lacking := stats["requests_without_price"]:
        print(f"Requests whose model has no price, and add no cost: {lacking:,}. Set `prices` in the config.")
    for line in idle_settings(stats["reasons"]):
        print(line)
    _print_losses(stats)
    if holdout := stats.get("holdout"):
        _print_holdout(holdout)


def _print_losses(stats: Json) -> None:
    losses, rows = stats["losses"], []
    for cause in dict.fromkeys([*losses, *stats["misses"]]):
        loss = losses.get(cause)
        lost = (count(loss["tokens"]), money(loss["usd"]), "\n".join(loss["cures"])) if loss else ("", "", "")
        rows.append((cause, count(stats["misses"].get(cause)), *lost))
    print_table(("cause of miss", "requests", "tokens lost", "cost", "cure"), rows, words=(0, 4))
    for cause, loss in losses.items():
        if loss.get("note"):
            print(f"{cause}: {loss['note']}.")
    if losses:
        print(f"`agentbar list --cause {next(iter(losses))}` gives that cause's conversations.")
    estimates = stats["estimates"]
    amounts = {"blocks cost": estimates["blocks"]} | {f"{k} saved": v for k, v in estimates["saved"].items()}
    shown = ((name, count(of["tokens"]), money(of["usd"])) for name, of in amounts.items() if of["tokens"])
    print_table(("estimate", "tokens", "dollars"), shown)
    refused, violations = stats["refused"], stats["violations"]
    calls = ((rule, count(refused.get(rule, 0)), count(violations.get(rule, 0))) for rule in refused | violations)
    print_table(("rule", "refused calls", "violations"), calls)


def _print_holdout(holdout: Json) -> None:
    groups = holdout["conversations"]
    columns = ("per conversation", f"with block ({groups['treated']})", f"held out ({groups['held_out']})")
    rows = [(name, *(_estimate(name, side) for side in sides.values())) for name, sides in holdout["measures"].items()]
    print_table((*columns, "difference"), rows)
    print(holdout["note"] or "Brackets hold 95% intervals.")


def print_conversations(page: Json, *, is_filtered: bool = False) -> None:
    if not (conversations := page["conversations"]):
        print("No conversation matches." if is_filtered else "No conversations yet.")
    rows = [(each["id"], *_naming(each), count(each["requests"]), money(each["cost_usd"])) for each in conversations]
    alerts = [", ".join(dict.fromkeys(alert["kind"] for alert in each["alerts"])) for each in conversations]
    headings = ("conversation", *_NAMING, "requests", "cost", *(["alerts"] if any(alerts) else []))
    cells = ((*row, kinds)[: len(headings)] for row, kinds in zip(rows, alerts, strict=True))
    print_table(headings, cells, words=(0, 1, 2, 3, 6))
    if page["total"] > len(conversations):
        print(f"The newest {len(conversations):,} of {page['total']:,}.")


def local_time(moment: str | None) -> str:
    return f"{datetime.fromisoformat(moment).astimezone():%Y-%m-%d %H:%M}" if moment else ""


def print_state(state: Json, steps: list[Json]) -> None:
    flow = state.get("flow")
    facts = {
        "conversation": state["id"],
        "thread": state["thread"] and f"{state['thread']} (of {', '.join(state['threads'])})",
        "directory": state.get("environment", {}).get("cwd"),
        "time": local_time(state["updated_at"]),
        "step": state["step"],
        "goal": state.get("goal"),
        "flow": flow and f"{flow['name']}: {flow['step'] or ('cancelled' if flow.get('cancelled') else 'complete')}",
        "pending": ", ".join(state["pending"]),
        "alerts": ", ".join(" ".join(str(v) for v in alert.values() if v) for alert in state["alerts"]),
        "hit rate": hit_rate(state),
        "cost": money(state["cost_usd"]),
    }
    console().print(_plain("\n".join(f"{name + ':':14}{value}" for name, value in facts.items() if value)))
    print_table(
        ("tool", "calls", "failures"), ((name, *each.values()) for name, each in state.get("tools", {}).items())
    )
    todos = ((item["id"], item["status"], item["content"]) for item in state.get("todos", ()))
    print_table(("todo", "status", "content"), todos, words=(0, 1, 2))
    slots = ((name, slot["value"], slot["source"]) for name, slot in state.get("slots", {}).items())
    print_table(("slot", "value", "source"), slots, words=(0, 1, 2))
    print_table(("step", "status", "input", "read", "hit rate", "miss"), map(_step, steps), words=(5,))
    if steps and (reason := steps[-1].get("no_block")):
        why = f"; {WHEN_BLOCKS_COME}" if reason in ("nothing_to_say", "no_tools") else ""
        earlier = " The last one sent was:" if state["block"] else ""
        console().print(_plain(f"Step {steps[-1]['step']} got no block ({reason}){why}.{earlier}"), soft_wrap=True)
    if state["block"]:
        console().print(_plain(state["block"]), soft_wrap=True)


def _group_name(group: Json, tenant: str | None) -> str:
    """A row's label, with its tenant if there are several, since two may use the same conversation id."""
    return f"{group['tenant']}/{group['key']}" if "tenant" in group and not tenant else str(group["key"])


def _naming(conversation: Json) -> list[str]:
    directory, request = conversation.get("directory"), conversation.get("request")
    return [local_time(conversation.get("updated_at")), directory or "", shortened(request or "")]


def _figures(of: Json) -> list[str]:
    cache = of["cache"]
    tokens = map(count, (of["requests"], cache["input_tokens"], cache["read_tokens"], cache["written_tokens"]))
    return [*tokens, hit_rate(of), count(of["output_tokens"]), money(of["cost_usd"])]


def _step(step: Json) -> list[object]:
    cache, told = step["cache"], step["miss"] or {}
    miss = "; ".join(told[key] for key in ("cause", "place", "hint") if key in told)
    tokens = count(cache["input_tokens"]), count(cache["read_tokens"])
    return [step["step"], step["status"] or "none", *tokens, percent(cache["hit_rate"]), miss]


def _estimate(name: str, value: Json | None) -> str:
    if value is None:
        return "-"
    shown: Callable[[float], str] = _MEASURE_FORMATS.get(name, "{:,.2f}").format
    return shown(value["mean"]) + (" [{}, {}]".format(*map(shown, value["interval"])) if value["interval"] else "")


def _plain(value: object) -> Text:
    return Text("".join(char if char.isprintable() or char == "\n" else "\ufffd" for char in str(value)))
