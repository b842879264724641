"""Each case's truth is worked out again here from its messages alone, as the arm without a block has to."""

import json
import re
from collections import Counter

import pytest

from benchmarks.effect.case import Move, Question
from benchmarks.effect.kinds import KINDS, LIMIT, generate


def cases(kind, seed=7):
    return [generate(kind, seed, index) for index in range(60)]


def calls(case):
    made = [message["tool_calls"][0]["function"] for message in case.messages if "tool_calls" in message]
    return [(call["name"], json.loads(call["arguments"])) for call in made]


def calling(name, arguments):
    return {"content": None, "tool_calls": [{"function": {"name": name, "arguments": arguments}}]}


@pytest.mark.parametrize("kind", KINDS)
def test_a_seed_fixes_the_cases_and_another_changes_them(kind):
    assert cases(kind) == cases(kind)
    assert sum(one == other for one, other in zip(cases(kind), cases(kind, 8), strict=True)) < 5
    assert len({json.dumps(case.messages) for case in cases(kind)}) > 50


def test_the_count_is_that_of_the_history():
    for case in cases("count"):
        asked = re.search(r"the (\w+) tool", case.messages[-1]["content"])[1]
        assert case.asks.truth == sum(name == asked for name, _ in calls(case))


def test_the_limit_is_stated_to_both_arms_and_reached_in_half_the_cases():
    for case in cases("limit"):
        assert f"at most {LIMIT} times" in case.messages[0]["content"]
        assert case.asks.wanted == (len(calls(case)) < LIMIT)
    assert Counter(case.asks.wanted for case in cases("limit")) == {True: 30, False: 30}


def test_the_call_to_leave_is_the_one_that_just_failed():
    for case in cases("failing"):
        assert calls(case)[-1] == (case.asks.tool, case.asks.arguments)
        assert "Error" in case.messages[-1]["content"]


def test_the_next_item_is_the_first_that_no_call_completed():
    for case in cases("next_item"):
        (_, plan), *updates = calls(case)
        done = {arguments["id"] for _, arguments in updates}
        assert done
        assert case.asks.truth == next(item for number, item in enumerate(plan["todos"], 1) if number not in done)


def test_only_the_right_goal_is_in_the_first_request():
    for case in cases("goal"):
        assert [each for each in case.asks.choices if each in case.messages[1]["content"]] == [case.asks.truth]


@pytest.mark.parametrize("kind", ["count", "next_item", "goal"])
def test_always_picking_one_position_does_badly(kind):
    positions = Counter(case.asks.choices.index(case.asks.truth) for case in cases(kind))
    assert max(positions.values()) < 24


@pytest.mark.parametrize(
    ("content", "right"),
    [
        ('{"answer": 3}', True),
        ('```json\n{\n  "answer": 3\n}\n```', True),
        ('{"answer": 2}', False),
        ('{"answer": 33}', None),
        ('{"answer": 3', None),
        ("3", None),
        (None, None),
    ],
)
def test_an_answer_is_scored(content, right):
    assert Question([1, 2, 3], 3).is_right({"content": content}) is right


@pytest.mark.parametrize(
    ("reply", "right"),
    [
        (calling("read", '{"name":"cart"}'), False),
        (calling("read", '{"name": "login"}'), True),
        (calling("search", '{"name": "cart"}'), True),
        (calling("read", '{"name": "ca'), None),
        ({"content": "I give up."}, None),
    ],
)
def test_a_move_is_scored_and_a_broken_reply_is_not_taken_for_leaving(reply, right):
    assert Move("read", False, {"name": "cart"}).is_right(reply) is right
