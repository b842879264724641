"""Results that look like failures and are what the call asked for."""

import pytest

from injectors.calls.call import Call
from injectors.options import ToolOptions
from injectors.results.verdict import judge
from tests.injectors.driving import after, begin, lines


def framed(status, output=""):
    return f"Chunk ID: a1\nWall time: 1 seconds\nProcess {status}\nOutput:\n{output}"


def call(tool, **arguments):
    return Call("c", tool, arguments, "")


async def test_ctrl_c_stops_a_job_and_is_no_failure(world):
    start = ("exec_command", {"cmd": "npm run dev"}, framed("running with session ID 7"))
    stop = ("write_stdin", {"session_id": 7, "chars": "\x03"}, framed("exited with code 130"))
    block = await after(begin(world), start, stop)
    assert "failed" not in block and not lines(block, "error") and not lines(block, "jobs")


@pytest.mark.parametrize(
    ("chars", "code", "output", "failed"),
    [
        ("\x03", 1, "^CKeyboardInterrupt", False),
        ("", 130, "^C", False),
        ("\x03", 2, "no such module", True),
        ("", 130, "", True),
    ],
)
def test_an_interruption_must_be_evident(chars, code, output, failed):
    text = framed(f"exited with code {code}", output)
    assert judge(text, None, ToolOptions(), call("write_stdin", chars=chars)).failed == failed


@pytest.mark.parametrize(
    ("chars", "quoted"), [("\x03", "^C"), ("q\x1b", "q^["), ("\n", "\\n"), ("sk-a1\x00" + "a1" * 20, "[redacted]")]
)
def test_control_characters_can_be_seen_in_quoted_arguments(chars, quoted):
    assert call("write_stdin", chars=chars).brief(80) == f'{{"chars": "{quoted}"}}'


@pytest.mark.parametrize(
    ("command", "text", "is_error", "failed"),
    [
        ("cat error.log", "Error: disk full", None, False),
        ("cat error.log", "Error: disk full\nExit code: 0", None, False),
        ("tail -5 logs/web", 'Traceback (most recent call last):\n  File "a.py", line 1\nKeyError: 1', None, False),
        ("cat error.log", "building\nexit code 2", False, False),
        ("cat error.log", "cat: error.log: No such file or directory", None, True),
        ("cat error.log", "Error: command timed out", None, True),
        ("cat error.log", "Exit code 1", None, True),
        ("cat error.log", "Error: no sandbox", True, True),
        ("./run; cat error.log", "Error: disk full", None, True),
    ],
)
def test_a_log_that_is_printed_tells_of_other_failures(command, text, is_error, failed):
    assert judge(text, is_error, ToolOptions(), call("Bash", command=command)).failed == failed
