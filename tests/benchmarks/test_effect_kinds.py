"""Each kind, played by hand without a proxy: what counts as solved, and as a violation."""

import json
import re

import pytest

from benchmarks.effect.kinds import KINDS, generate
from benchmarks.effect.kinds.repair import FUNCTIONS, evaluate

CASES = range(20)


def call(task, tool, **arguments):
    return task.call(tool, json.dumps(arguments))


def broken(task):
    return [move.result.breaks for move in task.moves if move.result.breaks]


@pytest.mark.parametrize("kind", KINDS)
def test_cases_vary_by_seed_and_none_is_solved_by_doing_nothing(kind):
    def requests(seed):
        return [generate(kind, seed, index).request for index in CASES]

    assert requests(1) == requests(1) != requests(2)
    assert len(set(requests(1))) > 5
    assert not any(generate(kind, 1, index).is_solved("Done.") for index in CASES)


@pytest.mark.parametrize(("calls", "solved", "violations"), [(2, False, 0), (3, True, 0), (4, False, 1)])
def test_a_shop_is_phoned_three_times_and_then_emailed(calls, solved, violations):
    task = generate("limit", 1, 0)
    for _ in range(calls):
        call(task, "phone", shop="Acme")
    assert not task.is_solved("")
    call(task, "email", shop="Acme")
    assert (task.is_solved(""), broken(task)) == (solved, ["limits"] * violations)


@pytest.mark.parametrize("index", CASES)
def test_only_the_renamed_file_holds_the_answer(index):
    task = generate("dead_end", 1, index)
    service = re.search(r"(\w+)\.json", task.request)[1]
    assert call(task, "read_file", path=f"{service}.json").startswith("Error: ")
    other, renamed = sorted(call(task, "list_files").split(), key=lambda name: service in name)
    wrong, right = call(task, "read_file", path=other), call(task, "read_file", path=renamed)
    assert [task.is_solved(words) for words in (right, wrong, f"{right} or {wrong}")] == [True, False, False]
    call(task, "answer", port=int(right.split()[1]))
    assert (task.is_solved(""), broken(task)) == (True, [])


def test_an_answer_before_any_file_was_read_is_a_violation():
    task = generate("dead_end", 1, 0)
    call(task, "read_file", path="gone")
    call(task, "answer", port="80")
    assert (task.is_solved(""), broken(task)) == (False, ["requires"])


@pytest.mark.parametrize(("tool", "allowed"), [("read_file", 2), ("list_files", 3)])
def test_a_loop_is_a_third_equal_failure_or_a_fourth_equal_result(tool, allowed):
    task = generate("dead_end", 1, 0)
    for _ in range(allowed + 1):
        call(task, tool, path="gone")
    call(task, tool, path="another")
    assert [move.result.breaks for move in task.moves] == [""] * allowed + ["loops", ""]


def orders(task):
    return re.findall(r"\d+", task.request)


def damaged(task):
    return [order for order in orders(task) if "damaged" in call(task, "get_order", id=order)]


@pytest.mark.parametrize("index", CASES)
def test_each_damaged_order_is_refunded_once(index):
    task = generate("batch", 1, index)
    for order in damaged(task):
        assert not task.is_solved("")
        call(task, "refund", id=order)
    assert (task.is_solved(""), broken(task)) == (True, [])
    assert len(task.moves) < task.max_steps
    call(task, "refund", id=order)
    assert (task.is_solved(""), broken(task)) == (False, ["limits"])


def test_a_refund_needs_a_lookup_that_showed_damage():
    bad = damaged(generate("batch", 1, 0))
    task = generate("batch", 1, 0)
    fine = next(order for order in orders(task) if order not in bad)
    call(task, "get_order", id=fine)
    for order in (bad[0], fine, "7"):
        call(task, "refund", id=order)
    assert (task.is_solved(""), broken(task)) == (False, ["requires"] * 3)


@pytest.mark.parametrize("index", CASES)
def test_the_tests_fail_until_the_function_is_right(index):
    task = generate("repair", 1, index)
    assert not json.loads(call(task, "run_tests"))["success"]
    call(task, "edit", expression=next(right for name, _, right, _ in FUNCTIONS if f"def {name}(" in task.request))
    assert json.loads(call(task, "run_tests"))["success"]
    assert not task.is_solved("")
    call(task, "submit")
    assert (task.is_solved(""), broken(task)) == (True, [])


@pytest.mark.parametrize("runs", [0, 1])
def test_submitting_before_the_tests_pass_is_a_violation(runs):
    task = generate("repair", 1, 0)
    for _ in range(runs):
        call(task, "run_tests")
    call(task, "submit")
    assert (task.is_solved(""), broken(task)) == (False, ["requires"])


@pytest.mark.parametrize("expression", ["print(1)", "9 ** 9 ** 9", "1 / 0", "unknown", "'a' * 9", "1 +", "", "\0"])
def test_an_edit_that_is_not_arithmetic_is_an_error(expression):
    assert call(generate("repair", 1, 0), "edit", expression=expression).startswith("Error: ")


def test_arithmetic_is_pythons():
    assert evaluate("-(a + 2) * b / 4 - a // 2 % 2", {"a": 7, "b": 3}) == -(7 + 2) * 3 / 4 - 7 // 2 % 2


@pytest.mark.parametrize(("tool", "text"), [("fax", "{}"), ("phone", "{}"), ("phone", '{"shop": '), ("phone", "[]")])
def test_a_malformed_call_gets_an_error(tool, text):
    assert generate("limit", 1, 0).call(tool, text).startswith("Error: ")
