"""Every runner's record, by its own examples. They were written by a model after the real forms: model-labelled."""

import re
import shutil
import subprocess
import sys

import pytest

from injectors.calls import Call
from injectors.checks.runners import RUNNERS
from injectors.checks.runners.record import NEVER
from injectors.options import StatusOptions
from injectors.results import Result
from tests.support.servers import ROOT


def commands_of(runner):
    """Each name and alias with each option that it needs, and a task that could run it."""
    if runner.kind == "any":
        return [f"{name} test" for name in names_of(runner.programs[0])]
    own = [f"{name} {need}" for each in runner.programs for name in names_of(each) for need in each.needs.split(" ")]
    return [*own, "make ci"]


def names_of(program):
    return filter(None, f"{program.names}, {program.aliases}".split(", "))


def read(command, output):
    """Behind `tail` the exit code says nothing, so the output alone decides."""
    result = Result(Call("c", "Bash", {"command": f"{command} 2>&1 | tail"}, "d"), output, False, StatusOptions())
    evidence = result.evidence_of(result.checks)
    [conclusion] = result.conclusions_of(result.checks, evidence)
    return result, evidence, conclusion.outcome


def examples(*phrases):
    return [phrase[1] for phrase in phrases if phrase != NEVER]


@pytest.mark.parametrize("family", RUNNERS)
def test_a_runner_is_read_from_its_examples(family):
    runner = RUNNERS[family]
    reds = examples(runner.summary, runner.red)
    assert reds and (runner.kind != "test" or NEVER not in (runner.summary, runner.green))
    for command in commands_of(runner):
        for red in reds:
            _, evidence, outcome = read(command, red)
            assert (outcome, evidence.signs[family]) == ("failed", "r"), (command, red)
        for green in examples(runner.green):
            result, evidence, outcome = read(command, green)
            assert (outcome, evidence.signs[family], result.is_red) == ("passed", "g", False), command
        for failing in examples(runner.failing):
            [name] = read(command, f"{failing}\n{reds[0]}")[1].failing[family]
            assert re.fullmatch("(?:test_?)?adds", name, re.I), command
        assert read(command, "...")[2] == "unknown", command
    command = commands_of(runner)[0]
    for summary in examples(runner.summary):
        assert read(command, summary)[0].is_red
    for empty in examples(runner.empty):
        _, evidence, outcome = read(command, empty)
        assert evidence.nothing_tested and outcome == "unknown"
    for compiler in filter(None, [runner.compiler]):
        assert read(command, RUNNERS[compiler].red[1])[2] == "failed"


@pytest.mark.parametrize("family", [family for family, runner in RUNNERS.items() if runner.message != NEVER])
def test_a_failure_quotes_the_message_beside_its_test(family):
    runner = RUNNERS[family]
    output = "\n".join(examples(runner.message, runner.failing, runner.message, runner.summary))
    failure = Result(Call("c", "Bash", {"command": "make test"}, "d"), output, True, StatusOptions()).failure
    assert re.search("adds: .*expected 1 to be 2$", failure.message, re.I)


@pytest.mark.parametrize("prefix", ["[test] ", "web:test: ", "@app/web test: ", "api-1  | ", "web  | ", "web.1 | "])
@pytest.mark.parametrize("summary", [RUNNERS["deno"].summary[1], "[  FAILED  ] 1 test, listed below:"])
def test_a_log_prefix_is_taken_off_and_a_summary_that_looks_like_one_is_not(prefix, summary):
    for output in (summary, prefix + summary):
        result, _, outcome = read("npm test", output)
        assert result.is_red and outcome == "failed"


def test_a_runner_is_one_file_and_one_line(tmp_path):
    manual = (ROOT / "docs/extending.md").read_text("utf-8")
    shutil.copytree(ROOT / "injectors", tmp_path / "injectors")
    runners = tmp_path / "injectors/checks/runners"
    (runners / "lua.py").write_text(re.search(r"## A test runner.*?```python\n(.*?)```", manual, re.S)[1], "utf-8")
    listed = (runners / "__init__.py").read_text("utf-8").replace("RUNNERS = {\n", "RUNNERS = {\n    **lua.RUNNERS,\n")
    (runners / "__init__.py").write_text("from injectors.checks.runners import lua\n" + listed, "utf-8")
    script = """
from tests.injectors import test_check_runners as these, working

these.test_a_runner_is_read_from_its_examples("busted")
busted = these.RUNNERS["busted"]
work = working.WholeBarWork().run("busted | tail", busted.failing[1] + "\\n" + busted.summary[1])
print(work.run("busted --filter x", busted.green[1]).line("checks"))
"""
    line = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    assert line.startswith(b'"busted" failed at step 1 (adds);')
