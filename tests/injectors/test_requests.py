"""Which of the user's requests the block quotes."""

import pytest

from injectors.events import HistoryCompacted, ModelReplied, UserSaid
from injectors.options import StatusOptions
from tests.injectors.driving import after, begin, chores, lines, todos
from tests.injectors.working import Work

SUMMARY = "This session is being continued from a previous conversation. Summary: we were on the parser."


def working_on(*events):
    work = Work()
    for event in events:
        work.state.fold([UserSaid(event) if isinstance(event, str) else event])
        if isinstance(event, str):
            work.idle(2)
    return work


def quoted(work):
    return "".join(line for line in work.state.block().text.splitlines() if "_request: " in line)


def test_an_open_request_is_quoted_once_just_after_a_compaction():
    work = working_on("Fix it")
    assert not any(quoted(work.idle()) for _ in range(12))
    work.state.fold([HistoryCompacted()])
    assert quoted(work) == 'first_request: "Fix it"'
    assert not quoted(work.idle())


def test_a_block_that_replaces_a_kept_one_does_not_withdraw_the_request_at_once():
    work = working_on("Fix it", HistoryCompacted())
    assert "Fix it" in work.idle(9).state.block(replaces=True).text
    assert "Fix it" not in work.idle().state.block(replaces=True).text


@pytest.mark.parametrize(("outcome", "is_quoted"), [("returned", False), ("declined", True)])
def test_an_approved_plan_settles_the_request(outcome, is_quoted):
    work = working_on("Plan a fix").call("ExitPlanMode", {"plan": "Rewrite it"}, outcome=outcome)
    work.state.fold([HistoryCompacted()])
    assert bool(quoted(work)) == is_quoted


def test_a_request_that_the_compaction_kept_is_not_quoted():
    work = working_on("Fix it").idle(2)
    work.state.fold([HistoryCompacted()])
    work.state.view.recent_events = lambda: [UserSaid("Fix it")]
    assert not quoted(work)


def test_the_whole_bar_quotes_it_once_it_lies_back(monkeypatch):
    monkeypatch.setattr(StatusOptions, "whole_bar", True)
    work = working_on("Fix it")
    assert not quoted(work)
    assert quoted(work.idle(4)) == 'first_request: "Fix it"'


@pytest.mark.parametrize(
    "words",
    ["1+2", "B.", "both", "the second one", "yes, let's go with A", "Great, thanks!", "继续", "Keep going until done."],
)
def test_a_choice_or_a_nudge_is_no_request_and_revives_no_answered_one(words):
    assert not quoted(working_on("Fix it", ModelReplied(), words, HistoryCompacted()))
    assert quoted(working_on("Fix it", words, HistoryCompacted())) == 'first_request: "Fix it"'


def test_an_answered_request_stays_finished_when_the_client_sets_the_model_going():
    work = working_on("Fix it", ModelReplied()).idle(2)
    work.state.fold([HistoryCompacted()])
    assert not quoted(work)


@pytest.mark.parametrize(
    "words",
    ["stop", "commit", "continue with the docs", "yes, but not the tests", "好的，先提交"],  # noqa: RUF001
)
def test_a_short_request_is_one_all_the_same(words):
    assert quoted(working_on("Fix it", ModelReplied(), words, HistoryCompacted())) == f'latest_request: "{words}"'


def test_an_aside_is_never_quoted_without_its_task():
    work = working_on("Fix it", "the logo is ugly", HistoryCompacted())
    assert quoted(work) == 'first_request: "Fix it"; latest_request: "the logo is ugly"'
    assert not quoted(working_on("Fix it", *(f"remark {each}" for each in "wxyz"), HistoryCompacted()))


@pytest.mark.parametrize("ending", ["none", "answer", "plan"])
async def test_a_request_outlasts_a_compaction_only_if_it_was_still_being_worked_on(world, ending):
    agent = begin(world, "messages")
    for move in [*chores(7), todos("completed" if ending == "plan" else "pending")]:
        await agent.step(*move)
    await agent.send("Done.") if ending == "answer" else await agent.step("read", {"path": "last"})
    agent.history.clear()
    block = await after(agent.user(SUMMARY))
    assert bool(lines(block, "first_request")) == (ending == "none")
