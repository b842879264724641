import pytest
from hypothesis import given
from hypothesis import strategies as st

from injectors.calls import Call
from injectors.options import ToolOptions
from injectors.results.failure import describe
from injectors.results.verdict import judge
from tests.injectors.driving import after, begin
from tests.injectors.result_forms import EXIT_CODES, FAILURES, NODE_TRACE, SUCCESSES, TRACEBACK
from tests.support.agent import everywhere

PLAIN = ToolOptions()


@pytest.mark.parametrize("text", FAILURES)
def test_a_failure_is_caught_without_a_flag(text):
    assert judge(text, None, PLAIN).failed


@pytest.mark.parametrize("text", SUCCESSES)
def test_a_success_is_not_taken_for_a_failure(text):
    assert not judge(text, None, PLAIN).failed


@pytest.mark.parametrize("form", EXIT_CODES.values(), ids=EXIT_CODES)
def test_an_exit_code_decides(form):
    verdict = judge(form.replace("{}", "2"), None, PLAIN)
    assert (verdict.outcome, verdict.label) == ("failed", "exit 2")
    assert not judge(form.replace("{}", "0"), None, PLAIN).failed


def test_both_ends_of_a_long_result_are_read_and_its_middle_is_not():
    filler = "a line of output\n" * 5000
    assert judge(f"Exit code 1\n{filler}", None, PLAIN).failed
    assert judge(filler + TRACEBACK, None, PLAIN).failed
    assert not judge(f"{filler}{TRACEBACK}\nExit code 1\n{filler}", None, PLAIN).failed


@pytest.mark.parametrize(
    ("text", "flag", "failed"),
    [
        ("all fine", True, True),
        ("Error: the first line of a log", False, False),
        (TRACEBACK, False, False),
        ('{"error": "no such order"}', False, True),
        ('{"returncode": 1}', False, True),
        ("Task not found", False, True),
    ],
)
def test_a_flag_outweighs_a_form_but_false_does_not_hide_a_code_or_an_error_object(text, flag, failed):
    assert judge(text, flag, PLAIN).failed is failed


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (TRACEBACK, ("ValueError", "bad month", "app/dates.py:4 in parse")),
        (TRACEBACK.replace("ValueError: bad month", "StopIteration"), ("StopIteration", "", "app/dates.py:4 in parse")),
        (NODE_TRACE, ("TypeError", "x is not a function", "parse (/app/dates.js:4:9)")),
        ("Exit code 2\nls: cannot access 'a'\ntotal 0", ("exit 2", "ls: cannot access 'a'", "")),
        ("Exit code 1\n    except KeyError: pass\nno match", ("exit 1", "no match", "")),
        ("Exit code 1\napp.errors.NotReady: later", ("NotReady", "later", "")),
        (
            "boom\n[The command completed with exit code 1.]\n[Command finished with exit code 1]",
            ("exit 1", "boom", ""),
        ),
        ('{"returncode": 1, "output": ""}', ("exit 1", "", "")),
        ("HTTP 429: slow down", ("HTTP 429", "slow down", "")),
        ('{"status": 503, "error": "UpstreamError: busy"}', ("HTTP 503", "busy", "")),
        ('{"error": {"code": "x", "message": "no such order"}}', ("", "no such order", "")),
        ("The tool call returned the following error:\nno such page", ("", "no such page", "")),
        (
            "InputValidationError: see below:\n`path` is missing",
            ("InputValidationError", "see below: `path` is missing", ""),
        ),
    ],
)
def test_a_failure_has_its_class_its_message_and_its_innermost_frame(text, expected):
    failure = describe(judge(text, None, PLAIN))
    assert (failure.label, failure.message, failure.frame) == expected


@given(
    st.lists(st.sampled_from([*FAILURES, *SUCCESSES, *EXIT_CODES.values(), "\n", "A" * 900]) | st.text(), max_size=4)
)
def test_any_flagged_text_is_described_in_one_short_line(pieces):
    failure = describe(judge("".join(pieces), True, PLAIN))
    assert len(f"{failure.label} {failure.message} {failure.frame}".splitlines()) == 1
    assert len(failure.label + failure.message + failure.frame) <= 380


@everywhere
async def test_null_errors_zero_counts_and_source_code_are_successes(world, dialect):
    agent = begin(world, dialect, refresh="always")
    results = ['{"error":null}', '{"failed":0}', "def f():\n    raise ValueError('x')", '{"error":"no"}']
    block = await after(agent, *(("read", {"n": number}, result) for number, result in enumerate(results)))
    assert "tools: read 4 (1 failed)" in block


async def test_the_flag_on_the_wire_is_a_failure(world):
    agent = begin(world, "messages", refresh="always")
    await agent.step(result="looks fine")
    agent.history[-1]["content"][0]["is_error"] = True
    assert "tools: read 1 (1 failed)" in await after(agent)


async def test_config_adds_patterns_for_one_tool(world):
    agent = begin(world, tools={"pay": {"failure_patterns": ["^DECLINED"]}, "logs": {"success_patterns": ["^Error"]}})
    await after(agent, ("pay", {}, "DECLINED"), ("read", {}, "DECLINED"), ("logs", {}, "Error: an old entry"))
    failures = {name: tally["failures"] for name, tally in (await agent.state())["tools"].items()}
    assert failures == {"pay": 1, "read": 0, "logs": 0}


RECORD = "x : Fehler\n+ x\n+ ~\n    + CategoryInfo : NotSpecified: (:) []\n    + FullyQualifiedErrorId : {}\n"


@pytest.mark.parametrize(
    ("tool", "command", "text", "failed"),
    [
        ("run_code", "", "hello\n== run ==\nExit code: 3\nPeak memory: 9 MB\nCPU: 0.1 s\n=====", True),
        ("run_code", "", "Sandbox: s1\nExit code: 3\n" + "a line of output\n" * 20, True),
        ("run_code", "", "hello\nExit code: 0\nPeak memory: 9 MB", False),
        ("get_run", "", "Name: nightly\nExit code: 3\nOwner: ops", False),
        ("bash", "cat run.yaml", "name: nightly\nexit_code: 3\nowner: ops", False),
        ("bash", "x", RECORD.format("PathNotFound,Microsoft.PowerShell.Commands.GetItemCommand"), True),
        ("bash", "git push", RECORD.format("NativeCommandError"), False),
        ("bash", "x", "x: \nLine |\n   2 |  x\n     |  ~\n     | Der Pfad fehlt.", True),
        ("bash", "Get-Item a", "Get-Item: Cannot find path 'a' because it does not exist.", True),
        ("bash", "git push", "To origin\nerror: failed to push some refs", True),
        ("bash", "./report", "Rows: 3\nError: none", False),
        ("bash", "tail notes.txt", "We saw this:\nfatal: bad object", False),
    ],
)
def test_what_ran_decides_which_endings_are_failures(tool, command, text, failed):
    assert judge(text, None, PLAIN, Call("", tool, {"command": command}, "")).failed == failed
