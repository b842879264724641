"""A commit goes where it can run only after a pass. Bash decides that, with stubs in place of every program."""

import random
import shutil
import subprocess
from itertools import product

import pytest

from tests.guards.desk import start
from tests.guards.test_written_rules import TESTS_FIRST, TOOLS, bash, begin, refusal

BASH = shutil.which("bash")
pytestmark = pytest.mark.skipif(not BASH, reason="needs bash")

# `T` is the tests, `C` the commit, `E` an edit of code, and `M` a command that may fail.
SCRIPTS = [
    "set -e; T; C", "set -euo pipefail; T; C", "set -e\nT\nM\nC", "set -o errexit; T; C", "set -x -e; T; C",
    "set -eu -o pipefail; T | tail; C", "set -e; T | tail; C", "set -e; set +e; T; C", "set -e; T; set +e; C",
    "set -e; set +o errexit; T; C", "set -e; T && true; C", "set -e; M && T; C",
    "set -e; T || true; C", "set -e; ! T; C", "set -e; T; E; C", "set -e; E; T; C", "T; set -e; C", "set -- -e; T; C",
    "M && set -e; T; C", "(set -e); T; C", "(set -e; T; C)", "(set -e; T; C) && true", "(set -e; T; true) && C",
    "set -e; (T; true); C", "set -e; { T; true; } || exit; C", "set -e; { T && true; }; C", "set -e; (T && true); C",
    "set -e; T & wait; C", "set -e; a=1; T >/dev/null; C", "set -e; eval 'set +e'; T; C",
    "f() { set +e; }; set -e; f; T; C", "set -e; for a in 1; do set +e; done; T; C",
    "set -e; for a in 1; do M; done; T; C", "set -eo pipefail; set +o pipefail; T | tail; C",
    "bash -c 'set -e; T; C'", "bash -ec 'T; C'", "bash -euo pipefail -c 'T | tail; C'", "set -e; bash -c 'T; C'",
    "bash -c 'set -e'; T; C", "set -e; bash -c T; C", "bash -c 'T || exit'; C", "if bash -ec 'T; M'; then C; fi",
    "if T; then C; fi", "if T\nthen\n  M\n  C\nfi", "if ! T; then C; fi", "if T; then M; else C; fi",
    "if ! T; then M; else C; fi", "if ! T; then exit 1; fi; C", "if T; then M; fi; C", "if T; then E; C; fi",
    "if T; then C; else E; fi", "if T && M; then C; fi", "if T || M; then C; fi", "if T; M; then C; fi",
    "if M; then true; elif T; then C; fi", "if T; then true; elif M; then C; fi", "if T | tail; then C; fi",
    "if M; then T || exit; fi; C", "set -e; if T; true; then C; fi", "if T; then :; else exit; fi; C",
    "T || exit 1; C", "T || { M; exit 1; }; C", "T || (exit 1); C", "T || M && exit; C", "T; C", "T && { M; C; }",
    "T && M || C", "M || T && C", "! T || C", "! T | tail || C", "! true | T && C", "true | T && C",
    "set -e; M | M | M && T; C", "set -o pipefail; ! M | { T; } | tail && C", "T && M | tail | tail && C",
    "T; if [ $? -eq 0 ]; then C; fi", "T; [ $? -ne 0 ] && exit; C", "T; M; [ $? = 0 ] && C", "T; [[ $? != 0 ]] && C",
    "T; a=1; [ $? = 0 ] && C", "T && for a in 1 2; do C; done", "T && for a in 1 2; do C; E; done",
    "for a in 1 2; do T && C; done", "case a in b) T || exit;; a) C;; esac", "T && f() { C; }; E; f",
    "bash -noprofile -c 'T; C'", 'bash -c "T; [ $? = 0 ] && C"', "set -e; command set +e; T; C",
]  # fmt: skip
COMMANDS = {"T": "pytest", "C": "git commit -m x", "E": "sed -i s/a/b/ a.py", "M": "other"}
STUBS = {
    "pytest": 'echo "tests $TESTS" >> log; exit $TESTS',
    "git": "echo commit >> log",
    "sed": "echo edit >> log",
    "other": "exit $OTHER",
    "tail": "",
}


