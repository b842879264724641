"""The runners of Ruby, PHP, Elixir and the shell, and the formatters of every language."""

from injectors.checks.runners.record import SOME, Linter, Program, TestRunner

RUNNERS = {
    "rspec": TestRunner(
        Program("rspec", "-e"),
        summary=(rf"\d+ examples?, {SOME} failure", "3 examples, 1 failure"),
        green=(rf"{SOME} examples?, 0 failures", "3 examples, 0 failures"),
        failing=(r"rspec \S+ # (.+)", "rspec ./spec/calc_spec.rb:4 # adds"),
    ),
    "minitest": TestRunner(
        summary=(rf"\d+ runs, \d+ assertions, (?:0 failures, )?{SOME} [fe]", "3 runs, 4 assertions, 1 failures"),
        green=(rf"{SOME} runs, \d+ assertions, 0 failures, 0 errors", "3 runs, 4 assertions, 0 failures, 0 errors"),
    ),
    "phpunit": TestRunner(
        Program("phpunit, pest", "--filter --testsuite --group"),
        summary=(r"Tests: \d+, Assertions: \d+, (?:Errors|Failures): [1-9]", "Tests: 3, Assertions: 4, Failures: 1."),
        red=(rf"FAILURES!$|ERRORS!$|Tests: {{3,}}{SOME} failed.*assertion", "FAILURES!"),
        green=(r"OK \([1-9]", "OK (3 tests, 4 assertions)"),
        failing=(r"\d+\) \S+::(\w+)", "1) CalcTest::testAdds"),
    ),
    "exunit": TestRunner(
        summary=(rf"(?:\d+ \w+, )?\d+ tests?, {SOME} failure", "1 doctest, 3 tests, 1 failure"),
        green=(rf"(?:\d+ \w+, )?{SOME} tests?, 0 failures", "3 tests, 0 failures"),
    ),
    "shellcheck": Linter(Program("shellcheck", silent=True), red=(r"\^-*\^? SC\d{4}", "     ^-- SC2086 (info): Quote")),
    "format": Linter(
        Program("ruff format", needs="--check --diff", recursive=True),
        Program("black", needs="--check", recursive=True),
        Program("isort, prettier", needs="--check --check-only -c", recursive=True),
        Program("cargo fmt", needs="--check", operands="test names", recursive=True),
        Program("dotnet format", needs="--verify-no-changes", recursive=True),
        red=(r"[Ww]ould reformat|\d+ files? would be reformatted|Code style issues found|Diff in \S", "Diff in a.rs:1"),
        green=(
            r"\d+ files? (?:already formatted|would be left unchanged)|All matched files use Prettier",
            "3 files already formatted",
        ),
    ),
}
