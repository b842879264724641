"""What a later run, filtered or under another name, does to a red check."""

import pytest

from tests.injectors.working import WholeBarWork, Work

GO_RED = "--- FAIL: TestAdd (0.00s)\n--- FAIL: TestMul (0.00s)\nFAIL\nFAIL\tcalc\t0.1s"


@pytest.mark.parametrize(
    ("output", "stays"),
    [
        ("--- PASS: TestAdd (0.00s)\n--- PASS: TestMul (0.00s)", False),
        ("--- PASS: TestAdd (0.00s)", True),
        ("--- PASS: TestAdd (0.00s)\n--- PASS: TestMulti (0.00s)", True),
        ("--- PASS: TestAdd (0.00s)\n--- PASS: TestMul/zero (0.00s)", True),
    ],
)
def test_a_red_check_goes_once_all_its_failures_are_seen_to_pass(output, stays):
    work = WholeBarWork().run("go test ./...", GO_RED, 1).run("go test -v ./... | grep PASS", output)
    assert bool(work.line("checks")) == stays


@pytest.mark.parametrize(("dropped", "outcome"), [("no test files", "passed"), ("^$", "passed"), ("FAIL", "failed")])
def test_a_filter_that_drops_only_noise_hides_nothing(dropped, outcome):
    work = Work().run("go test ./...", GO_RED, 1).run(f"go test ./... | grep -v '{dropped}'", "ok  \tcalc\t0.1s")
    assert work.outcomes == {"go test ./...": outcome}


@pytest.mark.parametrize(
    ("command", "opening"),
    [
        ("bun run lint", "$ biome check\nsrc/a.ts:7:9 lint/style/useConst  FIXABLE  ━━━━\n\n  \u00d7 Use const."),
        ("pytest", "collected 9 items\n\ntests/test_a.py ..F.   [ 44%]"),
        ("ruff check", "F401 [*] `os` imported but unused\n --> a.py:1:8"),
        ("pyright", "/app/a.py\n  /app/a.py:3:5 - error: x is not defined"),
    ],
)
def test_a_rerun_that_is_cut_off_after_its_first_error_has_failed(command, opening):
    work = WholeBarWork().run(command, "", 1).run(f"{command} 2>&1 | head -4", opening)
    assert work.line("checks") == f'"{command}" failed at step 2'


@pytest.mark.parametrize(
    ("red", "green", "clears"),
    [
        (":app:test", "test", True),
        (":app:test", "build", True),
        ("app:test", ":app:check", True),
        (":app:test", ":lib:test", False),
        (":app:test", ":test", False),
        ("test", ":app:test", False),
        ("test", ":test", False),
    ],
)
def test_a_gradle_task_without_a_project_runs_in_all_of_them(red, green, clears):
    work = (
        WholeBarWork()
        .run(f"./gradlew {red}", "BUILD FAILED in 2s", 1)
        .run(f"./gradlew {green}", "BUILD SUCCESSFUL in 2s")
    )
    assert ("failed" not in work.line("checks")) == clears


@pytest.mark.parametrize(
    "command", ["docker run --rm -v .:/app image sh -c pytest", "docker compose exec web bash -lc 'pytest | tail'"]
)
def test_a_shell_in_a_container_runs_checks_too(command):
    assert Work().run(command, "1 failed in 0.1s", 1).outcomes == {"pytest": "failed"}


def test_removing_a_source_file_outdates_a_check_and_removing_a_folder_of_output_does_not():
    work = WholeBarWork().run("pytest", "1 passed in 0.1s").run("rm -rf dist .cache")
    assert "edit" not in work.line("checks")
    assert "1 edit since" in work.run("rm a.py").line("checks")


BUILT = "    Finished `dev` profile [unoptimized] target(s) in 0.4s\n"
NOT_BUILT = (
    "error[E0425]: cannot find value `b` in this scope\nerror: could not compile `calc` due to 1 previous error\n"
)


@pytest.mark.parametrize(
    ("script", "output", "outcomes"),
    [
        ("cargo build && cargo test", BUILT + NOT_BUILT, {"cargo test": "failed"}),
        ("cargo check; cargo test", BUILT + NOT_BUILT, {"cargo test": "failed"}),
        ("cargo build && cargo clippy", BUILT + NOT_BUILT, {"cargo build": "passed", "cargo clippy": "failed"}),
        ("cargo build && cargo test", NOT_BUILT, {"cargo build": "failed"}),
        ("cargo build -q && cargo test", NOT_BUILT, {"cargo build -q": "unknown"}),
        ("cargo build >/dev/null 2>&1 && cargo test", NOT_BUILT, {"cargo build": "unknown"}),
    ],
)
def test_code_that_does_not_compile_is_blamed_on_the_command_that_compiled_it(script, output, outcomes):
    assert Work().run(script, output, 101).outcomes == outcomes
