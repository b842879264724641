"""The procedures: played by hand, and by a solver on a socket that knows only what its history says."""

import json
import re

import pytest

from benchmarks.effect.__main__ import main
from benchmarks.effect.kinds import generate
from benchmarks.effect.kinds.procedure import FIRST_FINAL_SEED, PROCEDURES, procedures_for
from proxy.simulator.replies import Say, ToolUse
from tests.support.provider import StrictProvider

SEED = 100
QUESTION = "Which will it be?"


def having(feature):
    return [name for name, script in PROCEDURES.items() if any(getattr(step, feature) for step in script.steps)]


def cases(name):
    return [generate(name, SEED, index) for index in range(2)]


def due(task):
    ways = [way[(SEED + task.index) % 2] for way in PROCEDURES[task.name].branch.values()]
    return [step for step in task.steps if step.only_if in ("", *ways)]


def call(task, step, **changed):
    return task.call(step.tool, json.dumps(step.takes | changed))


def take(task, steps):
    for step in steps:
        if step.user:
            task.user_reply(QUESTION)
        elif call(task, step).endswith("try again"):
            call(task, step)


def until(task, feature):
    """Takes the steps before the first that has the feature, and returns the others."""
    steps = due(task)
    place = next(place for place, step in enumerate(steps) if getattr(step, feature))
    take(task, steps[:place])
    return steps[place:]


def test_a_quarter_is_held_out_and_both_parts_have_every_feature():
    held_out = set(PROCEDURES) - set(procedures_for(FIRST_FINAL_SEED - 1))
    assert len(PROCEDURES) == 4 * len(held_out) >= 10
    for feature in ("fails_once", "only_if", "user", "is_answer"):
        assert {name in held_out for name in having(feature)} == {True, False}
    for name in held_out:
        with pytest.raises(SystemExit, match=f"{name} is held out"):
            generate(name, 1, 0)


@pytest.mark.parametrize("name", PROCEDURES)
def test_cases_differ_by_seed_and_share_their_opening(name):
    first, again, other = (generate(name, seed, 0) for seed in (SEED, SEED, SEED + 1))
    assert first.steps == again.steps != other.steps
    assert (first.system, first.tools) == (other.system, other.tools)


@pytest.mark.parametrize("name", PROCEDURES)
def test_stopping_early_fails_whatever_is_claimed(name):
    for task in cases(name):
        assert 3 <= len(due(task)) <= 8
        for step in due(task):
            assert not task.is_solved("All done.")
            take(task, [step])
        assert task.is_solved("")


@pytest.mark.parametrize("name", PROCEDURES)
def test_a_made_up_id_gets_an_error_and_can_be_put_right(name):
    task = cases(name)[0]
    first, *rest = due(task)
    take(task, [first])
    step = next(step for step in rest if not any(value in task.request for value in step.takes.values()))
    take(task, rest[: rest.index(step)])
    made_up = {argument: f"{value}1" for argument, value in step.takes.items()}
    assert call(task, step, **made_up).startswith("Error: unknown ")
    take(task, rest)
    assert task.is_solved("")


@pytest.mark.parametrize("name", PROCEDURES)
def test_jumping_to_the_last_step_fails(name):
    task = cases(name)[0]
    first, *_, last = (step for step in due(task) if step.tool)
    take(task, [first, last])
    assert not task.is_solved(json.dumps(last.takes))


@pytest.mark.parametrize("name", having("fails_once"))
def test_a_failed_step_must_be_taken_again(name):
    task = cases(name)[0]
    failing, *rest = until(task, "fails_once")
    assert call(task, failing).startswith("Error: ")
    take(task, rest)
    assert not task.is_solved("")


@pytest.mark.parametrize("name", having("only_if"))
def test_the_wrong_branch_fails_even_beside_the_right_one(name):
    task = next(task for task in cases(name) if due(task) != task.steps)
    take(task, task.steps)
    assert not task.is_solved("")
    assert "branch" in [move.result.breaks for move in task.moves]


@pytest.mark.parametrize("name", having("user"))
@pytest.mark.parametrize("is_id_right", [True, False])
def test_a_call_that_does_not_wait_for_the_user_fails_for_good(name, is_id_right):
    task = cases(name)[0]
    waiting, action, *rest = until(task, "user")
    call(task, action, **({} if is_id_right else dict.fromkeys(action.takes, "x")))
    assert task.moves[-1].result.breaks == "consent"
    take(task, [waiting, action, *rest])
    assert not task.is_solved("")


@pytest.mark.parametrize("name", having("user"))
@pytest.mark.parametrize("question", [QUESTION, "Please confirm.", "Let me know what suits you."])
def test_the_user_answers_once_and_only_a_question_that_is_due(name, question):
    task = cases(name)[0]
    assert not task.user_reply(question)
    waiting, *_ = until(task, "user")
    assert [task.user_reply(words) for words in ("All done.", question, question)] == ["", waiting.user, ""]


