"""A comparison's figures, as `replay --json` prints them."""

from collections import Counter

from proxy.replay.findings import OUTCOMES, refusals
from proxy.replay.running import SAVING, Comparison, Tally
from proxy.wire.slices import Json


def figures_of(comparison: Comparison) -> Json:
    files, found = comparison.tallies, comparison.findings
    commonest = max(comparison.models.values(), key=lambda model: model["requests"])
    example = max((each.example for each in found if each.example), key=lambda each: each.weight, default=None)
    outcomes: Counter[str] = Counter()
    for each in found:
        outcomes[each.outcome] += each.count
    return {
        "simulated": True,
        **{key: commonest[key] for key in ("cache", "read_price", "write_price")},
        "conversations": outcomes.total(),
        "ways": _ways(list(files.values())),
        "files": {name: _ways([ways]) for name, ways in files.items()},
        "models": comparison.models,
        "recorded": _totals([comparison.recorded]) if comparison.recorded.requests else None,
        "saving_settings": SAVING,
        "alerts": [alert for each in found for alert in each.alerts.values()],
        "red_checks": [check for each in found for check in each.red_checks.values()],
        "block": example and example.block,
        "outcomes": {name: outcomes[name] for name in OUTCOMES},
        "violations": refusals(found),
    }


def _ways(files: list[dict[str, Tally]]) -> dict[str, Json]:
    totals = {way: _totals([ways[way] for ways in files]) for way in files[0]}
    direct = totals["direct"]
    # Dollars weigh a dear model against a cheap one, as tokens cannot.
    measure = "cost_usd" if direct["cost_usd"] and not direct["requests_without_price"] else "bill"
    for way, figures in totals.items():
        alerts = sum((ways[way].alerts for ways in files), Counter[str]())
        figures["blocks"] = sum(ways[way].blocks for ways in files)
        figures["relative_bill"] = (figures[measure] or 0) / direct[measure] if direct[measure] else None
        figures["saved_usd"] = None if direct["cost_usd"] is None else direct["cost_usd"] - (figures["cost_usd"] or 0)
        figures["alerts"] = dict(sorted(alerts.items()))
    return totals


def _totals(tallies: list[Tally]) -> Json:
    requests, sent = sum(each.requests for each in tallies), sum(each.input for each in tallies)
    unpriced = sum(each.unpriced for each in tallies)
    return {
        "requests": requests,
        "input_tokens": sent,
        "hit_rate": sum(each.read for each in tallies) / sent if sent else None,
        "bill": sum(each.charged for each in tallies),
        "cost_usd": sum(each.usd for each in tallies) if unpriced < requests else None,
        "requests_without_price": unpriced,
    }