def written(script):
    return script.translate(str.maketrans(COMMANDS))


@pytest.fixture
def commits_unchecked(tmp_path):
    (tmp_path / "bash").symlink_to(BASH)
    for name, body in STUBS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n")
        (tmp_path / name).chmod(0o700)

    def run(script):
        for tests, other in product("10", repeat=2):
            (log := tmp_path / "log").write_text("")
            environment = {"PATH": str(tmp_path), "TESTS": tests, "OTHER": other}
            subprocess.run([BASH, "-c", script], cwd=tmp_path, env=environment, input=b"", capture_output=True)
            latest = ""
            for line in log.read_text().splitlines():
                if line == "commit" and latest != "tests 0":
                    return True
                latest = latest if line == "commit" else line
        return False

    return run


def in_codex(w, number):
    return start(w, id=f"run-{number}", tools=TOOLS, headers={"user-agent": "codex_cli_rs/1"})


async def test_a_commit_is_refused_just_where_bash_may_run_it_without_a_pass(world, commits_unchecked):
    w = begin(world, TESTS_FIRST).world
    for number, script in enumerate(map(written, SCRIPTS)):
        assert bool(await refusal(in_codex(w, number), bash(script))) == commits_unchecked(script), script


def random_script(generator, depth):
    if not depth or generator.random() < 0.2:
        return generator.choice(["T", "T", "T", "M", "E", "C", "exit 1", "exit 0", "set -e", "set +e", "[ $? = 0 ]"])
    forms = ["@; @", "@ && @", "@ || @", "{ @; }", "(@)", "! ( @ )", "! M | @", "@ | tail", "for a in 1 2; do @; done"]
    forms += ["if @; then @; fi", "if @; then @; else @; fi", "if @; then @; elif @; then @; fi"]
    first, *rest = generator.choice(forms).split("@")
    return first + "".join(random_script(generator, depth - 1) + each for each in rest)


async def test_no_random_script_that_is_allowed_commits_without_a_pass(world, commits_unchecked):
    w, generator, allowed = begin(world, TESTS_FIRST).world, random.Random(1), 0
    for number in range(150):
        opening, joint = generator.choice(["", "set -e; ", "set -eo pipefail; "]), generator.choice([";", "&&", "||"])
        script = written(f"{opening}{random_script(generator, 2)} {joint} C")
        if not await refusal(in_codex(w, number), bash(script)):
            allowed += 1
            assert not commits_unchecked(script), script
    assert allowed > 10


@pytest.mark.parametrize("script", ["set -e; T; C", "(set -e; T; C)", "bash -ec 'T; C'", "T || exit; C"])
@pytest.mark.parametrize("sender", ["claude-cli/2", "a-gateway/1"])
async def test_claude_code_runs_a_script_where_set_e_does_nothing(world, commits_unchecked, script, sender):
    agent = start(begin(world, TESTS_FIRST).world, "messages", tools=TOOLS, headers={"user-agent": sender})
    script = written(script)
    assert bool(await refusal(agent, bash(script))) == commits_unchecked(f'eval "{script}" && true')


async def test_an_option_of_powershell_is_no_set_e(world):
    assert await refusal(begin(world, TESTS_FIRST), bash(f"pwsh -noprofile -Command '{written('T; C')}'"))


@pytest.mark.parametrize(("joint", "goes"), [("&&", True), (";", False)])
async def test_the_last_of_many_checks_counts_too(world, joint, goes):
    script = "".join(f"T test_{number}.py || exit; " for number in range(12)) + f"T test_last.py {joint} C"
    assert (not await refusal(begin(world, TESTS_FIRST), bash(written(script)))) == goes


async def test_a_script_too_deep_to_follow_is_refused(world):
    assert await refusal(begin(world, TESTS_FIRST), bash(written("( " * 900 + "T; C" + " )" * 900)))
