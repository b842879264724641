"""Scores by kind, with an interval on the paired difference."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from statistics import NormalDist

from msgspec import Struct

from proxy.wire.slices import Json

_Z = NormalDist().inv_cdf(0.975)


class Outcome(Struct):
    right: bool | None
    """None where the reply could not be scored. That counts as wrong, and is reported."""
    reply: Json
    block: str = ""


class Result(Struct):
    model: str
    seed: int
    kind: str
    index: int
    group: str
    arms: dict[str, Outcome]


def interval(gained: int, lost: int, pairs: int) -> tuple[float, float]:
    """95%, on the difference of paired proportions: Wald's, with one case added to each kind of disagreement.

    Without those two, a sample in which no pair disagrees would get an interval of no width.
    """
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    margin = _Z * sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return max(-1, up - down - margin), min(1, up - down + margin)


def table(results: Iterable[Result], baseline: str, arms: Sequence[str]) -> str:
    """Markdown. Each of `arms` is set against `baseline`."""
    kinds: dict[str, list[Result]] = defaultdict(list)
    for result in results:
        kinds[result.kind].append(result)
    lines = [
        f"| Kind | Arm | Pairs | Right in {baseline} | Right in arm | Gained | Lost | Points (95%) | Unscored |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for kind, all_cases in kinds.items():
        for group in ("", *sorted({each.group for each in all_cases} - {""})):
            cases = [each.arms for each in all_cases if group in ("", each.group)]
            for arm in arms:
                if pairs := [(each[baseline].right, each[arm].right) for each in cases if arm in each]:
                    lines.append(f"| {f'{kind}: {group}' if group else kind} | {arm} | {_figures(pairs)} |")
    return "\n".join(lines)


def _figures(pairs: list[tuple[bool | None, bool | None]]) -> str:
    gained = sum(bool(after and not before) for before, after in pairs)
    lost = sum(bool(before and not after) for before, after in pairs)
    low, high = interval(gained, lost, len(pairs))
    difference = f"{100 * (gained - lost) / len(pairs):+.0f} ({100 * low:+.0f} to {100 * high:+.0f})"
    sides = list(zip(*pairs, strict=True))
    unscored = ", ".join(str(side.count(None)) for side in sides)
    return " | ".join(map(str, [len(pairs), *(side.count(True) for side in sides), gained, lost, difference, unscored]))
