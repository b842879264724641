import pytest

from injectors.calls.call import Call
from injectors.events import ModelReplied, ToolReturned, UserSaid
from injectors.sections.checks import names_its_failures
from tests.injectors.driving import after, begin, chores, lines
from tests.injectors.runner_outputs import GO_GREEN, GO_RED, JEST_GREEN, JEST_RED, PYTEST_GREEN, PYTEST_RED
from tests.injectors.working import WholeBarWork, Work
from tests.support.agent import everywhere

PASSED, FAILED, UNKNOWN = "passed", "failed", "unknown"


@everywhere
async def test_a_red_run_behind_a_pipe_stays_in_the_block_until_it_passes(world, dialect):
    agent = begin(world, dialect, mode="replace")
    test = ("bash", {"command": "pytest -q 2>&1 | tail"})
    block = await after(agent, (*test, PYTEST_RED), ("edit", {"path": "a.py"}, "Done"), *chores(9))
    assert lines(block, "checks") == ['"pytest -q" failed at step 1 (test_add), 1 edit since']
    assert not lines(await after(agent, (*test, PYTEST_GREEN)), "checks")


@pytest.mark.parametrize(
    ("command", "red", "failing", "green"),
    [
        ("uv run --with rich python -m pytest -q", PYTEST_RED, ["test_add"], PYTEST_GREEN),
        ("docker compose -f dev.yml exec -T web pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
        ("env A=1 timeout -k 5 60 .venv/bin/pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
        ("hush pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
        ("tox -e py312", PYTEST_RED, ["test_add"], PYTEST_GREEN + "\n  congratulations :) (2.1 seconds)"),
        ("just test", PYTEST_RED, ["test_add"], PYTEST_GREEN),
        ("make -j 4 test", GO_RED + "\nmake: *** [Makefile:3: test] Error 1", ["TestAdd"], GO_GREEN),
        ("time go test -race ./...", GO_RED, ["TestAdd"], GO_GREEN),
        ("yarn jest src", JEST_RED, ["adds"], JEST_GREEN),
        ("npx -y vitest run", " \x1b[31mFAIL\x1b[0m  a.test.ts > calc > adds", ["adds"], "  Tests  3 passed (3)"),
        ("cargo +nightly test", "test result: FAILED.", [], "test result: ok. 3 passed\ntest result: ok. 0 passed"),
        ("./mvnw -B clean test", "[INFO] BUILD FAILURE", [], "[INFO] BUILD SUCCESS"),
        ("mise run lint", "[lint:go] 2 issues:\n[lint:go] ERROR task failed", [], "[lint:go] 0 issues."),
    ],
)
def test_a_wrapped_runner_is_read_from_its_output_alone(command, red, failing, green):
    work, piped = Work(), f"{command} 2>&1 | tail -20"
    [check] = work.run(piped, red)["checks"]
    assert (check["outcome"], check["failing"]) == (FAILED, failing)
    assert work.last.checks
    assert names_its_failures(work.last, work.state.view) == bool(failing)
    assert list(work.run(piped, "...").outcomes.values()) == [FAILED]
    assert not names_its_failures(work.last, work.state.view)
    assert list(work.run(piped, green).outcomes.values()) == [PASSED]


@pytest.mark.parametrize(
    ("script", "output", "code", "outcomes"),
    [
        ("tsc", "", 0, {"tsc": PASSED}),
        ("cd web && tsc", "Oops", 2, {"tsc": FAILED}),
        ("tsc | head", "", 0, {"tsc": UNKNOWN}),
        ("tsc || true", "", 0, {"tsc": UNKNOWN}),
        ("tsc; echo done", "done", 0, {"tsc": UNKNOWN}),
        ("tsc &", "", 0, {"tsc": UNKNOWN}),
        ('tsc; echo "rc=$?"', "rc=2", 0, {"tsc": FAILED}),
        ('tsc | tail; echo "rc=$?"', "rc=0", 0, {"tsc": UNKNOWN}),
        ('tsc | tail; echo "rc=${PIPESTATUS[0]}"', "rc=0", 0, {"tsc": PASSED}),
        ("tsc && echo fine || echo bad", "fine", 0, {"tsc": PASSED}),
        ("set -euo pipefail; tsc | tail", "", 0, {"tsc": PASSED}),
        ("(tsc && eslint .) | tail", "", 0, {"tsc": UNKNOWN, "eslint .": UNKNOWN}),
        ("bash -c 'tsc && echo a' | tail", "", 0, {"tsc": UNKNOWN}),
        ("if [ -f a ]; then tsc; fi", "", 0, {"tsc": UNKNOWN}),
        ("tsc && jest | tail", "", 0, {"tsc": PASSED, "jest": UNKNOWN}),
        ("tsc && jest", "a.ts(1,1): error TS2304: no", 2, {"tsc": FAILED}),
        ("tsc && jest", JEST_RED, 1, {"tsc": PASSED, "jest": FAILED}),
        ("tsc && jest", "Oops", 1, {"tsc": UNKNOWN}),
        ("pytest && git push", PYTEST_GREEN + "\nrejected", 1, {"pytest": PASSED}),
        ("pytest a && pytest b", f"{PYTEST_GREEN}\n{PYTEST_RED}", 1, {"pytest a": PASSED, "pytest b": FAILED}),
        ("pytest a && pytest b", PYTEST_RED, 1, {"pytest a": FAILED}),
        ("make lint test", "make: *** [Makefile:2: lint] Error 1", 2, {"make lint": FAILED}),
        ("mise run fmt && mise run lint", "a.go:1:1: bad\n[fmt] ERROR task failed", 1, {}),
        ("pip install . && pytest", "ERROR: no", 1, {}),
        ("cd nowhere && pytest", "bash: cd: nowhere: No such file or directory", 1, {}),
        ("pytest | tail", "bash: pytest: command not found", 0, {}),
        ("python -m pytest", "/usr/bin/python: No module named pytest", 1, {}),
        ("npm test", 'npm error Missing script: "test"', 1, {}),
        ("hush npm test", "unknown subcommand", 2, {}),
        ("timeout 5 pytest", "..", 124, {"pytest": UNKNOWN}),
        ("pytest -k zzz", "2 deselected in 0.01s", 5, {"pytest -k zzz": UNKNOWN}),
        ("go test -run Z", "ok  \tex.org/a\t0.1s [no tests to run]", 0, {"go test -run Z": UNKNOWN}),
        ("cargo test zzz", "test result: ok. 0 passed; 0 failed", 0, {"cargo test zzz": UNKNOWN}),
        ("go test ./... | head -2", GO_GREEN, 0, {"go test ./...": UNKNOWN}),
        ("go test ./... | head -20", GO_GREEN, 0, {"go test ./...": PASSED}),
        ("go test ./... | tail", "a.go:1:1: a fixture\n" + GO_GREEN, 0, {"go test ./...": PASSED}),
        ("pytest | tail", "ERROR app.py:12 a log line\n" + PYTEST_GREEN, 0, {"pytest": PASSED}),
        ("hush npm test | tail", "unknown subcommand", 0, {}),
        ("go test ./... | grep ok", GO_GREEN, 0, {"go test ./...": UNKNOWN}),
        ("ruff check a.py", "a.py:1:1: E902 No such file or directory\nFound 1 error.", 1, {}),
        ("tsc -p wbe", "error TS5058: The specified path does not exist: 'wbe'.", 1, {}),
        ("rtk vitest run", "PASS (6) FAIL (0)", 1, {"vitest run": FAILED}),
        ("rtk pytest | tail", "Pytest: 3 passed, 1 failed", 0, {"pytest": FAILED}),
        (
            "jest | tail",
            'Jest: "global" coverage threshold for lines (9%) not met: 7%\n' + JEST_GREEN,
            0,
            {"jest": FAILED},
        ),
        (
            "npm test | tail",
            "Tests  3 passed (3)\nERROR: Coverage for lines (7%) does not meet",
            0,
            {"npm test": FAILED},
        ),
        ("git stash && pytest; git stash pop", PYTEST_RED, 0, {}),
    ],
)
def test_only_what_the_result_shows_is_claimed(script, output, code, outcomes):
    assert Work().run(script, output, code).outcomes == outcomes


@pytest.mark.parametrize(
    "script",
    [
        "which pytest", "pip install pytest", "pytest --version", "pytest --collect-only", "grep -r 'go test' .",
        "npm install jest", "npm ci", "npm run dev", "npm run test:watch", "make clean", "cat log", "ruff format .",
        "git commit -m 'make test pass'", "cat > a.sh <<E\npytest\nE", "test -f a", "bun scripts/check.ts",
    ],
)  # fmt: skip
def test_other_commands_are_no_checks(script):
    assert not Work().run(script, PYTEST_RED)["checks"]


@pytest.mark.parametrize(
    ("tool", "flag", "outcome"), [("Bash", False, PASSED), ("Bash", None, UNKNOWN), ("sh", False, UNKNOWN)]
)
def test_a_silent_check_passed_where_the_shell_is_known_to_flag_every_failure(tool, flag, outcome):
    work = Work()
    work.state.fold([ModelReplied(), Call("c", tool, {"command": "tsc"}, "d"), ToolReturned("c", "", flag)])
    assert work.outcomes == {"tsc": outcome}


def test_no_test_is_named_where_two_runs_failed_in_one_output():
    checks = Work().run("pytest a; pytest b", f"{PYTEST_RED}\n{PYTEST_RED}", 1)["checks"]
    assert not any(check["failing"] for check in checks)
    assert [check["outcome"] for check in checks] == [FAILED, FAILED]


def test_a_declined_run_is_left_out_and_a_timed_out_one_is_unknown():
    assert not Work().run("pytest", "No", None, outcome="declined")["checks"]
    assert Work().run("pytest", "..", None, outcome="unknown").outcomes == {"pytest": UNKNOWN}


@pytest.mark.parametrize(
    ("first", "red", "second", "green", "clears"),
    [
        ("pytest a.py::t", PYTEST_RED, "python -m pytest -q --tb short", "", True),
        ("pytest tests/a.py -k add", PYTEST_RED, "uv run pytest tests/", "", True),
        ("pytest tests/a.py::test_add", PYTEST_RED, "pytest -k add", "", True),
        ("cd lib && pytest a.py", PYTEST_RED, "pytest /app/lib", "", True),
        ("pytest", PYTEST_RED, "pytest a.py", "", False),
        ("pytest", "FAILED t/a.py::test_add\n1 failed in 1s", "pytest t/a.py", PYTEST_GREEN, True),
        (
            "pytest",
            "FAILED t/a.py::test_add\nFAILED b.py::test_b\n2 failed in 1s",
            "pytest t/a.py",
            PYTEST_GREEN,
            False,
        ),
        ("pytest", "FAILED t/a.py::test_add\n1 failed in 1s", "pytest t/a.py::test_mul", PYTEST_GREEN, False),
        ("pytest", PYTEST_RED, "pytest t/a.py::test_add", PYTEST_GREEN, True),
        ("pytest", PYTEST_RED, "pytest -k add", PYTEST_GREEN, True),
        ("pytest", PYTEST_RED, "pytest -k 'not add'", PYTEST_GREEN, False),
        ("pytest", PYTEST_RED, "cd /other && pytest -k add", PYTEST_GREEN, False),
        ("cd web && tsc", "a.ts(1,1): error TS2304: no", "npm run check", "> web@1 check\n> tsc", True),
        ("cd /other && tsc", "a.ts(1,1): error TS2304: no", "npm run check", "> web@1 check\n> tsc", False),
        ("just lint", "Oops", "cd lib && just lint", "", True),
        ("npm test", JEST_RED, "cd web && npm test", JEST_GREEN, False),
        ("go test -c ./calc", "a.go:1:1: bad", "go test -run TestMul ./calc", GO_GREEN, True),
        ("go test ./calc", "a.go:1:1: bad", "go test -run TestMul ./other", GO_GREEN, False),
        ("go test ./calc", GO_RED, "go test -c ./calc", "", False),
        ("pytest", PYTEST_RED, "pytest -k mul", "", False),
        ("pytest", PYTEST_RED, "cd /other && pytest", "", False),
        ("pytest", PYTEST_RED, "ruff check", "", False),
        ("pytest a.py", PYTEST_RED, "make test", PYTEST_GREEN, True),
        ("pytest", PYTEST_RED, "npm test", JEST_GREEN, False),
        ("pytest", PYTEST_RED, "make test", "pytest tests/unit\n" + PYTEST_GREEN, False),
        ("make test", PYTEST_RED, "pytest", "", True),
        ("make test-e2e", PYTEST_RED, "make test", PYTEST_GREEN, False),
        ("go test ./calc -run TestAdd", GO_RED, "go test ./...", "", True),
        ("go test -run TestAdd", GO_RED, "go test -run 'TestAdd|TestMul'", "", True),
        (
            f"go test -run 'TestAdd/zero|{'TestMul|' * 30}TestZ'",
            GO_RED,
            f"go test -run 'TestAdd|{'TestMul|' * 30}TestZ'",
            "",
            True,
        ),
        (f"go test -run '{'TestMul|' * 200}TestAdd'", GO_RED, f"go test -run '{'TestMul|' * 200}TestZ'", "", False),
        ("go test ./calc", GO_RED, "go test .", "", False),
        ("go test -tags=slow ./calc", GO_RED, "go test ./...", "", False),
        ("go build ./...", "a.go:1:1: bad", "go test ./...", "", True),
        ("go test ./calc", GO_RED, "mise run test:ci", "[test:ci] $ go test -race ./...\n" + GO_GREEN, True),
        ("npm test -- a.test.js", JEST_RED, "pnpm run test", "", True),
        ("npm run lint:fix", "Oops", "npm run lint", "", True),
        ("cd web && npm test", JEST_RED, "cd api && npm test", JEST_GREEN, False),
        ("npm --prefix web test", JEST_RED, "(cd web && npm test)", "", True),
        ("cargo test -p calc adds", "Oops", "cargo test", "", True),
        ("mvn test -Dtest=CalcTest", "Oops", "mvn verify", "", True),
        ("mvn test", "Oops", "mvn package -DskipTests", "", False),
    ],
)
def test_a_red_check_goes_only_when_it_or_a_wider_one_passes(first, red, second, green, clears):
    work = Work().run(first, red, 1)
    assert FAILED in work.outcomes.values()
    assert (FAILED not in work.run(second, green).outcomes.values()) == clears


def test_a_check_in_the_background_is_finished_by_its_poll():
    work = WholeBarWork().start("pytest")
    assert work.outcomes == {"pytest": "running"} and not work.line("checks")
    work.poll(PYTEST_RED).edit().poll(code=1)
    assert work.line("checks") == '"pytest" failed at step 1 (test_add), 1 edit since'
    assert work.start("pytest").poll(code=0).outcomes == {"pytest": PASSED}
    assert work.start("pytest").idle(25).outcomes == {"pytest": UNKNOWN}


def test_scratch_files_logs_and_failed_edits_are_no_edits_since():
    work = Work().run("pytest").edit("/tmp/try.py").run("echo a > run.log").edit(outcome="failed")
    assert work["checks"][0]["edits_since"] == 0
    assert Work("/tmp/app").run("pytest").edit("/tmp/app/a.py")["checks"][0]["edits_since"] == 1


def test_a_green_lint_is_shown_only_once_an_edit_follows():
    work = WholeBarWork().run("ruff check")
    assert not work.line("checks")
    assert work.edit().line("checks") == '"ruff check" passed at step 1, 1 edit since'


def test_the_same_failure_again_earns_no_fresh_block():
    work = WholeBarWork(sections=("checks", "files")).run("pytest", PYTEST_RED, 1)
    gist = work.state.block().gist
    assert work.edit().run("pytest", PYTEST_RED, 1).state.block().gist == gist
    assert work.run("pytest").state.block().gist != gist


def test_check_commands_adds_patterns():
    work = Work(check_commands=[r"^bin/audit\b"]).run("bin/audit --all", "3 findings", 1)
    assert work.outcomes == {"audit --all": FAILED}
    assert work.run("bin/audit --all").outcomes == {"audit --all": PASSED}


def test_the_state_is_bounded_keeps_red_runs_and_holds_no_secret():
    work = Work().run("pytest red.py --password=hunter2hunter2", PYTEST_RED, 1)
    for number in range(30):
        work.run(f"pytest t{number}.py")
    assert len(work["checks"]) == 12 and work["checks"][-1]["outcome"] == FAILED
    assert "hunter2" not in repr(work.state.view.slices["checks"])


@pytest.mark.parametrize(
    ("command", "stays"), [("git stash pop", False), ("git pull", False), ("git switch -c a", True)]
)
def test_a_pass_says_nothing_of_code_that_git_has_put_in_its_place(command, stays):
    assert bool(WholeBarWork().run("pytest", PYTEST_GREEN).run(command).line("checks")) == stays


def test_the_first_edit_after_a_pass_earns_a_fresh_block_and_the_second_does_not():
    work = WholeBarWork(sections=("checks",)).run("pytest", PYTEST_GREEN)
    gists = [work.state.block().gist, work.edit().state.block().gist, work.edit().state.block().gist]
    assert gists[0] != gists[1] == gists[2]


@pytest.mark.parametrize(
    ("text", "outcome"),
    [
        ("Oops", FAILED),
        ("<tool_use_error>Bad input</tool_use_error>", UNKNOWN),
        ("Command timed out after 2m", UNKNOWN),
    ],
)
def test_a_check_that_the_client_flags_is_red_without_an_exit_code(text, outcome):
    work = Work()
    work.state.fold([ModelReplied(), Call("c", "Bash", {"command": "tsc"}, "d"), ToolReturned("c", text, True)])
    assert work.outcomes == {"tsc": outcome}


@pytest.mark.parametrize(("red", "green"), [("t/a.py", "/app/t/a.py"), ("/app/t/a.py", "t"), ("/app/t/a.py", "")])
def test_a_path_has_two_spellings_where_the_directory_is_unknown(red, green):
    work = Work(cwd="").run(f"pytest {red}", "Oops", 1)
    assert FAILED in work.run("pytest /app/u/a.py").outcomes.values()
    assert FAILED not in work.run(f"pytest {green}").outcomes.values()


def test_a_red_check_is_named_once_out_of_sight_and_much_later_only_before_handing_in():
    work = Work().run("pytest", PYTEST_RED, 1)
    assert not work.line("checks") and not work.idle().line("checks")
    assert work.idle().line("checks") == '"pytest" failed at step 1 (test_add)'
    assert not work.idle(30).line("checks")
    assert "failed" in work.run("git status").line("checks")


@pytest.mark.parametrize("command", ["cd web && npm test", "npm test | grep x", "git pull"])
def test_a_red_check_that_may_be_settled_is_not_named_and_is_not_green(command):
    work = Work().run("npm test", JEST_RED, 1).run(command).idle(3)
    assert not work.line("checks") and not is_green(work)


@pytest.mark.parametrize("outcome", [(PYTEST_RED, 1), (PYTEST_GREEN, 0)])
@pytest.mark.parametrize(
    "turn",
    [
        lambda work: work.run("git status"),
        lambda work: work.run("ruff check"),
        lambda work: work.call("write_todos", {"todos": [{"content": "Fix", "status": "completed"}]}),
        lambda work: work.idle().state.fold([UserSaid("Now commit that")]),
    ],
)
def test_after_the_opening_a_check_in_hand_is_named_at_a_turn_in_the_work(outcome, turn):
    work = Work().idle(12).run("pytest", *outcome).edit()
    assert not work.idle().line("checks")
    for edits in ("1 edit since", "2 edits since"):
        turn(work)
        assert edits in work.line("checks") and not work.edit().line("checks")


def test_after_the_opening_a_check_stands_once_the_model_has_turned_away():
    red, unchecked = Work().idle(12).run("pytest", PYTEST_RED, 1), Work().idle(12).run("pytest").edit().edit()
    assert [bool(red.idle().line("checks")) for _ in range(8)] == [False] + [True] * 7
    assert [bool(unchecked.idle().line("checks")) for _ in range(8)] == [False] * 2 + [True] * 6
    assert not red.run("pytest").idle(3).line("checks") and not unchecked.run("pytest").idle(3).line("checks")


@pytest.mark.parametrize(
    "move",
    [
        lambda work: work.call("read", {"path": "/app/tests/test_cart.py"}),
        lambda work: work.run("grep -n total lib/cart.py"),
        lambda work: work.edit("/app/tax.py"),
    ],
)
def test_a_red_check_is_silent_for_as_long_as_the_model_works_on_it(move):
    output = "lib/cart.py:9: KeyError\nFAILED tests/test_cart.py::test_add - KeyError\n1 failed in 0.1s"
    work = Work().idle(12).run("pytest", output, 1)
    assert not any(move(work).line("checks") for _ in range(15))
    assert work.idle(3).line("checks").startswith('"pytest" failed at step 13 (test_add)')


def test_an_older_red_check_waits_while_a_newer_one_is_in_sight():
    work = Work().idle(12).run("ruff check", "Oops", 1).idle(5)
    assert work.line("checks") and not work.run("pytest", PYTEST_RED, 1).line("checks")
    assert work.idle(2).line("checks").count(" failed ") == 2


@pytest.mark.parametrize(
    ("words", "is_named"),
    [("Do the tests pass?", True), ("Is it passing?", True), ("Release it.", True), ("Rename the helper", False)],
)
def test_the_user_brings_up_a_red_check_of_any_age(words, is_named):
    work = Work().idle(12).run("pytest", PYTEST_RED, 1).idle(40)
    work.state.fold([ModelReplied(), UserSaid(words)])
    assert bool(work.line("checks")) == is_named


@pytest.mark.parametrize(
    ("earlier", "later", "is_named"),
    [
        ("ruff check", "pytest", True),
        ("go build ./...", "go test ./...", False),
        ("ruff check", "make check", False),
        ("pytest", "pytest -k add", True),
    ],
)
def test_passing_tests_bring_up_a_check_that_they_do_not_stand_for(earlier, later, is_named):
    work = Work().idle(12).run(earlier).edit().edit().run(later)
    assert work.line("checks") == (f'"{earlier}" passed at step 13, 2 edits since' if is_named else "")


@pytest.mark.parametrize("outcome", [(PYTEST_RED, 1), (PYTEST_GREEN, 0)])
def test_no_wrap_up_uses_up_the_warning(outcome):
    work = Work().idle(12).run("pytest", *outcome).edit().run("git status").idle(40)
    work.state.fold([ModelReplied(), UserSaid("Commit and push it.")])
    assert work.line("checks")
    assert all(work.run(f"git {command}").line("checks") for command in ("diff", "add -A", "commit -m x"))


def test_a_red_check_from_a_request_long_past_gives_way_until_the_work_is_wrapped_up():
    work = Work().idle(12).run("pytest a.py", PYTEST_RED, 1)
    work.state.fold([ModelReplied(), UserSaid("Leave that, and write the parser")])
    work.idle(30).run("ruff check").edit().edit().idle(3)
    assert work.line("checks").startswith('"ruff check" passed') and not is_green(work)
    assert work.run("git add -A").line("checks").startswith('"pytest a.py" failed')


def test_in_the_opening_unchecked_code_is_named_before_the_model_can_stop():
    work = Work().run("pytest").idle(3)
    assert not work.line("checks") and not work.edit("README.md").idle().line("checks")
    assert all(work.edit(f"/app/{name}.py").line("checks") for name in "abcd")
    assert work.idle().line("checks") == '"pytest" passed at step 1, 4 edits since'
    assert not work.run("pytest").idle(3).line("checks")
    assert not Work().edit().idle(5).line("checks")


@pytest.mark.parametrize(
    "later", [("go run .", "./a.go:3:1: undefined: x", 1), ("go test ./pkg", "bash: go: command not found", 127)]
)
def test_an_old_pass_is_not_named_after_the_code_or_its_rerun_has_failed(later):
    work = Work().run("go test ./...").edit("/app/a.go").idle(3)
    assert work.line("checks") and not work.run(*later).idle(3).line("checks")


def test_of_a_chain_only_the_last_check_that_ran_can_have_failed():
    output = "[lint] $ golangci-lint run ./...\na/a.go:9:2: bad (errcheck)\n1 issues:\n[lint] ERROR task failed"
    outcomes = Work().run("go build ./... && mise run lint", output, 1).outcomes
    assert outcomes == {"mise run lint": FAILED}


def is_green(work):
    return work.state.view.slices["checks"].is_green


@pytest.mark.parametrize(
    ("script", "green"),
    [
        *((f"echo a > {path}", True) for path in ("README.md", "docs/a.rst", "/tmp/a.py", "reproduce_issue.py")),
        *((f"echo a > {path}", False) for path in ("a.py", "requirements.txt", "conf.yaml")),
        *((script, True) for script in ("ruff format .", "git commit -am a", "git stash; ls; git stash pop")),
        *((script, False) for script in ("cp b a.py", "gen > a.py", "git reset --hard", "sed -i s/a/b/ *.py")),
        ("python -c \"open('a.py', 'w').write('')\"", False),
        ("sed -i s/a/b/ a.py && pytest", True),
        ("pytest && sed -i s/a/b/ a.py", False),
        ("pytest && git checkout main", False),
        ("pytest > report.json", True),
    ],
)
def test_green_is_a_pass_since_the_last_edit_of_code(script, green):
    assert is_green(Work().run("pytest").run(script)) == green


def test_green_needs_a_pass_and_no_red():
    assert not is_green(Work().idle())
    assert not is_green(Work().run("ruff check", "Oops", 1).run("pytest"))
    assert not is_green(Work().run("pytest").call("create", {"path": "a.py", "file_text": "a"}))


@pytest.mark.parametrize(("kind", "outcome"), [("general-purpose", UNKNOWN), ("Explore", FAILED)])
def test_a_sub_agent_that_can_edit_leaves_earlier_checks_in_doubt(kind, outcome):
    task = ("Task", {"subagent_type": kind}, "I fixed src/a.py.")
    assert Work().run("pytest", PYTEST_RED, 1).call(*task).outcomes == {"pytest": outcome}
    work = Work().run("pytest").call(*task)
    assert (is_green(work), work["checks"][0]["edits_since"]) == ((True, 0) if kind == "Explore" else (False, 1))
    assert is_green(work.run("pytest"))
