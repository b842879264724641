"""A client may compact before it sends the last calls' results. What they could have changed is then not claimed."""

import pytest

from injectors.calls import Call
from injectors.events import HistoryCompacted, ModelReplied
from tests.injectors.working import Work

LOOK = ("bash", {"command": "git status"})


def compacted_during(work, tool, arguments):
    work.state.fold([ModelReplied(), Call("missed", tool, arguments, "missed"), HistoryCompacted()])
    return work


@pytest.mark.parametrize(("call", "is_told"), [(("bash", {"command": "pytest | tail -9"}), False), (LOOK, True)])
def test_a_red_check_may_have_passed(call, is_told):
    work = compacted_during(Work().run("pytest", "1 failed in 0.1s", 1).edit(), *call)
    assert bool(work.run("git status").line("checks")) == is_told
    assert "failed" in work.run("pytest", "1 failed in 0.1s", 1).idle(3).line("checks")


@pytest.mark.parametrize(
    ("call", "since"),
    [
        (("Edit", {"file_path": "/app/b.py"}), "code edited since"),
        (("bash", {"command": "pytest -q"}), ""),
        (LOOK, "2 edits since"),
    ],
)
def test_the_edits_since_a_check_may_be_more_or_checked(call, since):
    work = compacted_during(Work().run("pytest", "1 passed in 0.1s").edit(), *call)
    assert work.edit().run("git status").line("checks").partition(", ")[2] == since


@pytest.mark.parametrize(("call", "cwd"), [(("bash", {"command": "cd .."}), None), (LOOK, "/app/sub")])
def test_the_shell_may_have_moved(call, cwd):
    work = Work(tools={"bash": {"shell_persists": True}}).run("cd sub")
    assert compacted_during(work, *call)["environment"].get("cwd") == cwd


@pytest.mark.parametrize(("call", "status"), [(("TaskStop", {"task_id": "7"}), "unknown"), (LOOK, "running")])
def test_a_job_may_have_ended(call, status):
    assert compacted_during(Work().start("npm run dev"), *call)["jobs"][0]["status"] == status


def test_a_retry_may_have_worked():
    work = Work().call("book", {"seat": "4A"}, "Error: busy", outcome="failed").idle()
    assert work.line("error")
    assert not compacted_during(work, "book", {"seat": "4B"}).line("error")
