"""Scores by kind and arm, with intervals on the paired differences."""

from collections.abc import Callable, Sequence
from itertools import combinations
from math import sqrt
from statistics import NormalDist

from msgspec import Struct

from benchmarks.effect.episode import Episode
from benchmarks.effect.kinds import LONG_KINDS
from benchmarks.effect.kinds.procedure import PROCEDURES

_Z = NormalDist().inv_cdf(0.975)


class Case(Struct):
    kind: str
    index: int
    request: str
    arms: dict[str, Episode]


def interval(gained: int, lost: int, pairs: int) -> tuple[float, float]:
    """95%, on the difference of paired proportions: Wald's, with one case added to each kind of disagreement.

    Without those two, a sample in which no pair disagrees would get an interval of no width.
    """
    up, down = (gained + 1) / (pairs + 2), (lost + 1) / (pairs + 2)
    margin = _Z * sqrt((up + down - (up - down) ** 2) / (pairs + 2))
    return max(-1, up - down - margin), min(1, up - down + margin)


def scores(cases: Sequence[Case]) -> str:
    """A Markdown table of each arm by itself."""
    lines = [
        "| Kind | Arm | Cases | Solved | With a violation | Violations | Calls | Out of steps | Unparsed | Requests "
        "| Hidden rounds | Cut replies | Valid first call |",
        "|---|---|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|--:|",
    ]
    for kind, group in _by_kind(cases).items():
        for arm in group[0].arms:
            counts = [_counts(case.arms[arm]) for case in group]
            lines.append(_row(kind, arm, len(group), *map(sum, zip(*counts, strict=True))))
    return "\n".join(lines)


def differences(cases: Sequence[Case]) -> str:
    """A Markdown table of each arm against those before it."""
    lines = [
        "| Kind | Arms | Gained | Lost | Solved, in points (95%) | With a violation, in points (95%) |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for kind, group in _by_kind(cases).items():
        for before, after in combinations(group[0].arms, 2):
            pairs = [(case.arms[before], case.arms[after]) for case in group]
            solved = _changes(pairs, lambda episode: episode.solved)
            violated = _changes(pairs, lambda episode: episode.violations > 0)
            points = (_points(*changes, len(pairs)) for changes in (solved, violated))
            lines.append(_row(kind, f"{after} against {before}", *solved, *points))
    return "\n".join(lines)


def _by_kind(cases: Sequence[Case]) -> dict[str, Sequence[Case]]:
    groups: dict[str, Sequence[Case]] = {
        kind: [case for case in cases if case.kind == kind] for kind in dict.fromkeys(case.kind for case in cases)
    }
    families = {name: [case for case in cases if _family(case.kind) == name] for name in map(_family, groups)}
    if len(families) > 1:
        groups |= families
    return groups | {"all": cases} if len(groups) > 1 else groups


def _family(kind: str) -> str:
    if kind in PROCEDURES:
        return "held out" if PROCEDURES[kind].is_held_out else "open to tuning"
    return "long" if kind in LONG_KINDS else "short"


def _counts(episode: Episode) -> tuple[int, ...]:
    violations = episode.violations
    endings = episode.ending == "steps", episode.ending == "unparsed"
    faults = violations > 0, violations
    requests = episode.requests, episode.hidden_rounds, episode.cut_replies
    return episode.solved, *faults, len(episode.moves), *endings, *requests, episode.opens_with_valid_call


def _changes(pairs: list[tuple[Episode, Episode]], holds: Callable[[Episode], bool]) -> tuple[int, int]:
    """In how many pairs it holds only for the second, and only for the first."""
    changes = [holds(after) - holds(before) for before, after in pairs]
    return changes.count(1), changes.count(-1)


def _points(gained: int, lost: int, pairs: int) -> str:
    low, high = interval(gained, lost, pairs)
    return f"{100 * (gained - lost) / pairs:+.0f} ({100 * low:+.0f} to {100 * high:+.0f})"


def _row(*cells: object) -> str:
    return f"| {' | '.join(map(str, cells))} |"
