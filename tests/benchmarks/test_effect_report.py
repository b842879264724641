from random import Random

import pytest

from benchmarks.effect.report import Outcome, Result, interval, table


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


def test_the_table_pairs_cases_and_counts_an_unscored_reply_as_wrong():
    pairs = [("a", False, True), ("a", None, True), ("b", True, None), ("b", True, True)]
    results = [
        Result("m", 1, "kind", index, group, {"observe": Outcome(before, {}), "auto": Outcome(after, {})})
        for index, (group, before, after) in enumerate(pairs)
    ]
    whole, first, second = (row.strip("| ").split(" | ") for row in table(results, "observe", ["auto"]).split("\n")[2:])
    assert whole[:7] == ["kind", "auto", "4", "2", "3", "2", "1"]
    assert (whole[7].split()[0], whole[8]) == ("+25", "1, 1")
    assert (first[0], first[7].split()[0], second[7].split()[0]) == ("kind: a", "+100", "-50")
