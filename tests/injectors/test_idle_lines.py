"""In a long run a line stays out while it would only repeat what the model is busy with."""

import pytest

from injectors.events import HistoryCompacted, ModelReplied, RequestEnded, UserSaid
from tests.injectors.driving import todos
from tests.injectors.working import WholeBarWork, Work

RED = "node_modules/shop: TypeError: applyDiscount is not a function\n1 failed in 0.1s"


def read(work, text):
    return work.call("read", {"path": "/app/prices.js"}, text)


@pytest.mark.parametrize(
    ("text", "is_named"), [("function applyDiscount() {}", False), ("throw TypeError", True), ("node_modules", True)]
)
def test_a_red_check_waits_while_the_model_reads_code_that_the_failure_names(text, is_named):
    work = Work().idle(12).run("pytest", RED, 1)
    assert bool(read(read(read(work, text), text), text).line("checks")) == is_named
    assert work.idle(3).line("checks") and read(work, text).run("git commit -am x").line("checks")


def test_reading_the_same_code_for_a_new_request_does_not_hide_a_red_check():
    work = Work().idle(12).run("pytest", RED, 1)
    work.state.fold([ModelReplied(), UserSaid("Explain the prices")])
    assert read(work, "function applyDiscount() {}").line("checks")


@pytest.mark.parametrize(("outcome", "is_named"), [("ok", False), ("empty", True)])
def test_an_old_pass_waits_after_a_search_with_hits(outcome, is_named):
    work = Work().idle(12).run("pytest").edit().idle(3)
    assert bool(work.run("rg total lib", outcome=outcome).line("checks")) == is_named


def test_an_edit_of_a_pipeline_brings_up_no_pass_but_is_not_green():
    work = Work().run("pytest").edit("/app/.github/workflows/ci.yml").run("git status")
    assert not work.line("checks") and not work.state.view.slices["checks"].is_green
    assert work.edit().run("git diff").line("checks") == '"pytest" passed at step 1, 2 edits since'


@pytest.mark.parametrize("code", [0, 1])
@pytest.mark.parametrize(
    ("script", "ending"),
    [
        ("ruff format .", "1 edit since"),
        ("echo a > b.py", "2 edits since"),
        ("echo a > README.md", "code edited since"),
        ("sed -i s/a/b/ b.py c.py", "code edited since"),
    ],
)
def test_edits_have_a_number_only_where_it_is_plain(code, script, ending):
    work = Work().run("pytest", code=code).edit().run(script).run("git status")
    assert work.line("checks").endswith(f"at step 1, {ending}")
    assert work.run("pytest", code=code).edit().run("git diff").line("checks").endswith("1 edit since")


@pytest.mark.parametrize(("kind", "is_in_doubt"), [("general-purpose", True), ("Explore", False)])
def test_a_plan_says_that_a_sub_agent_may_have_moved_it_on(kind, is_in_doubt):
    work = Work().idle(12).call(*todos("in_progress", "pending")).call("Task", {"subagent_type": kind}, "Done")
    work.state.fold([HistoryCompacted()])
    assert work.line("todos").startswith("0 of 2 done") and ("sub-agent" in work.line("todos")) == is_in_doubt
    work.call(*todos("completed", "pending")).state.fold([HistoryCompacted()])
    assert work.line("todos") == "1 of 2 done"


def test_a_plan_made_after_looking_around_waits_for_more_than_a_missed_edit():
    work = Work().idle(3).call(*todos("in_progress", "pending"))
    assert not work.line("todos") and not work.idle().edit(outcome="failed").line("todos")
    assert work.run("./deploy", "Oops", 1).line("todos") == "0 of 2 done"


@pytest.mark.parametrize(("statuses", "is_told"), [(["in_progress", "pending"], True), (["in_progress"], False)])
def test_a_long_last_item_earns_no_advice_to_update_the_plan(statuses, is_told):
    assert bool(Work().call(*todos(*statuses)).idle(15).line("alert")) == is_told


