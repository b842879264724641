"""Python's runners."""

from injectors.checks.runners.record import SOME, Linter, Program, TaskRunner, TestRunner, TypeChecker

_SECONDS = r" in [\d.]+ ?s"

RUNNERS = {
    "pytest": TestRunner(
        Program("pytest", "-k -m --deselect --ignore --ignore-glob", aliases="py.test", recursive=True),
        summary=(rf"(?:=+ )?(?:\d+ \w+, )*{SOME} (?:failed|errors?)(?:, \d+ [\w ]+)*{_SECONDS}", "1 failed in 0.02s"),
        red=(
            r"(?:FAILED|ERROR) \S+\.py(?:::|$| - )|=+ (?:FAILURES|ERRORS) =|\S+\.py::\S+ (?:FAILED|ERROR)\b"
            r"|ImportError while loading conftest|FAIL Required test coverage|ERROR: Coverage failure"
            rf"|Pytest: .*\b{SOME} failed"
            r"|(?:\S+\.py )?[.sxX]*+[FE][.sxXFE]*+ +\[ *\d+%\]",
            "tests/test_a.py ..F.   [ 44%]",
        ),
        green=(rf"(?:=+ )?{SOME} passed(?:, \d+ (?!failed|error)[\w ]+)*{_SECONDS}", "2 passed, 1 warning in 0.02s"),
        empty=(r"(?:=+ )?(?:no tests ran|(?:\d+ (?:deselected|skipped|warnings?),? )+in )", "2 deselected in 0.01s"),
        failing=(
            r"(?:FAILED|ERROR) \S+?\.py::(?:\w+::)*(\w+)|\S+\.py::(?:\w+::)*(\w+)\S* FAILED|ERROR (\S+\.py)\b"
            r"|_{3,} (?:\w+\.)?(test\w+)\S* _{3}",
            "FAILED tests/test_a.py::test_adds - assert 1 == 2",
        ),
    ),
    "unittest": TestRunner(
        Program("unittest, manage.py test, runtests.py", "-k -p -s --tag", operands="modules"),
        summary=(r"FAILED \((?:failures|errors)=", "FAILED (failures=1)"),
        red=(r"(?:FAIL|ERROR): \w+ \([\w.]+\)", "ERROR: test_adds (t.Calc.test_adds)"),
        green=(rf"Ran {SOME} tests? in .*\n+OK\b|OK \((?:skipped|expected)", "Ran 2 tests in 0.001s\n\nOK"),
        empty=("Ran 0 tests", "Ran 0 tests in 0.000s\n\nOK"),
        failing=(r"(?:FAIL|ERROR): (\w+) \(", "FAIL: test_adds (t.Calc.test_adds)"),
    ),
    "tox": TaskRunner(
        Program("tox, nox", "-e -s"),
        red=(r"evaluation failed :\(|Session \S+ failed", "  evaluation failed :( (2.1 seconds)"),
        green=(r"congratulations :\)", "  congratulations :) (2.1 seconds)"),
    ),
    "ruff": Linter(
        Program("ruff check", "--select --ignore", recursive=True),
        Program("ty check", kind="types", recursive=True),
        red=(
            rf"Found {SOME} (?:errors?\.$|diagnostic)|Found \d+ errors? \(\d+ fixed, {SOME} remaining"
            r"|[A-Z]{1,5}\d{3,4} .*\n--> \S+:\d+|\S+\.py:\d+:\d+: [A-Z]{1,5}\d{3,4} ",
            "Found 2 errors.",
        ),
        green=(r"All checks passed!|Found \d+ errors? \(\d+ fixed, 0 remaining", "All checks passed!"),
    ),
    "flake8": Linter(
        Program("flake8, pylint", "--select --ignore --disable --enable", recursive=True, silent=True),
        red=(r"\S+\.py:\d+:\d+: [A-Z]+\d{3,4}\b", "a.py:1:1: F401 'os' imported but unused"),
        green=(r"Your code has been rated at 10\.00", "Your code has been rated at 10.00/10"),
    ),
    "pre-commit": Linter(Program("pre-commit run"), red=(r"\w.*\.\.\.\.Failed$", "black..........Failed")),
    "mypy": TypeChecker(
        Program("mypy", "-p -m", recursive=True),
        red=(rf"Found {SOME} errors? in \d+ files? \(|\S+\.pyi?:\d+(?::\d+)?: error: ", "a.py:3: error: No [misc]"),
        green=("Success: no issues", "Success: no issues found in 3 source files"),
    ),
    "pyright": TypeChecker(
        Program("pyright, basedpyright"),
        red=(rf"{SOME} errors?, \d+ warnings?, \d+ |\S+\.pyi?:\d+:\d+ - error: ", "1 error, 0 warnings, 0 notes"),
        green=(r"0 errors, \d+ warnings?, \d+ ", "0 errors, 0 warnings, 0 informations"),
    ),
}
