"""Reads what a run's output shows, whichever command printed it."""

import re
from functools import cache

from msgspec import Struct

from injectors.checks.commands import Check, checks_of
from injectors.checks.runners import RUNNERS
from injectors.checks.runners.record import NEVER
from injectors.shell import commands_in
from injectors.text import NO_OUTPUT, excerpt, uncoloured

MAX_NAMES = 5

_EDGE_CHARS = 40_000
_LINE_CHARS = 300
_MAX_SIGNS = 12
_MAX_ECHOES = 6
_SUMMARY_CHARS = 2500
_SUMMARY_LINES = 25


@cache
def _line_pattern(pattern: str) -> re.Pattern[str]:
    """It opens with a newline and not with `^`, since `re` skips quickly to a literal."""
    return re.compile(rf"\n(?:{pattern})", re.M)


# What a task runner or a log puts before each line: `[lint] `, `web:test: `, `@app/web test: `, `api-1  | `.
# One space before the bar, after a name without a number, is a runner's own: Deno's `FAILED | 2 passed`.
_PREFIX = _line_pattern(
    r"(?:\[(?!  )[\w:.@/ -]++\]|[\w@/.-]++(?:[: ](?:test|lint|build|typecheck)[\w:-]*:|(?: |(?<=\d)) +\|)) +"
)
_ECHO = _line_pattern(r"(?:\[\S+\] )?[$>+] (.+)|task: \[\S+\] (.+)|\S+ commands\[\d\]> (.+)")
_TASK_FAILED = _line_pattern(
    r"\[(\S+)\] ERROR task failed|error: script \"(\S+)\" exited with"
    r"|g?make(?:\[\d+\])?: \*\*\* \[(?:.*: )?(\S+)\] (?!.*ignored)"
    r"|error: Recipe `(\S+)` failed|task: Failed to run task \"(\S+?)\""
    r"|npm (?:ERR!|error) Lifecycle script `(\S+)` failed"
    r"|> Task (\S+) FAILED|npm ERR! (?:Test failed|code ELIFECYCLE)|ELIFECYCLE\b|error Command failed with exit"
    r"|ERR_PNPM_RECURSIVE_RUN_FIRST_FAIL|ERROR +run failed|(?:\S+ (\S+): )?Exited with code [1-9]"
)
"""A task runner's report that a task failed. It captures the task's name, if there is one."""
# Apart, because `re` finds a pattern that opens with a literal many times faster than a choice of them.
_NEVER_STARTED = [
    re.compile(pattern)
    for pattern in (
        r"\n(?:\S*sh|env|timeout|\(eval\))(?::\d+)?: .*(?:not found|[Nn]o such file|Permission denied)",
        r"\n(?:\S*python[\d.]*: No module named|ERROR: (?:file or directory )?not found|\S+: command not found)",
        r"cd:(?<!\wcd:).*(?:o such file|can't cd)", "Missing script", "cript not found", r"Command \S+ not found",
        r"No rule to make target '[\w:-]+'\.", r"no (?:makefile found|task \S+ found|such command)", "Failed to spawn",
        "does not contain recipe", "is not recognized as", "error: unrecognized arguments", "npm (?:ERR!|error) enoent",
        "could not determine executable", r"service \S+ is not running", "Cannot connect to the Docker",
    )
]  # fmt: skip
# A checker that is given a wrong path reports it as it would a fault in the code.
_WRONG_PATH = re.compile(
    r"E902 (?:No such file|FileNotFound)|mypy: (?:can't|error: cannot) read file|F0001: No module"
    r"|No files matching the pattern"
    r"|error TS(?:505[78]|6053):|: directory not found|no Go files in |(?:cannot find|does not contain) main module"
    r"|go\.mod file not found|could not find `Cargo\.toml`|no test target named|did not match any packages"
    r"|no POM in this directory|error MSB100[39]|No files were processed|File or directory \S+ does not exist"
)
_RED_FILE = _line_pattern(r"(?:FAIL(?:ED)?|ERROR)[ \t]+([\w@.-]*[./][\w@./-]+)")
_SUMMARY = _line_pattern("|".join(each.summary[0] for each in RUNNERS.values() if each.summary != NEVER))
_NOTHING_TESTED = _line_pattern("|".join(each.empty[0] for each in RUNNERS.values() if each.empty != NEVER))
_LINES_OF = {
    family: _line_pattern(f"(?P<summary>{each.summary[0]})|(?P<red>{each.red[0]})|(?P<green>{each.green[0]})")
    for family, each in RUNNERS.items()
}
_FAILED_TEST = re.compile(
    "|".join(f"(?:{each.failing[0]})(?P<{family}>)" for family, each in RUNNERS.items() if each.message != NEVER)
)
_TEST_PASSED = re.compile(r"--- PASS:|\bPASSED\b|\.\.\. ok$|^\s*(?:\(pass\)|[\u2713\u2714\u221a]|ok \d|Passed )")
_TEST_FAILED = re.compile(r"FAIL|ERROR|\(fail\)|[\u2715\u2716\u2717\u00d7]")


