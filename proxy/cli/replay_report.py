"""The figures of `agentbar replay`, for people."""

import json
from pathlib import Path

from proxy.cli.tables import print_table
from proxy.terminal import WHEN_BLOCKS_COME, count, counted, idle_settings, percent, printable, shortened
from proxy.wire.slices import Json

_LABELS = {"system_prompt": "status in the system prompt"}
_MOST_ROWS = 8


def print_report(figures: Json, has_config: bool) -> None:
    _print_findings(figures)
    if figures["violations"] or has_config:
        _print_violations(figures)
    _print_bill(figures)
    _print_block(figures["block"])


def print_ways(figures: Json, by_file: bool) -> None:
    _print_method(figures)
    files = figures["files"]
    tables = [(Path(name).name, ways) for name, ways in files.items() if by_file or len(files) == 1]
    for name, ways in [*tables, ("all files", figures["ways"])] if len(files) > 1 else tables:
        headings = (name, "requests", "input", "hit rate", "input cost", "relative bill", "conversations alerted")
        print_table(headings, (_row(way, each) for way, each in ways.items()), words=(0, 6))
    if (recorded := figures["recorded"]) and recorded["cost_usd"] is not None:
        tokens = f"{count(recorded['input_tokens'])} input tokens in {counted(recorded['requests'], 'request')}"
        print(f"The logs' own usage comes to {_dollars(recorded['cost_usd'])} at these prices, for {tokens}.")


def _print_findings(figures: Json) -> None:
    requests = counted(figures["ways"]["direct"]["requests"], "request")
    print(f"What went wrong in {counted(figures['conversations'], 'conversation')} of {requests}:")
    alerts, checks = figures["alerts"], sorted(figures["red_checks"], key=lambda check: check["passed_later"])
    print(
        f"{counted(len(alerts), 'alert')} and {counted(len(checks), 'red check')} (a test, build or lint that failed)."
    )
    rows = ((each["kind"], each["tool"] or "", each["step"], _place(each)) for each in alerts[:_MOST_ROWS])
    print_table(("alert", "tool", "step", "in"), rows, words=(0, 1, 3))
    red = (
        (shortened(each["command"]), each["step"], "yes" if each["passed_later"] else "not seen", _place(each))
        for each in checks[:_MOST_ROWS]
    )
    print_table(("red check", "step", "passed later", "in"), red, words=(0, 2, 3))
    if max(len(alerts), len(checks)) > _MOST_ROWS:
        print("--json lists them all.")


def _print_block(block: Json | None) -> None:
    print()
    if block:
        print(f"The model would have read this at step {block['step']} of {printable(_place(block))}:\n")
        print("\n".join(map(printable, block["text"].split("\n"))))
    else:
        print(f'No request would have got a block; {WHEN_BLOCKS_COME}. `inject = "all"` gives one to every request.')


def _print_violations(figures: Json) -> None:
    if not figures["violations"]:
        print("No rule in the config would have refused a call.\n")
        return
    print("Calls that the rules would have refused, had they been enforced:")
    totals = {outcome: number for outcome, number in figures["outcomes"].items() if number}
    headings = ("runs" if outcome == "unknown" and len(totals) == 1 else f"{outcome} runs" for outcome in totals)
    rows = (
        (each["rule"], each["tool"], count(each["calls"]), *(f"{each['runs'][key]}/{of}" for key, of in totals.items()))
        for each in figures["violations"]
    )
    print_table(("rule", "tool", "calls", *headings), rows, words=(0, 1))


def _print_method(figures: Json) -> None:
    print("\nSimulated: the recorded replies, a cache that starts cold, four characters a token, and input only.")
    for name, model in list(figures["models"].items())[:_MOST_ROWS]:
        usd = model["usd_per_million"]
        price = "no known price" if usd is None else f"${usd:g} a million tokens"
        shares = f"{model['read_price']:g} a read and {model['write_price']:g} a write"
        print(f"Model {printable(name)}: {model['cache']} cache, {price}, {shares}.")


def _print_bill(figures: Json) -> None:
    ways, models = figures["ways"], figures["models"]
    commonest = printable(max(models, key=lambda name: models[name]["requests"]))
    others = f" and {counted(len(models) - 1, 'other')}" if len(models) > 1 else ""
    settings = " and ".join(f"`{name} = {json.dumps(value)}`" for name, value in figures["saving_settings"].items())
    print(
        f"Simulated for model {commonest}{others}: agentbar would have {_change(ways['default'])}; "
        f"with {settings}, it would have {_change(ways['saving'])}. --all-ways compares more."
    )
    for line in idle_settings(ways["saving"]["reasons"] | ways["default"]["reasons"]):
        print(line)
    if unpriced := ways["direct"]["requests_without_price"]:
        print(f"Requests whose model has no price, and add no dollars: {unpriced:,}. Set `prices` in the config.")


def _change(way: Json) -> str:
    if way["relative_bill"] is None:
        return "changed nothing"
    verb, share = "saved" if way["relative_bill"] < 1 else "added", f"{abs(1 - way['relative_bill']):.1%}"
    if way["requests_without_price"]:
        return f"{verb} {share} of the input bill"
    return f"{verb} {_dollars(abs(way['saved_usd']))}, {share} of the input bill"


def _row(way: str, figures: Json) -> list[str]:
    alerts = ", ".join(f"{kind} {number}" for kind, number in figures["alerts"].items())
    bill = "unknown" if figures["relative_bill"] is None else f"{figures['relative_bill']:.3f}"
    tokens = count(figures["requests"]), count(figures["input_tokens"])
    return [_LABELS.get(way, way), *tokens, percent(figures["hit_rate"]), _dollars(figures["cost_usd"]), bill, alerts]


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else f"${amount:,.{2 if amount >= 1 else 4}f}"


def _place(finding: Json) -> str:
    name, conversation = Path(finding["file"]).name, finding["conversation"]
    return str(conversation if conversation.startswith(name) else f"{name}, {conversation}")
