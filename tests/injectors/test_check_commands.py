"""Which commands are checks, and which run clears which. Written for these tests, and model-labelled."""

import pytest

from tests.injectors.working import Work

RED = "FAILED t.py::test_a - assert 1 == 2\n1 failed, 3 passed in 0.1s"


@pytest.mark.parametrize("command", ["black tests/", "make ''", "rsync build/", "lintian ' '"])
def test_an_operand_without_a_name_is_no_program(command):
    assert Work().run("pytest", RED, 1).run(command).outcomes == {"pytest": "failed"}


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("uv --directory api run pytest", RED),
        ("poetry -C api run pytest", RED),
        ("rye run pytest", RED),
        ("kubectl -n dev exec web -- pytest", RED),
        ("nix develop -c pytest", RED),
        ("dotenv -e .env -- pytest", RED),
        ("timeout 60 bash -c 'pytest -q'", RED),
        ("bash -euo pipefail -c 'pytest -q'", RED),
        ("powershell.exe -NoProfile -Command 'pytest -q'", RED),
        (r".venv\Scripts\python.exe -m pytest", RED),
        ("pytest --cov", "FAIL Required test coverage of 80% not reached.\n4 passed in 0.1s"),
        ("pnpm -r test", "Tests: 1 failed, 2 total"),
        ("npx react-scripts test", "Tests: 1 failed, 2 total"),
        ("npx tsx --test", "# fail 1"),
        ("go -C api test ./...", "FAIL"),
        ("cargo --locked t", "test result: FAILED. 0 passed; 1 failed"),
        ("bin/test", RED),
        ("bash run_tests.sh", RED),
        ("mix test", "3 tests, 1 failure"),
        ("bin/rails test", "3 runs, 4 assertions, 0 failures, 1 errors, 0 skips"),
        ("vendor/bin/phpunit", "FAILURES!\nTests: 3, Assertions: 4, Failures: 1."),
    ],
)
def test_a_red_run_is_seen_through_its_wrapper_and_a_pipe(command, output):
    assert list(Work().run(f"{command} | tail", output).outcomes.values()) == ["failed"]


@pytest.mark.parametrize(
    ("red", "narrower"),
    [
        ("pytest", "pytest -ktest_b"),
        ("pytest", "pytest --ignore-glob='*t.py'"),
        ("npx jest", "npx jest --testPathPatterns=cart"),
        ("npm test", "npm test -- --grep=cart"),
        ("npm test", "npm test -- --testNamePattern=cart"),
        ("mvn test", "mvn package -Dmaven.test.skip=true"),
        ("mvn test", "mvn test -Dgroups=fast"),
        ("./gradlew test", "./gradlew build --exclude-task test"),
        ("cargo test --workspace", "cargo test"),
        ("cargo nextest run", "cargo nextest run --filterset='test(a)'"),
    ],
)
def test_a_narrower_pass_leaves_the_red_run(red, narrower):
    assert Work().run(red, "no", 1).run(narrower)["checks"][-1]["outcome"] == "failed"


@pytest.mark.parametrize(
    ("rerun", "output", "outcome"),
    [
        ("cd /app && npx tsc 2>&1 | head -20", "", "passed"),
        ("npx tsc 2>&1 | tail", "(Bash completed with no output)", "passed"),
        ("npx tsc 2>&1 | tail", "Killed", "failed"),
        ("npx tsc 2>&1 | grep cart", "", "failed"),
        ("npx tsc >/dev/null 2>&1 | tail", "", "failed"),
        ("timeout 5 npx tsc 2>&1 | tail", "", "failed"),
        ("npx tsc 2>&1 &", "", "failed"),
    ],
)
def test_a_compiler_that_could_be_heard_and_said_nothing_passed(rerun, output, outcome):
    work = Work().run("npx tsc | head", "a.ts(1,2): error TS2322: no").edit().run(rerun, output)
    assert work.outcomes == {"tsc": outcome}
