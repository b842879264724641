"""The outcomes besides failed, and the causes that are quoted. Written for these tests, and model-labelled."""

import pytest

from injectors.calls.call import Call
from injectors.clients import Phrases
from injectors.clients.profile import Client
from injectors.options import StatusOptions, ToolOptions
from injectors.results import Result
from injectors.results.failure import Failure
from injectors.results.hints import hint_for
from injectors.results.verdict import judge
from tests.injectors.result_forms import TRACEBACK

PLAIN = ToolOptions()
RED = "F.\nFAILED t.py::test_a - assert 1 == 2\n1 failed, 1 passed in 0.02s"


def shell(command, text, flag=None):
    return Result(Call("1", "bash", {"command": command}, ""), text, flag, StatusOptions())


def tool(name, text, flag=None, options=PLAIN):
    return Result(Call("1", name, {}, ""), text, flag, StatusOptions(tools={name: options}))


def framed(state, output=""):
    return f"Chunk ID: 0a\nWall time: 0.1 seconds\nProcess {state}\nOriginal token count: 0\nOutput:\n{output}"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (framed("exited with code 0", "hi\n"), ("ok", "hi", 0, "")),
        (framed("exited with code 3"), ("failed", "", 3, "")),
        (framed("running with session ID 42", "Error: not yet"), ("running", "Error: not yet", None, "42")),
        ('{"chunk_id": "0a", "session_id": 42, "output": "hi"}', ("running", "hi", None, "42")),
        ('{"exit_code": 2, "output": "no\\n"}\n\n[A note.]', ("failed", "no", 2, "")),
        ('{"exit_code": 1, "output": "", "exit_code_meaning": "No matches"}', ("empty", "", 1, "")),
        ("<returncode>0</returncode>\n<output>\nhi\n</output>", ("ok", "hi", 0, "")),
        ("Command: ./run\nOutput: hi\nError: (none)\nExit Code: 0\nSignal: (none)", ("ok", "hi", 0, "")),
        ("no\n\nCommand exited with code 2", ("failed", "no", 2, "")),
        (
            '[{"query": "ls", "result": "a", "success": true},'
            ' {"query": "./run", "result": "[Command exited with code 2]\\nno", "success": false}]',
            ("failed", "a\nno", 2, ""),
        ),
        ("no\nExit code 2\n<system-reminder>\nGo on.\n</system-reminder>", ("failed", "no", 2, "")),
        ("hi", ("returned", "hi", None, "")),
    ],
)
def test_the_output_the_code_and_the_job_come_out_of_the_frame(text, expected):
    verdict = shell("./run", text)
    assert (verdict.outcome, verdict.output, verdict.exit_code, verdict.job) == expected


@pytest.mark.parametrize(
    "summary",
    [
        RED,
        "--- FAIL: TestA (0.00s)\nFAIL\nFAIL\texample.test/a\t0.1s",
        "Tests:       1 failed, 2 passed, 3 total\nTime: 1 s",
        "test result: FAILED. 1 passed; 1 failed",
        "  2 passing\n  1 failing",
        "Failed!  - Failed:     1, Passed:     2",
    ],
)
def test_a_red_summary_fails_only_where_nothing_else_speaks_for_the_command(summary):
    assert shell("make test", summary).outcome == "failed"
    assert shell("make test | tail", summary, False).outcome == "returned"
    assert shell("make test | tail", framed("exited with code 0", summary)).outcome == "returned"
    assert shell("tail old.log", summary).outcome == "returned"
    assert shell("tail old.log", framed("exited with code 0", summary)).outcome == "ok"
    assert tool("read_file", summary).outcome == "returned"


def test_what_a_command_prints_is_not_its_own_fate():
    assert shell("cat old.log", f"started\n{TRACEBACK}").outcome == "returned"
    assert shell("cat reply.json", '{"error": "no"}', False).outcome == "returned"
    assert shell('./run; echo "exit code: $?"', "exit code: 1", False).outcome == "returned"


