"""Picks the line of a command's output that says why it failed, passing over banners, hints and usage."""

import re

from injectors.signs import languages

_NEARBY = 12
_SHORT_OUTPUT = 3
_TASK_PREFIX = re.compile(r"\[[a-z][\w:.-]{0,40}\] |@?[\w./-]{1,60}[ :](?:build|test|lint|typecheck): ")
_FAILED_TEST = re.compile(
    r"--- FAIL: (?P<go>\S+)|(?:\(fail\)|\u25cf(?! Console)|FAIL +(?=\S+ > )) ?(?P<script>.+?)(?: \[[\d.]+m?s\])?$"
    r"|test (?P<rust>\S+) \.\.\. FAILED"
)
_GO_MESSAGE = re.compile(r"\w+_test\.go:\d+: (.+)|Error: +\t(.+)|(panic: .+)")
_SCRIPT_MESSAGE = re.compile(r"((?:\w*Error|error): .+|expect\(.+)")
_BANNER = re.compile(
    r"\$ |> \S+@|hint: |warning\b|Run '|Try '|For more information|at \S.*:\d+|from \S+:\d+|Node\.js v|Bun v|FAIL\b"
    r"|\W*(?:error:? )?(?:task failed|script \S+ (?:exited|failed)|(?:command |process )?(?:failed"
    r"|exited) with (?:exit )?code"
    r"|exit status \d|failed to push some refs|could not compile|aborting due to|found \d+ errors?\b|some errors were)"
    r"|npm (?:error|err!) (?:code |errno |path |command |a complete log|lifecycle|workspace|location)|\W*ELIFECYCLE"
    r"|make\S*: (?:\*\*\* \[|leaving|entering)|husky - |\^C$|\d+ issues?:|(?:finished|done) in \d",
    re.I,
)
# In order of how surely each names the cause. The first line of a kind is taken, since the later ones follow from it.
_CAUSES = (
    re.compile(r"(?:FAILED|ERROR) \S+::|E {3}\S"),
    re.compile(
        r"(?:\S*/)?(?:(?:ba|z|da)?sh|\(eval\)):|CONFLICT \(|! \[|panic: "
        r"|[\w.-]{1,30}: .*(?:No such file or directory|Permission denied)"
    ),
    re.compile(r"(?:\S+?\.\w{1,5}(?::\d+:\d+:?|\(\d+,\d+\):) (?!warning|note)\S|\S+\.\w{1,5}:\d+: (?:fatal )?error)"),
    re.compile(r"(?:[\w.-]{1,30}: )?(?:fatal|error)(?:\[\w+\]| TS\d+| \(.{0,40}\))?:|npm (?:error|err!) \S", re.I),
    re.compile(r"[\u274c\u2716\u2717\u00d7] |\d+:\d+ +error "),
    re.compile(r"\S+\.\w{1,5}:\d+: (?!warning|note|in )\w"),
)
_USAGE = re.compile(r"usage:|available \w+:", re.I)
_TROUBLE = re.compile(languages.TROUBLE, re.I)
_SEARCH_HIT = re.compile(r"(?:\S+:)?\d+:")
_SPEAKER = re.compile(r"[a-z][\w.-]{0,30}: |HTTP \d{3}")
_TABLE_ROW = re.compile(r"[\t\u2502]|^[d-][rwx-]{9}")
_NO_TEST_FAILED = re.compile(r"0 fail$|(?:=+ )?\d+ passed(?:, \d+ (?:skipped|warnings?))* in \d")
_RUBY_FRAME = re.compile(r"^\S+\.rb:\d+:in [`'][^']*': ")
_RULE = re.compile(r" ?[\u2500\u2501]{3,}")


def failed_test_in(lines: list[str]) -> str:
    """The first failed test of a Go, JavaScript or Rust run, with its message where that is near."""
    lines = [_bare(line) for line in lines]
    for index, line in enumerate(lines):
        if not (found := _FAILED_TEST.match(line)) or (line[0] == "\u25cf" and ".service" in line):
            continue
        before, after = lines[max(0, index - _NEARBY) : index][::-1], lines[index + 1 : index + _NEARBY]
        name = found[found.lastindex or 0]
        if found["go"]:
            name, near = _go_test(name, index, lines)
            pattern = _GO_MESSAGE
        else:
            pattern, near = _SCRIPT_MESSAGE, _until_another_test(before if line.startswith("(fail)") else after)
        message = next((said[said.lastindex or 0] for each in near if (said := pattern.match(each))), "")
        return f"{name}: {message}" if message else f"{name} failed"
    return ""


def _go_test(name: str, index: int, lines: list[str]) -> tuple[str, list[str]]:
    """The test's first failed subtest, or else itself, and the lines that may hold its message."""
    subtests = (each.split()[2] for each in lines[index:] if each.startswith(f"--- FAIL: {name}/"))
    name = next(subtests, name)
    # With `-v`, a test's messages follow the line that announces it.
    start = next((at for at, each in enumerate(lines) if each.split() == ["===", "RUN", name]), index)
    return name, _until_another_test(lines[start + 1 : start + _NEARBY])


def cause_in(lines: list[str]) -> str:
    lines = [line for line in map(_bare, lines) if line]
    # Tests that passed may have logged errors on purpose.
    passed = max((index for index, line in enumerate(lines) if _NO_TEST_FAILED.match(line)), default=-1)
    told = [_RUBY_FRAME.sub("", line) for line in lines[passed + 1 :] if not _BANNER.match(line)]
    return _by_known_form(told) or _by_place_or_wording(told) or _last_words(told)


def _by_known_form(told: list[str]) -> str:
    for pattern in _CAUSES:
        found = [index for index, line in enumerate(told) if pattern.match(line)]
        if pattern is _CAUSES[0]:  # pytest's summary names the test as well.
            found = [index for index in found if not told[index].startswith("E ")] or found
        if found:
            return _with_its_sequel(told, found[0])
    return ""


def _by_place_or_wording(told: list[str]) -> str:
    if usage := next((index for index, line in enumerate(told) if _USAGE.match(line)), 0):
        return told[usage - 1]
    if 0 < len(told) <= _SHORT_OUTPUT and _SPEAKER.match(told[0]):
        return _with_its_sequel(told, 0)
    telling = [index for index, line in enumerate(told) if _TROUBLE.search(line) and not _SEARCH_HIT.match(line)]
    return _with_its_sequel(told, telling[-1]) if telling else ""


def _last_words(told: list[str]) -> str:
    if not told or _TABLE_ROW.search(told[-1]):  # Better no cause than a row of what did work.
        return ""
    heading = next((index for index, line in enumerate(told[:2]) if line.endswith(":") and " " in line), None)
    return told[-1] if heading is None else _with_its_sequel(told, heading)


def _bare(line: str) -> str:
    prefix = _TASK_PREFIX.match(line)
    line = line[prefix.end() :] if prefix else line
    return (line if line.isascii() else _RULE.sub("", line)).strip()


def _with_its_sequel(lines: list[str], index: int) -> str:
    runs_on = lines[index].endswith(":") and not _TABLE_ROW.search("".join(lines[index + 1 : index + 2]))
    return " ".join(lines[index : index + (2 if runs_on else 1)])


def _until_another_test(lines: list[str]) -> list[str]:
    ends = (index for index, line in enumerate(lines) if line.startswith(("=== RUN", "--- PASS", "(pass)", "ok ")))
    return lines[: next(ends, None)]
