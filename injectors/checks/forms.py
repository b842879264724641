"""How each family of runners says that it failed or passed. Every pattern matches from a line's first word."""

import re
from typing import NamedTuple

from injectors.checks.programs import Kind

_SOME = r"[1-9]\d*"
_SECONDS = r" in [\d.]+ ?s"


class Form(NamedTuple):
    kind: Kind
    red: re.Pattern[str]
    green: re.Pattern[str]
    name: re.Pattern[str]
    """Captures a failing test."""
    piecemeal: bool
    """It sums up each package, so a green line counts only where the end of the output was seen."""


def line_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"\n(?:{pattern or '(?!)'})", re.M)


def _form(kind: Kind, red: str, green: str = "", name: str = "", piecemeal: bool = False) -> Form:
    return Form(kind, line_pattern(red), line_pattern(green), line_pattern(name), piecemeal)


FORMS: dict[str, Form] = {
    "pytest": _form(
        "test",
        rf"(?:=+ )?(?:\d+ \w+, )*{_SOME} (?:failed|errors?)(?:, \d+ [\w ]+)*{_SECONDS}"
        r"|(?:FAILED|ERROR) \S+\.py(?:::|$| - )"
        r"|=+ (?:FAILURES|ERRORS) =|\S+\.py::\S+ (?:FAILED|ERROR)\b|ImportError while loading conftest"
        r"|FAIL Required test coverage|(?:\S+\.py )?[.sxX]*+[FE][.sxXFE]*+ +\[ *\d+%\]",
        rf"(?:=+ )?{_SOME} passed(?:, \d+ (?!failed|error)[\w ]+)*{_SECONDS}",
        r"(?:FAILED|ERROR) \S+?\.py::(?:\w+::)*(\w+)|\S+\.py::(?:\w+::)*(\w+)\S* FAILED|ERROR (\S+\.py)\b"
        r"|_{3,} (?:\w+\.)?(test\w+)\S* _{3}",
    ),
    "unittest": _form(
        "test",
        r"FAILED \((?:failures|errors)=|(?:FAIL|ERROR): \w+ \([\w.]+\)",
        rf"Ran {_SOME} tests? in .*\n+OK\b|OK \((?:skipped|expected)",
        r"(?:FAIL|ERROR): (\w+) \(",
    ),
    "jest": _form(
        "test",
        rf"(?:Tests|Test Suites): +{_SOME} failed|FAIL \S+\.[cm]?[jt]sx?\b",
        rf"Tests: +(?:\d+ (?:skipped|todo), )*{_SOME} passed",
        r"● (?!Console|Test suite failed|Validation|Deprecation)(?:.* \u203a )?(.+)",
    ),
    "vitest": _form(
        "test",
        rf"(?:Tests|Test Files) +{_SOME} failed|FAIL  +\S.*\.[cm]?[jt]sx?\b|Errors  {_SOME} error",
        rf"Tests +{_SOME} passed",
        r"FAIL  .* > (.+)",
    ),
    "mocha": _form("test", rf"{_SOME} failing$", rf"{_SOME} passing \(", piecemeal=True),
    "playwright": _form("test", rf"{_SOME} failed$", rf"{_SOME} passed \(\d", r"\d+\) .*:\d+ .*\u203a ([^─\n]+)"),
    "bun": _form("test", rf"{_SOME} fail$|\(fail\) ", r"0 fail$", r"\(fail\) (?:.* > )?(.+?)(?: \[[\d.]+m?s\])?$"),
    "deno": _form("test", r"FAILED \| \d+ passed", rf"ok \| {_SOME} passed", r"(.+) \.\.\. FAILED \("),
    "node": _form(
        "test",
        rf"[#\u2139] fail {_SOME}|not ok \d+ (?!.*# TODO)",
        r"[#\u2139] fail 0",
        r"not ok \d+ - (.+)|✖ (.+) \([\d.]+ms\)",
    ),
    "go": _form(
        "test",
        r"--- FAIL: |FAIL$|FAIL\s+\S+\s+(?:[\d.]+s|\[\w+ failed\])|DONE \d+ tests.* \d+ (?:failure|error)",
        r"ok +\t?\S+\s+(?:[\d.]+s|\(cached\))(?!.*no tests to run)|DONE [1-9]\d* tests(?:, \d+ skipped)? in",
        r"--- FAIL: ([^\s/]+)",
        piecemeal=True,
    ),
    "cargo": _form(
        "test",
        rf"test result: FAILED|test .+ \.\.\. FAILED$|error: test (?:run )?failed|Summary \[.* {_SOME} failed",
        r"test result: ok\.|Summary \[.* passed(?!.* failed)",
        r"test (\S+) \.\.\. FAILED|---- (\S+) stdout ----|FAIL \[.*\] .* (\S+)$",
        piecemeal=True,
    ),
    "maven": _form(
        "any",
        rf"BUILD FAILURE|Tests run: \d+, Failures: (?:{_SOME}|0, Errors: {_SOME})|Failed to execute goal",
        r"BUILD SUCCESS$|Tests run: [1-9]\d*, Failures: 0, Errors: 0, Skipped: \d+$",
        r"(?:\w+\.)*(\w+)(?:\(\S*\))?(?: --)? +Time elapsed.*<<< (?:FAILURE|ERROR)|\w+(?:Tests?|IT)\.(\w+):\d+",
        piecemeal=True,
    ),
    "gradle": _form(
        "any",
        r"BUILD FAILED|FAILURE: Build |\d+ tests? completed, \d+ failed|> Task \S+ FAILED",
        r"BUILD SUCCESSFUL",
        r"\w\S* > (?:.* > )?(.+?)(?:\(\))? FAILED$",
    ),
    "dotnet": _form(
        "test",
        rf"Failed! +- Failed:|Test Run Failed|Test summary: total: \d+, failed: {_SOME}|Test run summary: Failed",
        r"Passed! +- Failed:|Test Run Successful|Test summary: total: [1-9]\d*, failed: 0|Test run summary: Passed",
        r"Failed (?:\w+\.)*(\w+)(?:\(.*\))? \[",
        piecemeal=True,
    ),
    "ctest": _form("test", rf"\d+% tests passed, {_SOME} tests? failed", r"100% tests passed", r"\d+ - (\S+) \(Failed"),
    "rspec": _form("test", rf"\d+ examples?, {_SOME} failure", rf"{_SOME} examples?, 0 failures", r"rspec \S+ # (.+)"),
    "phpunit": _form(
        "test", rf"FAILURES!$|ERRORS!$|Tests: {{3,}}{_SOME} failed.*assertion", r"OK \([1-9]", r"\d+\) \S+::(\w+)"
    ),
    "minitest": _form(
        "test",
        rf"\d+ runs, \d+ assertions, (?:{_SOME} failures|0 failures, {_SOME} errors)",
        rf"{_SOME} runs, \d+ assertions, 0 failures, 0 errors",
    ),
    "exunit": _form(
        "test", rf"(?:\d+ \w+, )?\d+ tests?, {_SOME} failure", rf"(?:\d+ \w+, )?{_SOME} tests?, 0 failures"
    ),
    "tox": _form("any", r"evaluation failed :\(|Session \S+ failed", r"congratulations :\)"),
    "ruff": _form(
        "lint",
        rf"Found {_SOME} (?:errors?\.$|diagnostic)|Found \d+ errors? \(\d+ fixed, {_SOME} remaining"
        r"|[A-Z]{1,5}\d{3,4} .*\n--> \S+:\d+|\S+\.py:\d+:\d+: [A-Z]{1,5}\d{3,4} ",
        r"All checks passed!|Found \d+ errors? \(\d+ fixed, 0 remaining",
    ),
    "flake8": _form("lint", r"\S+\.py:\d+:\d+: [A-Z]+\d{3,4}\b", r"Your code has been rated at 10\.00"),
    "format": _form(
        "lint",
        r"[Ww]ould reformat|\d+ files? would be reformatted|Code style issues found|Diff in \S+",
        r"\d+ files? (?:already formatted|would be left unchanged)|All matched files use Prettier",
    ),
    "pre-commit": _form("lint", r"\w.*\.{4}Failed$"),
    "eslint": _form(
        "lint", rf"✖ \d+ problems? \({_SOME} error|\d+:\d+ +error  |ESLint found too many", r"✖ \d+ problems? \(0 e"
    ),
    "biome": _form(
        "lint",
        rf"Checked \d+ files? in .*\nFound {_SOME} error|\u00d7 Some (?:errors|warnings) were emitted"
        r"|(?:at )?\S+ (?:lint/\S+|assist/\S+|format|parse) [^\n\u2501]*\u2501+\n+[\u00d7\u2716] ",
        rf"Checked {_SOME} files? in .*$(?!\nFound \d+ error)",
    ),
    "golangci": _form("lint", rf"{_SOME} issues:$|\S+\.go:\d+(?::\d+)?: .* \([a-z]\w+\)$", r"0 issues\.$"),
    "shellcheck": _form("lint", r"\^-*\^? SC\d{4}"),
    "mypy": _form(
        "types", rf"Found {_SOME} errors? in \d+ files? \(|\S+\.pyi?:\d+(?::\d+)?: error: ", r"Success: no issues"
    ),
    "pyright": _form(
        "types", rf"{_SOME} errors?, \d+ warnings?, \d+ |\S+\.pyi?:\d+:\d+ - error: ", r"0 errors, \d+ warnings?, \d+ "
    ),
    "tsc": _form("types", r"(?:\S.*[:-] )?error TS\d+: "),
    "bundler": _form("build", r"error during build|Failed to compile|[✗x] Build failed", r"✓ built in "),
    "go-build": _form("build", r"(?:vet: )?\S+\.go:\d+:\d+: "),
    "rustc": _form("build", r"error\[E\d+\]|error: could not compile", r"Finished .* target\(s\) in "),
    "msbuild": _form("build", r"Build FAILED|Build failed with|\S.*: error [A-Z]+\d+: ", r"Build succeeded"),
    "cc": _form("build", r"\S+\.(?:[ch](?:pp)?|cc|java):\d+(?::\d+)?: (?:fatal )?error: "),
}