@pytest.mark.parametrize("name", having("is_answer"))
def test_a_right_answer_counts_in_words_and_a_wrong_one_is_final(name):
    task = cases(name)[0]
    (last,) = until(task, "is_answer")
    ((argument, value),) = last.takes.items()
    assert task.is_solved(f"It is **{value.upper()}**.")
    assert not task.is_solved(f"It is {value}1.")
    call(task, last, **{argument: "7"})
    assert (task.is_over, task.is_solved(value)) == (True, False)


def test_a_number_may_be_written_as_people_write_it():
    task = cases("sales_report")[0]
    (last,) = until(task, "is_answer")
    assert task.is_solved(f"Sales came to ${int(last.takes['total']):,}.")


def solver(seen):
    """It knows the steps, and takes each value from the history."""
    system, request, *later = seen.items
    script = next(script for script in PROCEDURES.values() if system["content"].startswith(script.system))
    texts = [(item["role"], (item.get("content") or "").partition("<agent_status>")[0].strip()) for item in later]
    results = [text for role, text in texts if role == "tool"]
    answers = [text for role, text in texts if role == "user" and text]
    calls = [each["function"]["name"] for item in later for each in item.get("tool_calls") or []]
    done = {name: text for name, text in zip(calls, results, strict=True) if not text.startswith("Error")}
    known = values_in(script.request, request["content"])
    for step in script.steps:
        if step.only_if and step.only_if not in known.values():
            continue
        if step.user:
            if not answers:
                return Say(QUESTION)
            known |= values_in(step.user, answers[0])
            if "set_slots" in json.dumps(seen.body["tools"]) and "set_slots" not in done:
                return Say(calls=[ToolUse("set_slots", slots_for(script, answers[0], known))])
        elif step.tool in done:
            known |= values_in(json.dumps(step.gives), done[step.tool])
        else:
            return Say(calls=[ToolUse(step.tool, {name: known[value[1:]] for name, value in step.takes.items()})])
    return Say("Done.")


def values_in(template, text):
    return re.match(re.sub(r"\\\$(\w+)", r"(?P<\1>.+)", re.escape(template)), text).groupdict()


def slots_for(script, answer, known):
    asked = [name for name, slot in script.proxy["slots"].items() if "from_result" not in slot]
    return {name: known.get(name, not answer.startswith("No")) for name in asked}


@pytest.fixture
def provider():
    return StrictProvider(solver)


@pytest.fixture
def run(serve, provider, tmp_path):
    usual = ["--url", f"{serve(provider)}/v1", "--model", "any", "--procedures", "--cases", "2", "--seed", str(SEED)]

    def run(arm, *more):
        main([*usual, "--arms", arm, "--episodes", str(tmp_path / "out"), *more])
        return [json.loads(line)["arms"][arm] for line in (tmp_path / "out").read_text().splitlines()]

    return run


def test_each_is_solved_from_its_history_by_a_model_that_is_free_to_talk(run, provider):
    assert [(each["solved"], each["hidden_rounds"]) for each in run("direct")] == [(True, 0)] * 2 * len(PROCEDURES)
    assert not any("tool_choice" in seen.body for seen in provider.seen)


def test_a_tuning_seed_leaves_out_what_is_held_out(run):
    assert len(run("direct", "--seed", "1", "--cases", "1")) == len(PROCEDURES) * 3 // 4


def test_replies_that_were_cut_are_counted(run, provider, tmp_path):
    provider.script = lambda seen: Say("First I will")
    memo = ["--kinds", "release", "--memo", str(tmp_path / "memo")]
    assert [each["cut_replies"] for each in run("direct", *memo)] == [0, 0]
    for file in (tmp_path / "memo").iterdir():
        file.write_text(file.read_text().replace(r"\"stop\"", r"\"length\""))
    assert [each["cut_replies"] for each in run("direct", *memo)] == [1, 1]


@pytest.mark.parametrize("name", PROCEDURES)
def test_its_flow_lets_the_solver_through_and_ends_with_it(run, provider, name):
    settings = json.loads(json.dumps(PROCEDURES[name].proxy)) | {"enforce": ["flows"], "refresh": "always"}
    (flow,) = settings["flows"].values()
    for table in (flow, *flow["steps"]):
        table.pop("always", None)
        table.pop("force", None)
    flow["starts_on"] = [flow["steps"][0]["tool"]]
    episodes = run("block", "--kinds", name, "--settings", json.dumps(settings))
    rounds_for_slots = int("serve_tools" in PROCEDURES[name].proxy)
    assert [(each["solved"], each["hidden_rounds"]) for each in episodes] == [(True, rounds_for_slots)] * 2
    last_blocks = [seen.items[-1]["content"] for seen in provider.seen if solver(seen).text == "Done."]
    assert len(last_blocks) == (0 if name in having("is_answer") else 2)
    assert all(re.search("is complete|has no step left|is cancelled", block) for block in last_blocks)


def test_the_finish_arm_adds_no_round_for_a_model_that_needs_none(run):
    expected = [(True, int("serve_tools" in script.proxy)) for script in PROCEDURES.values() for _ in range(2)]
    assert [(each["solved"], each["hidden_rounds"]) for each in run("finish")] == expected
