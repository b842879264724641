"""The runners of JavaScript and TypeScript."""

from injectors.checks.runners.record import SOME, Builder, Linter, Program, TestRunner, TypeChecker

NARROWING = (
    "-t --testNamePattern --test-name-pattern --testPathPattern --testPathPatterns --testPathIgnorePatterns --exclude "
    "--project --selectProjects --shard -g --grep --grep-invert --spec"
)
_MESSAGE = (r"((?:\w*Error|error): .+|expect\(.+)", "AssertionError: expected 1 to be 2")
_UNCOVERED = "ERROR: Coverage for "
_NO_TESTS = ("No tests? (?:files )?found", "No tests found, exiting with code 0")

RUNNERS = {
    "jest": TestRunner(
        Program("jest", NARROWING),
        summary=(rf"(?:Tests|Test Suites(?!.*\nTests:.* failed)): +{SOME} failed", "Tests:       1 failed, 3 total"),
        red=(r"FAIL \S+\.[cm]?[jt]sx?\b|Jest: .* threshold .* not met", "FAIL src/a.test.js"),
        green=(rf"Tests: +(?:\d+ (?:skipped|todo), )*{SOME} passed", "Tests:       3 passed, 3 total"),
        empty=_NO_TESTS,
        failing=(r"● (?!Console|Test suite failed|Validation|Deprecation)(.+)", "  ● calc \u203a adds"),
        message=_MESSAGE,
    ),
    "vitest": TestRunner(
        Program("vitest", NARROWING),
        summary=(rf"(?:Tests|Test Files(?!.*\nTests .* failed)) +{SOME} failed", "  Tests  1 failed | 2 passed (3)"),
        red=(
            rf"FAIL  +\S.*\.[cm]?[jt]sx?\b|Errors  {SOME} error|PASS \(\d+\) FAIL \({SOME}|{_UNCOVERED}",
            " FAIL  a.test.ts [ a.test.ts ]",
        ),
        green=(rf"Tests +{SOME} passed", "  Tests  3 passed (3)"),
        empty=_NO_TESTS,
        failing=(r"FAIL +(\S.* > .+)", " FAIL  a.test.ts > calc > adds"),
        message=_MESSAGE,
    ),
    "mocha": TestRunner(
        Program("mocha, cypress run", NARROWING),
        summary=(rf"{SOME} failing$", "  1 failing"),
        red=(_UNCOVERED, "ERROR: Coverage for lines (71%) does not meet global threshold (90%)"),
        green=(rf"{SOME} passing \(", "  3 passing (4ms)"),
        per_package=True,
    ),
    "playwright": TestRunner(
        Program("playwright test", NARROWING),
        summary=(rf"{SOME} failed$", "  1 failed"),
        green=(rf"{SOME} passed \(\d", "  3 passed (1.2s)"),
        failing=(r"\d+\) .*:\d+ .*\u203a ([^─\n]+)", "  1) [chromium] \u203a a.spec.ts:3:5 \u203a adds ────"),
    ),
    "bun": TestRunner(
        Program("bun test", NARROWING, recursive=True),
        summary=(rf"{SOME} fail$", " 2 pass\n 1 fail"),
        red=(r"\(fail\) ", "(fail) adds"),
        green=("0 fail$", " 3 pass\n 0 fail"),
        failing=(r"\(fail\) (.+?)(?: \[[\d.]+m?s\])?$", "(fail) calc > adds [0.2ms]"),
        message=_MESSAGE,
    ),
    "deno": TestRunner(
        Program("deno test", "--filter"),
        summary=(r"FAILED \| \d+ passed", "FAILED | 2 passed | 1 failed (9ms)\n\nerror: Test failed"),
        green=(rf"ok \| {SOME} passed", "ok | 3 passed | 0 failed (9ms)"),
        empty=(r"ok \| 0 passed", "ok | 0 passed | 0 failed | 3 filtered out (1ms)"),
        failing=(r"(.+) \.\.\. FAILED \(", "adds ... FAILED (2ms)"),
    ),
    "node": TestRunner(
        Program("node, tsx", NARROWING, needs="--test"),
        summary=(rf"[#\u2139] fail {SOME}", "# pass 2\n# fail 1"),
        red=(r"not ok \d+ (?!.*# TODO)|[#\u2139] Error: .* coverage does not meet", "not ok 1 - adds"),
        green=(r"[#\u2139] fail 0", "# pass 3\n# fail 0"),
        failing=(r"not ok \d+ - (.+)|✖ (.+) \([\d.]+ms\)", "✖ adds (1.2ms)"),
    ),
    "eslint": Linter(
        Program("eslint, oxlint", silent=True),
        red=(rf"✖ \d+ problems? \({SOME} error|\d+:\d+ +error  |ESLint found too many", "  1:7  error  No  no-undef"),
        green=(r"✖ \d+ problems? \(0 e", "✖ 1 problem (0 errors, 1 warning)"),
    ),
    "biome": Linter(
        Program("biome check, biome ci", includes="biome lint, biome check, biome ci", recursive=True),
        Program("biome lint", recursive=True),
        red=(
            rf"Checked \d+ files? in .*\nFound {SOME} error|\u00d7 Some (?:errors|warnings) were emitted"
            r"|(?:at )?\S+ (?:lint/\S+|assist/\S+|format|parse) [^\n\u2501]*\u2501+\n+[\u00d7\u2716] ",
            "Checked 4 files in 3ms. No fixes applied.\nFound 1 error.",
        ),
        green=(rf"Checked {SOME} files? in .*$(?!\nFound \d+ error)", "Checked 4 files in 3ms. No fixes applied."),
    ),
    "tsc": TypeChecker(
        Program("tsc, vue-tsc, tsgo", "-p --project", silent=True),
        red=(r"(?=.*error TS)(?:\S.*[:-] )?error TS\d+: ", "a.ts(1,2): error TS2304: Cannot find name 'b'."),
    ),
    "bundler": Builder(
        Program("vite build, next build"),
        red=("error during build|Failed to compile|[✗x] Build failed", "error during build:"),
        green=("✓ built in ", "✓ built in 412ms"),
    ),
}