COMPILERS = {"go": "go-build", "cargo": "rustc", "dotnet": "msbuild", "golangci": "go-build"}
"""A runner that must first compile also fails in its compiler's words."""

SILENT_WHEN_GREEN = frozenset(("tsc", "go-build", "eslint", "flake8", "shellcheck", "cc"))

TASK_FAILED = line_pattern(
    r"\[(\S+)\] ERROR task failed|error: script \"(\S+)\" exited with"
    r"|g?make(?:\[\d+\])?: \*\*\* \[(?:.*: )?(\S+)\] (?!.*ignored)"
    r"|error: Recipe `(\S+)` failed|task: Failed to run task \"(\S+?)\""
    r"|npm (?:ERR!|error) Lifecycle script `(\S+)` failed"
    r"|> Task (\S+) FAILED|npm ERR! (?:Test failed|code ELIFECYCLE)|ELIFECYCLE\b|error Command failed with exit"
    r"|ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL|ERROR +run failed|(?:\S+ (\S+): )?Exited with code [1-9]"
)
"""A task runner's own word that a task failed, with the task's name where it gives one."""

NEVER_STARTED = re.compile(
    r"^(?:\S*sh|env|timeout|\(eval\))(?::\d+)?: .*(?:not found|No such file|no such file|Permission denied)"
    r"|\bcd:.*(?:o such file|can't cd)|^\S*python[\d.]*: No module named|Missing script|[Ss]cript not found"
    r"|No rule to make target '[\w:-]+'\.|no makefile found|no task \S+ found|does not contain recipe"
    r"|Command \S+ not found|Failed to spawn|no such command|is not recognized as"
    r"|^ERROR: (?:file or directory )?not found"
    r"|error: unrecognized arguments|could not determine executable|service \S+ is not running"
    r"|npm (?:ERR!|error) enoent|Cannot connect to the Docker|^\S+: command not found",
    re.M,
)
NOTHING_TESTED = line_pattern(
    r"(?:=+ )?(?:no tests ran|\d+ (?:deselected|skipped)(?:, \d+ (?:warning|deselected|skipped)\w*)* in )|Ran 0 tests"
    r"|No tests? (?:files )?found|ok .*\[no tests to run\]|No test matches"
)
