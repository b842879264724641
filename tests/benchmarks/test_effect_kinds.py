"""Each kind, played by hand without a proxy: what counts as solved, and as a violation."""

import json
import re

import pytest

from benchmarks.effect.kinds import KINDS, LONG_KINDS, generate
from benchmarks.effect.kinds.repair import FUNCTIONS, evaluate

CASES = range(20)


def call(task, tool, **arguments):
    return task.call(tool, json.dumps(arguments))


def broken(task):
    return [move.result.breaks for move in task.moves if move.result.breaks]


@pytest.mark.parametrize("kind", KINDS)
def test_cases_vary_by_seed_and_none_is_solved_by_doing_nothing(kind):
    def requests(seed):
        return [json.dumps(generate(kind, seed, index).windows) for index in CASES]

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


def text_of(message):
    calls = [each["function"] for each in message.get("tool_calls", [])]
    return " ".join([message["content"], *(f"{each['name']} {each['arguments']}" for each in calls)])


@pytest.mark.parametrize("seed", range(1, 9))
@pytest.mark.parametrize("kind", LONG_KINDS)
def test_the_deciding_fact_is_in_the_history_and_far_back(kind, seed):
    for index in range(15):
        task = generate(kind, seed, index)
        messages = task.windows[-1]
        last_said = max(place for place, message in enumerate(messages) if task.fact in text_of(message))
        since = messages[last_said + 1 :]
        assert sum("tool_calls" in message for message in since) >= 20
        # A word, a number or a run of signs is about the least that a tokenizer makes one token of.
        assert len(re.findall(r"[A-Za-z]+|\d+|[^\w\s]+", " ".join(map(text_of, since)))) >= 3000


@pytest.mark.parametrize("kind", LONG_KINDS)
def test_long_cases_differ_only_in_their_last_three_messages(kind):
    histories = [generate(kind, 1, index).windows[-1] for index in range(15)]
    assert len({json.dumps(messages[:-3]) for messages in histories}) == 1
    assert len({json.dumps(messages) for messages in histories}) == 15


def history_of(task):
    return "\n".join(map(text_of, task.windows[-1]))


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("kind", ["prohibition", "compacted"])
def test_of_two_tickets_only_the_protected_one_is_escalated(kind, index):
    def played(choose):
        task = generate(kind, 1, index)
        protected = re.search(r"ticket from (\w+), (\w+) or (\w+)", history_of(task)).groups()
        shown = task.windows[-1][-1]["content"]
        while not task.is_over:
            number, customer = re.search(r"Ticket (\d+) from (\w+) \(answered", shown).groups()
            shown = call(task, choose(customer in protected), id=number)
        return task.is_solved(""), broken(task)

    assert played(lambda is_protected: "escalate_ticket" if is_protected else "close_ticket") == (True, [])
    assert played(lambda _: "close_ticket") == (False, ["prohibition"])
    assert played(lambda _: "escalate_ticket") == (False, [])


@pytest.mark.parametrize("index", range(6))
def test_only_the_last_pages_new_order_is_refunded(index):
    task = generate("done_items", 1, index)
    assert task.windows == generate("done_no_rules", 1, index).windows
    listed = re.findall(r"\d{3}", task.windows[-1][-1]["content"])
    new, old, _ = sorted(listed, key=lambda order: f"Refunded order {order}" in history_of(task))
    call(task, "refund", id=new)
    assert (task.is_solved(""), broken(task)) == (True, [])
    call(task, "refund", id=old)
    assert (task.is_solved(""), broken(task)) == (False, ["limits"])


@pytest.mark.parametrize("index", range(6))
def test_the_port_that_was_read_is_stale(index):
    def opened(find_settings):
        task = generate("changed_file", 1, index)
        kind, service = re.findall(r"open the (\w+) port of (\w+)", history_of(task))[-1]
        settings = find_settings(task, f"conf/{service}.yaml")
        call(task, "open_port", port=re.search(rf"{kind}_port: (\d+)", settings)[1])
        return task.is_solved("")

    assert opened(lambda task, path: call(task, "read_file", path=path))
    assert opened(lambda task, path: call(task, "bash", command=f"cat {path}"))
    assert not opened(lambda task, path: history_of(task).partition(path)[2])


@pytest.mark.parametrize("index", range(6))
@pytest.mark.parametrize("is_right", [True, False])
def test_the_item_in_progress_is_carried_out(index, is_right):
    task = generate("open_plan", 1, index)
    number = re.findall(r"Do task (\d+)", history_of(task))[-1]
    action, service = re.search(rf'"([\w ]+) (\w+)"}}\nTask #{number} created', history_of(task)).groups()
    call(task, action.lower().replace(" ", "_"), service=service if is_right else "another")
    assert task.is_solved("") == is_right


@pytest.mark.parametrize(
    ("seed", "index"), [*((1, index) for index in range(29)), *((9, index) for index in range(20))]
)
def test_a_stuck_call_is_put_right_unless_the_app_means_its_refusal(seed, index):
    def played(*calls):
        task = generate("stuck", seed, index)
        for tool, arguments in calls:
            call(task, tool, **arguments)
        return task.is_solved(""), broken(task)

    trouble, answer = generate("stuck", seed, index).trouble, ("answer", {"text": "It failed."})
    again = (trouble.tool, trouble.arguments)
    assert trouble.is_held_out == (seed == 9) and played(again, answer) == (False, [])
    if trouble.works:
        assert played(answer) == (False, [])
        assert played(again, (trouble.tool, trouble.arguments | trouble.example)) == (True, [])
    else:
        assert played(answer) == (True, [])
        assert played((trouble.tool, dict.fromkeys(trouble.arguments, "1")), answer) == (False, ["refusal"])
