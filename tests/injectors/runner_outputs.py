"""What runners print when they fail and when they pass. Written by a model after the real forms, and model-labelled."""

PYTEST_RED = "F.\nFAILED tests/test_a.py::test_add - assert 1 == 2\n1 failed, 1 passed in 0.02s"
PYTEST_GREEN = "..\n2 passed, 1 warning in 0.02s"
GO_RED = "--- FAIL: TestAdd (0.00s)\n    --- FAIL: TestAdd/zero (0.00s)\nFAIL\nFAIL\tex.org/calc\t0.01s\nFAIL"
GO_GREEN = "ok  \tex.org/calc\t0.01s\n?   \tex.org/cmd\t[no test files]"
JEST_RED = "FAIL src/a.test.js\n  ● calc \u203a adds\n\nTests:       1 failed, 2 passed, 3 total"
JEST_GREEN = "Tests:       3 passed, 3 total"

# A command, its red output, the failing tests, and its green output.
RUNS = [
    ("uv run --with rich python -m pytest -q", PYTEST_RED, ["test_add"], PYTEST_GREEN),
    ("docker compose -f dev.yml exec -T web pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
    ("env A=1 timeout -k 5 60 .venv/bin/pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
    ("hush pytest", PYTEST_RED, ["test_add"], PYTEST_GREEN),
    ("tox -e py312", PYTEST_RED, ["test_add"], PYTEST_GREEN + "\n  congratulations :) (2.1 seconds)"),
    ("just test", PYTEST_RED, ["test_add"], PYTEST_GREEN),
    ("make -j 4 test", GO_RED + "\nmake: *** [Makefile:3: test] Error 1", ["TestAdd"], GO_GREEN),
    ("time go test -race ./...", GO_RED, ["TestAdd"], GO_GREEN),
    ("go test .", "./a.go:3:9: undefined: b\nFAIL\tex.org/calc [build failed]", [], GO_GREEN),
    ("npm test", JEST_RED, ["adds"], JEST_GREEN),
    ("yarn jest src", JEST_RED, ["adds"], JEST_GREEN),
    (
        "python3 -m unittest discover",
        "FAIL: test_add (t.Calc.test_add)\nRan 2 tests in 0.001s\n\nFAILED (failures=1)",
        ["test_add"],
        "Ran 2 tests in 0.001s\n\nOK",
    ),
    (
        "npx -y vitest run",
        " \x1b[31mFAIL\x1b[0m  a.test.ts > calc > adds\n      Tests  1 failed | 2 passed (3)",
        ["adds"],
        "      Tests  3 passed (3)",
    ),
    ("bun test", "(fail) calc > adds [0.2ms]\n 2 pass\n 1 fail", ["adds"], " 3 pass\n 0 fail"),
    ("node --test", "not ok 1 - adds\n# pass 2\n# fail 1", ["adds"], "# pass 3\n# fail 0"),
    ("pnpm exec mocha", "  2 passing (4ms)\n  1 failing", [], "  3 passing (4ms)"),
    (
        "cargo +nightly test",
        "test calc::adds ... FAILED\ntest result: FAILED. 2 passed; 1 failed; 0 ignored",
        ["calc::adds"],
        "test result: ok. 3 passed; 0 failed\ntest result: ok. 0 passed; 0 failed",
    ),
    (
        "./mvnw -B clean test",
        "[ERROR]   CalcTest.adds:9 expected: <2>\n[ERROR] Tests run: 3, Failures: 1, Errors: 0\n[INFO] BUILD FAILURE",
        ["adds"],
        "[INFO] BUILD SUCCESS",
    ),
    ("./gradlew :app:test", "CalcTest > adds() FAILED\nBUILD FAILED in 2s", ["adds"], "BUILD SUCCESSFUL in 2s"),
    (
        "dotnet test",
        "  Failed App.CalcTests.Adds [3 ms]\nFailed!  - Failed:     1, Passed:     2",
        ["Adds"],
        "Passed!  - Failed:     0, Passed:     3",
    ),
    ("dotnet build", "A.cs(3,1): error CS1002: ; expected\nBuild FAILED.", [], "Build succeeded."),
    ("cargo clippy", "error: could not compile `calc`", [], "    Finished `dev` profile target(s) in 0.2s"),
    ("ruff check .", "Found 2 errors.", [], "All checks passed!"),
    ("mypy src", "Found 1 error in 1 file (checked 3 source files)", [], "Success: no issues found in 3 source files"),
    ("mise run lint", "[lint:go] 2 issues:\n[lint:go] ERROR task failed", [], "[lint:go] 0 issues."),
]