@pytest.mark.parametrize(
    ("command", "code", "output", "outcome"),
    [
        ("cd src && rg old", 1, "", "empty"),
        ("pip list | grep -c torch", 1, "0", "empty"),
        ("diff a b", 1, "1c1\n< a\n> b", "empty"),
        ("test -f a && ./run", 1, "", "empty"),
        ("command -v jq", 1, "", "empty"),
        ("git -C app config --get user.name", 1, "", "empty"),
        ("git diff --exit-code", 1, "-a\n+b", "empty"),
        ("grep a b", 2, "grep: b: No such file or directory", "failed"),
        ("cd gone && rg old", 1, "bash: cd: gone: No such file or directory", "failed"),
        ("./run && grep a b", 1, "", "failed"),
        ("grep -q a b && ./run", 1, "it broke", "failed"),
        ("grep a b; ./run", 1, "", "failed"),
        ("set -e; ./run; grep a b", 1, "", "failed"),
        ("set -o pipefail; ./run | grep a", 1, "", "failed"),
        ("bin/test", 1, "", "failed"),
        ("git config user.name Ann", 1, "", "failed"),
    ],
)
def test_exit_1_is_an_answer_when_a_question_decides_it(command, code, output, outcome):
    assert shell(command, f"Exit code {code}\n{output}", True).outcome == outcome


@pytest.mark.parametrize(
    ("name", "text", "outcome"),
    [
        ("search_flights", "[]", "empty"),
        ("list_orders", '{"orders": [], "total": 0, "page": 1, "has_more": false}', "empty"),
        ("web_search", "No results found for 'owls'.", "empty"),
        ("query_company", "未找到相关结果", "empty"),
        ("list_orders", '{"orders": [1], "refunds": []}', "returned"),
        ("read_file", "[]", "returned"),
        ("get_payment", "Payment failed: the card has expired", "returned"),
        ("get_payment", "Lookup failed: no database", "failed"),
        ("send_mail", '{"sent": false}', "failed"),
        ("get_mail", '{"sent": false}', "returned"),
        ("set_lock", '{"locked": false}', "returned"),
        ("send_mail", '{"code": 200, "msg": "ok"}', "ok"),
        ("send_mail", '{"status": "pending_approval"}', "returned"),
        ("send_mail", "Error: timeout after 9s", "unknown"),
        ("send_mail", "请求超时", "unknown"),
        ("send_mail", "HTTP 504", "unknown"),
        ("send_mail", "ConnectTimeout: no route", "failed"),
        ("send_mail", "Error: timeout must be a number", "failed"),
        ("get_mail", "Error: timeout after 9s", "failed"),
        ("run_tests", "Error: timeout after 9s", "failed"),
        ("send_mail", '{"error": "Blocked by the outbound policy"}', "declined"),
        ("send_mail", "Error: permission denied", "failed"),
    ],
)
def test_a_tools_kind_decides_what_its_result_means(name, text, outcome):
    assert tool(name, text).outcome == outcome


@pytest.mark.parametrize(
    ("command", "outcome"),
    [("git push", "unknown"), ("npm run deploy", "unknown"), ("uv run pytest", "failed"), ("find / -name a", "failed")],
)
def test_a_command_that_timed_out_is_unknown_if_it_may_have_changed_something(command, outcome):
    verdict = shell(command, "Command timed out after 5 seconds")
    assert (verdict.outcome, verdict.failed) == (outcome, True)


def test_a_refusal_is_told_from_a_cancelled_call():
    assert tool("edit", "The user rejected this edit. The user said:\nnot yet", True).was_cancelled is False
    assert tool("edit", "<error>Skipped because an earlier call failed</error>", True).was_cancelled


def test_a_code_stated_at_both_ends_is_no_part_of_the_output():
    verdict = shell("./run", "exit status 3\nExit code 3")
    assert (verdict.output, verdict.failure.message) == ("", "")


def test_only_the_given_clients_phrases_count():
    client = Client(
        name="own",
        failure_openings=("oops",),
        declined_openings=("vetoed",),
        running_openings=("busy", r"spawned (\w+)"),
        exit_code_statements=(r"^~(\d+)~$",),
    )
    verdicts = [
        judge(text, None, PLAIN, phrases=Phrases([client])) for text in ("Oops", "Vetoed", "spawned a1", "x\n~0~")
    ]
    assert [verdict.outcome for verdict in verdicts] == ["failed", "declined", "running", "ok"]
    assert (verdicts[2].job, verdicts[3].output) == ("a1", "x")
    assert not judge("unsupported call: a", None, PLAIN, phrases=Phrases([client])).failed