class Evidence(Struct, omit_defaults=True):
    """What an output shows of the checks that printed it."""

    signs: dict[str, str] = {}
    """By family, an `r` or a `g` for each red or green line, in order. The red lines of one run make one `r`."""
    failing: dict[str, list[str]] = {}
    """By family, the first failing tests, and one more if there are more."""
    failed_tasks: list[str] = []
    """The empty string stands for a task whose name was not given."""
    echoed: list[Check] = []
    """The checks among the commands that a task echoed."""
    never_started: bool = False
    nothing_tested: bool = False
    lines: int = 0
    printed: bool = False
    wrong_path: bool = False
    red_files: list[str] = []
    """The first files or packages in which tests failed, and one more if there are more."""

    def followed_by(self, later: "Evidence") -> "Evidence":
        signs = {key: self.signs.get(key, "") + later.signs.get(key, "") for key in self.signs | later.signs}
        return Evidence(
            {family: _bounded(marks) for family, marks in signs.items()},
            later.failing | self.failing,
            later.failed_tasks or self.failed_tasks,
            self.echoed or later.echoed,
            self.never_started or later.never_started,
            self.nothing_tested or later.nothing_tested,
            self.lines + later.lines,
            self.printed or later.printed,
            self.wrong_path or later.wrong_path,
            list(dict.fromkeys(self.red_files + later.red_files))[: MAX_NAMES + 1],
        )


def read_output(output: str, checks: list[Check]) -> Evidence:
    lines = output.count("\n") + 1
    if len(output) > 2 * _EDGE_CHARS:
        output = output[:_EDGE_CHARS] + "\n" + output[-_EDGE_CHARS:]
    whole = _stripped(uncoloured(output).splitlines())
    text = _PREFIX.sub("\n", whole)
    evidence = Evidence(lines=lines, printed=not NO_OUTPUT.fullmatch(output.strip()))
    evidence.never_started = any(pattern.search(text, 0, 2000) for pattern in _NEVER_STARTED)
    evidence.nothing_tested = any(check.kind == "test" for check in checks) and bool(_NOTHING_TESTED.search(text))
    families = [name for check in checks for name in check.families]
    if tasks := [check for check in checks if not check.family]:
        evidence.failed_tasks = [_captured(found) for found in _TASK_FAILED.finditer(whole)][:_MAX_SIGNS]
        evidence.echoed = _echoed(whole, tasks[0])
        families += _families_in(text, tests_only=all(task.kind == "test" for task in tasks))
    for family in dict.fromkeys(families):
        if signs := _signs(family, text):
            evidence.signs[family] = _bounded(signs)
        if "r" in signs:
            names = dict.fromkeys(map(_captured, _line_pattern(RUNNERS[family].failing[0]).finditer(text)))
            evidence.failing[family] = list(names)[: MAX_NAMES + 1]
    if any(evidence.failing.values()):
        evidence.red_files = list(dict.fromkeys(_RED_FILE.findall(text)))[: MAX_NAMES + 1]
    else:
        evidence.wrong_path = bool(_WRONG_PATH.search(text, 0, 600))
    return evidence


def _families_in(text: str, tests_only: bool) -> list[str]:
    """A task may run any runner. One pass finds the few lines that some runner knows, and each is tried on those."""
    families, pattern = _candidates(tests_only)
    known = "".join("\n" + lines for lines in pattern.findall(text))
    return [family for family in families if _LINES_OF[family].search(known)] if known else []


@cache
def _candidates(tests_only: bool) -> tuple[list[str], re.Pattern[str]]:
    """The families, and a pattern that captures any of their lines with the next, since a phrase may span two."""
    runners = {family: each for family, each in RUNNERS.items() if each.kind in ("test", "any") or not tests_only}
    phrases = (phrase for each in runners.values() for phrase in (each.summary, each.red, each.green))
    choice = "|".join(phrase[0] for phrase in phrases if phrase != NEVER)
    return list(runners), re.compile(rf"\n(?=\S)(?={choice})(?=(.*(?:\n+.*)?))", re.M)


def _signs(family: str, text: str) -> str:
    signs, previous = "", None
    for found in _LINES_OF[family].finditer(text):
        if found.lastgroup == "green":
            signs += "g"
        elif previous != "red":  # Red lines and the summary after them are one run.
            signs += "r"
        previous = found.lastgroup
    return signs


def ends_red(output: str) -> bool:
    """Whether its last lines hold any runner's summary of a failed test run."""
    tail = output[-_SUMMARY_CHARS:]
    if not _speaks_of_failure(tail):
        return False
    lines = [uncoloured(line) for line in tail.splitlines()[-_SUMMARY_LINES:] if _speaks_of_failure(line)]
    return bool(lines and _SUMMARY.search(_PREFIX.sub("\n", _stripped(lines))))


def failed_test(line: str) -> tuple[str, str] | None:
    """The test that a line names as failed, and the pattern of its message, where its runner has one."""
    found = _FAILED_TEST.match(line)
    return (next(filter(None, found.groups())), RUNNERS[found.lastgroup or ""].message[0]) if found else None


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
    if task.runner.startswith(("make ", "just ")):  # They echo a command without a `$` before it.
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
    """The name of a task or a test, without the suites that hold it: `adds` for `calc > adds`."""
    return excerpt(re.split(" [>\u203a] ", found[found.lastindex])[-1], 80) if found.lastindex else ""


def _stripped(lines: list[str]) -> str:
    return "\n" + "\n".join([line.strip()[:_LINE_CHARS] for line in lines])


def _speaks_of_failure(text: str) -> bool:
    lower = text.lower()
    return "fail" in lower or "error" in lower


def _bounded(marks: str) -> str:
    return marks if len(marks) <= _MAX_SIGNS else ("r" if "r" in marks else "g") + marks[1 - _MAX_SIGNS :]
