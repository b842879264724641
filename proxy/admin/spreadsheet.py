"""Stats as CSV. End users choose some of its text, so none may be read as a formula, or be altered as a number."""

import csv
import io
import re
from typing import Any

from proxy.accounting.totals import BY_LABEL, PERIODS

# Where lists are separated by semicolons, a spreadsheet begins a cell after each of those too.
_FORMULA = re.compile(r"""(^|[;\t\n])(?=[\s"]*[-=+@\uff0d\uff1d\uff0b\uff20])""")
# A terminal's codes, and what reverses the direction of text. A tab or a line feed is text, and is quoted.
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_NUMBER_OR_DATE = re.compile(r"[$(]?[\d.][\d\s.,:/%eE+)-]*")
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_VALUE_IN_WORDS = re.compile(
    rf"true|false|\d+[ /-]?{_MONTH}[\d ,/-]*|{_MONTH}[ /-]?\d[\d ,/-]*|\d[\d:]* ?[ap]m", re.IGNORECASE
)
_SAFE_NUMBER = re.compile(r"0|[1-9]\d{0,10}")  # Longer ones are shown with an exponent, and lose digits.


def as_csv(stats: dict[str, Any]) -> str:
    """A row for each group or, without groups, one for the total."""
    by, out = stats.get("by", "tenant"), io.StringIO()
    writer = csv.writer(out)
    tenant = ["tenant"] if by == "conversation" else []
    writer.writerow([by.removeprefix(BY_LABEL), *tenant, *_figures(stats)])
    for group in stats.get("groups", [stats | {"key": stats["tenant"] or "all"}]):
        names = [group["key"], *(group[each] for each in tenant)]
        writer.writerow([*(names if by in PERIODS else map(_as_text, names)), *_figures(group).values()])
    return out.getvalue()


def _as_text(value: str) -> str:
    value = _CONTROL.sub("\ufffd", value)
    would_change = _NUMBER_OR_DATE.fullmatch(value) and not _SAFE_NUMBER.fullmatch(value)
    return f"'{value}" if would_change or _VALUE_IN_WORDS.fullmatch(value) else _FORMULA.sub(r"\1'", value)


def _figures(group: dict[str, Any]) -> dict[str, Any]:
    """What is unknown is None, and so an empty cell."""
    estimates, lost = group["estimates"], [loss["usd"] for loss in group["losses"].values()]
    return {
        "requests": group["requests"],
        "errors": group["errors"],
        **group["cache"],
        "output_tokens": group["output_tokens"],
        "cost_usd": _dollars(group["cost_usd"]),
        "requests_without_usage": group["requests_without_usage"],
        "requests_without_price": group["requests_without_price"],
        "lost_tokens": sum(loss["tokens"] for loss in group["losses"].values()),
        "lost_usd": _dollars(None if set(lost) == {None} else sum(filter(None, lost))),
        "blocks_usd_estimate": _dollars(estimates["blocks"]["usd"]),
        **{f"{means}_saved_usd_estimate": _dollars(saved["usd"]) for means, saved in estimates["saved"].items()},
        "refused_calls": sum(group["refused"].values()),
        "violations": sum(group["violations"].values()),
        "hit_rate_coverage": group["hit_rate_coverage"],
    }


def _dollars(amount: float | None) -> str | None:
    return None if amount is None else f"{amount:.9f}".rstrip("0").rstrip(".")
