"""Reads what a run's output shows, whichever command printed it."""

import re

from msgspec import Struct

from injectors.checks import forms
from injectors.checks.commands import Check, checks_of
from injectors.shell import commands_in
from injectors.text import NO_OUTPUT, excerpt, uncoloured

MAX_NAMES = 5

_EDGE_CHARS = 40_000
_LINE_CHARS = 300
_MAX_SIGNS = 12
_MAX_ECHOES = 6
# What a task runner or a log puts before each line: `[lint] `, `web:test: `, `@app/web test: `, `api-1  | `.
_PREFIX = re.compile(r"\n(?:\[[\w:.@/ -]+\]|[\w@/.-]+[: ](?:test|lint|build|typecheck)[\w:-]*:|[\w.-]+ +\|(?= )) +")
_ECHO = forms.line_pattern(r"(?:\[\S+\] )?[$>+] (.+)|task: \[\S+\] (.+)|\S+ commands\[\d\]> (.+)")
_SUMMARY = re.compile(r"\n(?:[= ]*\d|Tests\b|FAILED \()")
_TEST_PASSED = re.compile(r"--- PASS:|\bPASSED\b|\.\.\. ok$|^\s*(?:\(pass\)|[\u2713\u2714\u221a]|ok \d|Passed )")
_TEST_FAILED = re.compile(r"FAIL|ERROR|\(fail\)|[\u2715\u2716\u2717\u00d7]")
_CARGO_RAN = re.compile(r"\ntest result: \w+\. (?:[1-9]|0 passed; [1-9])")


class Shown(Struct, omit_defaults=True):
    signs: dict[str, str] = {}
    """By family, its red and green lines in order, as `r` and `g`. Red lines up to a summary are one."""
    failing: dict[str, list[str]] = {}
    """By family, the first failing tests, and one more if there are more."""
    failed_tasks: list[str] = []
    """An empty name is a task that was not named."""
    echoed: list[Check] = []
    """The checks that a task said it would run."""
    never_started: bool = False
    nothing_tested: bool = False
    lines: int = 0
    printed: bool = False

    def followed_by(self, later: "Shown") -> "Shown":
        signs = {key: self.signs.get(key, "") + later.signs.get(key, "") for key in self.signs | later.signs}
        return Shown(
            {family: _bounded(marks) for family, marks in signs.items()},
            later.failing | self.failing,
            later.failed_tasks or self.failed_tasks,
            self.echoed or later.echoed,
            self.never_started or later.never_started,
            self.nothing_tested or later.nothing_tested,
            self.lines + later.lines,
            self.printed or later.printed,
        )


def read_output(output: str, checks: list[Check]) -> Shown:
    lines = output.count("\n") + 1
    if len(output) > 2 * _EDGE_CHARS:
        output = output[:_EDGE_CHARS] + "\n" + output[-_EDGE_CHARS:]
    whole = "".join("\n" + line.strip()[:_LINE_CHARS] for line in uncoloured(output).splitlines())
    text = _PREFIX.sub("\n", whole)
    shown = Shown(lines=lines, never_started=bool(forms.NEVER_STARTED.search(text[:2000])))
    shown.printed = not NO_OUTPUT.fullmatch(output.strip())
    families = [name for check in checks for name in (check.family, forms.COMPILERS.get(check.family, check.family))]
    if task := next((check for check in checks if not check.family), None):
        families = list(forms.FORMS)
        shown.failed_tasks = [_captured(found) for found in forms.TASK_FAILED.finditer(whole)][:_MAX_SIGNS]
        shown.echoed = _echoed(whole, task)
    for family in dict.fromkeys(families):
        _read_family(shown, family, text)
    if shown.signs.get("cargo") and "test result: ok" in text and not _CARGO_RAN.search(text):
        shown.nothing_tested = "r" not in shown.signs.pop("cargo")
    shown.nothing_tested |= bool(forms.NOTHING_TESTED.search(text))
    return shown


def _read_family(shown: Shown, family: str, text: str) -> None:
    form = forms.FORMS[family]
    marks = [(found.start(), mark) for mark, of in (("r", form.red), ("g", form.green)) for found in of.finditer(text)]
    if marks:
        shown.signs[family] = _bounded(_in_order(sorted(marks), text))
    if "r" in shown.signs.get(family, ""):
        names = dict.fromkeys(map(_captured, form.name.finditer(text)))
        shown.failing[family] = list(names)[: MAX_NAMES + 1]


def all_pass(tests: list[str], output: str) -> bool:
    """Whether each of these tests, which must be all that failed, is named as passed and nowhere as failed."""
    if not 0 < len(tests) <= MAX_NAMES:
        return False
    lines = [line[:_LINE_CHARS] for line in uncoloured(output[-2 * _EDGE_CHARS :]).splitlines()]
    for test in tests:
        name = re.compile(rf"(?<!\w){re.escape(test)}(?![\w/])")
        verdicts = [name.sub("", line) for line in lines if test in line and name.search(line)]
        if not any(map(_TEST_PASSED.search, verdicts)) or any(map(_TEST_FAILED.search, verdicts)):
            return False
    return True


def _echoed(text: str, task: Check) -> list[Check]:
    lines = [found[found.lastindex or 0] for found in _ECHO.finditer(text[:4000])]
    if task.runner.startswith(("make ", "just ")):  # They echo a recipe with no mark.
        lines += text.split("\n", 2)[1:2]
    return [
        check
        for line in lines[: 2 * _MAX_ECHOES]
        if "…" not in line and "cd " not in line
        for command in commands_in(line)
        for check in checks_of(command, task.directory)
        if not check.doubtful
    ][:_MAX_ECHOES]


def _captured(found: re.Match[str]) -> str:
    return excerpt(found[found.lastindex], 80) if found.lastindex else ""


def _in_order(marks: list[tuple[int, str]], text: str) -> str:
    signs, is_open = "", False
    for at, mark in marks:
        signs += "" if is_open and mark == "r" else mark
        is_open = mark == "r" and not _SUMMARY.match(text, at)
    return signs


def _bounded(marks: str) -> str:
    return marks if len(marks) <= _MAX_SIGNS else ("r" if "r" in marks else "g") + marks[1 - _MAX_SIGNS :]