@pytest.mark.parametrize(
    ("path", "text", "outcome"),
    [
        ("paid", '[{"type": "text", "text": "{\\"paid\\": true}"}]', "ok"),
        ("paid", 'Wall time: 1 seconds\nOutput:\n{"paid": true}', "ok"),
        ("paid", '{"success": true}', "returned"),
        ("paid", "Error: no", "failed"),
        ("state != 'held'", '{"state": "sent"}', "ok"),
        ("state != 'held'", '{"result": {"state": "held"}}', "returned"),
        ("state != 'held'", '{"error": "no"}', "failed"),
    ],
)
def test_success_when_alone_makes_a_success(path, text, outcome):
    assert tool("act", text, options=ToolOptions(success_when=path, success_patterns=("success",))).outcome == outcome


@pytest.mark.parametrize(
    ("output", "cause"),
    [
        (RED, "FAILED t.py::test_a - assert 1 == 2"),
        ("=== RUN   TestA\n    a_test.go:9: got 1\n--- FAIL: TestA (0.00s)\nFAIL", "TestA: got 1"),
        ("error: expected 2\n(fail) adds [0.1ms]\n 1 fail", "adds: error: expected 2"),
        ("[lint] $ vet\n[lint] a.go:3:1: unused x\n[lint] ERROR task failed", "a.go:3:1: unused x"),
        ("unknown flag: --x\n\nUsage: app\n  --fail  stop on error", "unknown flag: --x"),
        ('\x1b[31mthe disk is full\x1b[0m\nerror: script "a" exited with code 1', "the disk is full"),
        ("error: logged by a test\n 0 fail\nnothing to commit", "nothing to commit"),
        ('{"error": {"message": "no such page"}}', "no such page"),
        ("build\tpass\nlint\tpass", ""),
    ],
)
def test_the_cause_is_quoted_and_not_a_banner(output, cause):
    assert shell("./run", framed("exited with code 1", output)).failure.message == cause


@pytest.mark.parametrize(
    ("name", "text", "outcome"),
    [
        ("charge", '{"id": "ch_1", "status": "failed", "failure_message": "Card declined"}', "failed"),
        ("get_charge", '{"id": "ch_1", "status": "failed", "failure_message": "Card declined"}', "returned"),
        ("speak", '{"base_resp": {"status_code": 1004, "status_msg": "bad key"}}', "failed"),
        ("speak", '{"audio": "a", "base_resp": {"status_code": 0, "status_msg": "success"}}', "ok"),
        ("query", "(sqlite3.OperationalError) no such table: x", "failed"),
        ("query", "ORA-00942: table or view does not exist", "failed"),
        ("browser_click", "### Error\nTimeoutError: locator.click", "unknown"),
        ("browser_click", "### Result\nError: Ref e5 not found", "failed"),
        ("read_file", "### Error\n\nThe base class of all exceptions.", "returned"),
        ("book", "Sorry, something went wrong. Please try again.", "failed"),
        ("book", "There was an error booking your flight", "failed"),
        ("refund", "Hoàn tiền thất bại", "failed"),
        ("refund", "Gagal: saldo tidak cukup", "failed"),
        ("get_order_history", "Cancelled by user on 3 May", "returned"),
        ("get_order_history", "Cancelled by user.", "declined"),
    ],
)
def test_the_forms_of_payments_databases_and_browsers(name, text, outcome):
    assert tool(name, text).outcome == outcome


@pytest.mark.parametrize(
    ("command", "outcome"),
    [
        ("make build deploy", "unknown"),
        ("mvn test deploy", "unknown"),
        ("./gradlew clean test", "failed"),
        ("docker compose exec web pytest", "failed"),
        ("cargo nextest run", "failed"),
    ],
)
def test_a_command_that_timed_out_is_safe_to_repeat_only_if_all_its_tasks_are_checks(command, outcome):
    assert shell(command, "Exit code 143\nCommand timed out after 2m 0s").outcome == outcome


def test_the_words_of_an_assertion_earn_no_hint():
    assert hint_for("bash", Failure("HTTPError", "rate limit reached"), 1, ())
    assert not hint_for("bash", Failure("AssertionError", "expected a rate limit header"), 1, ())