def test_a_directory_that_the_call_spelt_out_is_told_once_out_of_sight():
    work = Work(tools={"bash": {"shell_persists": True}}).idle(12).run("cd /app/web && ls")
    assert [work.line("cwd"), work.idle().line("cwd"), work.idle().line("cwd")] == ["", "", "/app/web"]
    assert not work.run("cd /app/lib").run("cd /app").idle().line("cwd")


@pytest.mark.parametrize(("events", "is_told"), [([], True), ([UserSaid("And the docs")], False)])
def test_a_run_is_not_long_after_a_request_of_unknown_time(events, is_told):
    work = Work().idle(13)
    work.state.view.started_at, work.state.view.now = 1000, 5000
    work.state.fold([ModelReplied(), *events, RequestEnded()])
    assert bool(work.line("time")) == is_told


@pytest.mark.parametrize(
    ("label", "leave"),
    [
        ("checks", lambda work: work.run("pytest", RED, 1).idle(40)),
        ("checks", lambda work: work.run("pytest").edit().edit().edit()),
        ("jobs", lambda work: work.start("npm run dev").idle(3)),
        ("error", lambda work: work.call("book", {"seat": "1A"}, "Taken", outcome="failed").idle(10)),
    ],
)
def test_a_compaction_recalls_what_is_unsettled(label, leave):
    work = leave(Work().idle(12))
    assert not work.line(label)
    work.state.fold([ModelReplied(), HistoryCompacted()])
    assert work.line(label)


def test_a_commit_of_a_sub_agents_edit_brings_up_the_pass_that_it_outdated():
    def reported(words):
        return Work().idle(12).run("pytest").call("Task", {"subagent_type": "general-purpose"}, words)

    work = reported("I fixed src/a.py.").idle(3)
    assert not work.line("checks")
    assert work.run("git add -A").line("checks") == '"pytest" passed at step 13, code edited since'
    assert not work.run("pytest").idle(3).run("git add -A").line("checks")
    assert not reported("Nothing needs a change.").run("git add -A").line("checks")


def test_a_fresh_lint_does_not_stand_for_an_outdated_type_check():
    work = Work().idle(12).run("mypy .").run("ruff check").run("pytest").edit().edit().run("pytest")
    assert (
        work.line("checks")
        == '"mypy ." passed at step 13, 2 edits since; "ruff check" passed at step 14, 2 edits since'
    )
    assert work.run("ruff check").run("git add -A").line("checks") == '"mypy ." passed at step 13, 2 edits since'


@pytest.mark.parametrize(
    ("command", "is_named"),
    [("git restore a.py", False), ("git reset --hard", False), ("git stash", False), ("git rebase main", True)],
)
def test_an_edit_that_git_may_have_undone_outdates_no_pass(command, is_named):
    work = Work().idle(12).run("pytest").edit().run(command).idle(3)
    assert bool(work.run("git status").line("checks")) == is_named
    assert "code edited since" in work.edit().run("git status").line("checks")
    assert bool(WholeBarWork().run("pytest").edit().run(command).line("checks")) == is_named


def test_reverting_a_file_that_was_checked_outdates_the_pass():
    work = Work().idle(12).edit().run("pytest").run("git restore a.py").idle(3)
    assert "code edited since" in work.run("git status").line("checks")


@pytest.mark.parametrize(
    ("description", "report", "is_named"),
    [
        ("Run the tests", "All 12 pass.", False),
        ("Code review of the branch", "Files changed:\n- a.py", False),
        ("Address the review", "Files changed:\n- a.py", True),
    ],
)
def test_a_sub_agent_that_only_tests_or_reviews_outdates_no_pass(description, report, is_named):
    work = Work().idle(12).run("pytest").edit().call("Task", {"description": description}, report)
    assert bool(work.idle(3).run("git add -A").line("checks")) == is_named


@pytest.mark.parametrize(("types", "is_named"), [("tsc --noEmit", False), ("npm run typecheck", True)])
def test_a_task_may_check_types_that_have_no_task_of_their_own(types, is_named):
    work = Work().idle(12).run(types).edit().run("npm run build").idle(3)
    assert bool(work.run("git add -A").line("checks")) == is_named
