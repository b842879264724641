import pytest

from injectors.events import ModelReplied, UserSaid
from tests.injectors.working import Work


def test_a_job_is_called_running_only_when_the_last_result_says_so():
    work = Work().start("cd web && npm run dev").idle(3)
    assert work.line("jobs") == '"npm run dev" (id 7) started 30s ago, not seen to end'
    assert work.poll().line("jobs") == '"npm run dev" (id 7) running for 40s'
    assert not work.idle(21).line("jobs") and work["jobs"][0]["status"] == "unknown"


def test_in_a_long_run_a_job_waits_until_it_is_out_of_sight():
    server = Work().idle(8).start("npm run dev")
    assert [bool(server.idle().line("jobs")) for _ in range(4)] == [False, True, True, True]


@pytest.mark.parametrize(("command", "is_named"), [("npm run dev", True), ("make test", True), ("git fetch", False)])
def test_after_the_opening_a_job_is_named_whenever_the_work_is_wrapped_up(command, is_named):
    work = Work().idle(12).start(command)
    assert not any(work.idle().line("jobs") for _ in range(3))
    assert bool(work.run("git status").line("jobs")) == is_named
    assert bool(work.run("git diff").line("jobs")) == is_named


@pytest.mark.parametrize(
    ("steps", "words", "is_named"),
    [
        (8, "start the dev server", True),
        (8, "is npm still going?", True),
        (8, "run the formatter", False),
        (40, "start the dev server", True),
        (40, "upgrade npm and commit", False),
    ],
)
def test_the_user_brings_up_a_job(steps, words, is_named):
    work = Work().idle(12).start("npm run dev").idle(steps)
    work.state.fold([ModelReplied(), UserSaid(words)])
    assert work.line("jobs").endswith("not seen to end") == is_named


def test_only_a_bad_end_is_shown_and_only_briefly():
    assert not Work().start("make docs").poll(code=0).line("jobs")
    work = Work().start("make docs").poll(code=2)
    assert work.line("jobs") == '"make docs" (id 7) exited 2'
    assert not work.idle(3).line("jobs") and work["jobs"][0]["exit_code"] == 2


@pytest.mark.parametrize(
    ("tool", "key", "text", "outcome", "status"),
    [
        ("TaskStop", "task_id", "Stopped", "ok", "stopped"),
        ("TaskStop", "task_id", "No", "declined", "running"),
        ("job_kill", "shell_id", "Terminated", "returned", "stopped"),
        ("stop_bash", "shellId", "Done", "returned", "stopped"),
        ("BashOutput", "bash_id", "<status>killed</status>", "returned", "stopped"),
        ("job_output", "shell_id", "Status: completed\n\nbuilt", "returned", "exited"),
        ("write_stdin", "session_id", "Unknown process id 7", "failed", "unknown"),
        ("write_stdin", "session_id", "stdin is closed", "failed", "running"),
    ],
)
def test_what_a_poll_or_a_stop_tells(tool, key, text, outcome, status):
    assert Work().start("serve").call(tool, {key: "7"}, text, outcome=outcome)["jobs"][0]["status"] == status


def test_a_job_whose_start_was_not_seen_has_no_age():
    assert Work().poll().poll().line("jobs") == "id 7 running"


def test_polling_earns_no_fresh_block():
    work = Work(sections=("jobs",)).start("serve")
    assert work.state.block().gist == work.poll().idle().state.block().gist


@pytest.mark.parametrize(
    ("tool", "arguments", "text", "code", "status"),
    [
        ("bash", {"command": "kill -9 7"}, "", 0, "stopped"),
        ("bash", {"command": "kill -0 7"}, "", 0, "running"),
        ("bash", {"command": "kill 7"}, "kill: (7) - No such process", 1, "unknown"),
        ("process", {"action": "kill", "session_id": "7"}, "Killed.", None, "stopped"),
        ("get_terminal_output", {"id": "7"}, "", 1, "exited"),
        ("get_order", {"id": "7"}, '{"status": "completed"}', None, "running"),
        ("get_job", {"job_id": "7"}, '{"status": "succeeded"}', None, "exited"),
    ],
)
def test_other_ways_to_stop_a_job_or_ask_after_it(tool, arguments, text, code, status):
    assert Work().start("serve").call(tool, arguments, text, code)["jobs"][0]["status"] == status


def test_a_command_that_outlasted_its_call_goes_sooner_than_one_sent_to_the_background():
    assert not Work().start("bd list").idle(6).line("jobs")
    assert Work().call("Bash", {"command": "bd list", "run_in_background": True}, job="7").idle(6).line("jobs")


@pytest.mark.parametrize("on_purpose", [False, True])
def test_a_check_that_nobody_polls_is_soon_left_out(on_purpose):
    work = Work().idle(8).call("Bash", {"command": "make test | head -5", "run_in_background": on_purpose}, job="7")
    assert [bool(work.idle().line("jobs")) for _ in range(7)] == [False, True, True, True, True, False, False]
    assert work.poll().idle(2).line("jobs")
