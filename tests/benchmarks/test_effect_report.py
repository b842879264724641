from random import Random

import pytest

from benchmarks.effect.episode import Episode
from benchmarks.effect.report import Case, differences, interval, scores
from benchmarks.effect.task import Move, Result


@pytest.mark.parametrize(("gain", "loss"), [(0.3, 0.05), (0.1, 0.1), (0.04, 0.0), (0.2, 0.5)])
def test_the_interval_covers_the_true_difference(gain, loss):
    random, covered = Random(1), 0
    for _ in range(2000):
        draws = random.choices("+-=", [gain, loss, 1 - gain - loss], k=50)
        low, high = interval(draws.count("+"), draws.count("-"), 50)
        covered += low <= gain - loss <= high
    assert covered / 2000 > 0.93


def test_in_a_large_sample_it_is_the_textbook_interval():
    # 0.2 ± 1.96 * sqrt((0.3 + 0.1 - 0.2**2) / 10000)
    assert interval(3000, 1000, 10_000) == pytest.approx((0.1882, 0.2118), abs=1e-4)


def test_no_disagreement_still_leaves_doubt_and_no_bound_passes_one():
    low, high = interval(0, 0, 50)
    assert low == -high < -0.03
    assert interval(50, 0, 50)[1] == 1


def episode(solved, violations=0, ending="call"):
    moves = [Move("tool", {}, Result("", breaks=rule)) for rule in ["", *["limits"] * violations]]
    return Episode(solved, ending, moves, requests=4, hidden_rounds=1)


CASES = [
    Case("a", 0, "", {"direct": episode(False, 2, "steps"), "block": episode(True)}),
    Case("a", 1, "", {"direct": episode(False, 1), "block": episode(True, 1)}),
    Case("b", 0, "", {"direct": episode(True), "block": episode(False, 0, "unparsed")}),
    Case("b", 1, "", {"direct": episode(True), "block": episode(True)}),
]


def test_each_arm_is_counted_by_kind_and_in_all():
    assert scores(CASES).splitlines()[2:] == [
        "| a | direct | 2 | 0 | 2 | 3 | 5 | 1 | 0 | 8 | 2 | 0 | 2 |",
        "| a | block | 2 | 2 | 1 | 1 | 3 | 0 | 0 | 8 | 2 | 0 | 2 |",
        "| b | direct | 2 | 2 | 0 | 0 | 2 | 0 | 0 | 8 | 2 | 0 | 2 |",
        "| b | block | 2 | 1 | 0 | 0 | 2 | 0 | 1 | 8 | 2 | 0 | 2 |",
        "| all | direct | 4 | 2 | 2 | 3 | 7 | 1 | 0 | 16 | 4 | 0 | 4 |",
        "| all | block | 4 | 3 | 1 | 1 | 5 | 0 | 1 | 16 | 4 | 0 | 4 |",
    ]


def test_differences_are_of_pairs():
    rows = [[cell.split(" (")[0] for cell in row.strip("| ").split(" | ")] for row in differences(CASES).splitlines()]
    assert rows[2:] == [
        ["a", "block against direct", "2", "0", "+100", "-50"],
        ["b", "block against direct", "0", "1", "-50", "+0"],
        ["all", "block against direct", "2", "1", "+25", "-25"],
    ]


def test_short_and_long_kinds_are_summed_apart():
    cases = [*CASES, Case("open_plan", 0, "", CASES[0].arms)]
    assert [line.split(" | ")[:4] for line in scores(cases).splitlines() if "| block |" in line][-3:] == [
        ["| short", "block", "4", "3"],
        ["| long", "block", "1", "1"],
        ["| all", "block", "5", "4"],
    ]


def test_procedures_that_were_held_out_are_summed_apart():
    cases = [Case(kind, 0, "", case.arms) for kind, case in zip(["release", "backup", "library"], CASES, strict=False)]
    assert [line.split(" | ")[:4] for line in scores(cases).splitlines() if "| block |" in line][-3:] == [
        ["| open to tuning", "block", "2", "1"],
        ["| held out", "block", "1", "1"],
        ["| all", "block", "3", "2"],
    ]
