"""Why a call failed: the class, the message and the innermost frame, past banners, hints and usage."""

import re
from itertools import filterfalse

from msgspec import Struct

from injectors.checks import ends_red, failed_test
from injectors.clients import ANY_CLIENT, Phrases
from injectors.results.json_value import before_a_note, value_of
from injectors.results.signs import Verdict
from injectors.results.signs.json_form import detail_of
from injectors.text import excerpt, languages, uncoloured

MESSAGE_CHARS = 160
_LABEL_CHARS = 60
_EDGE = 4000  # The cause is near the start or the end of a long output.
_SEARCHED_EDGE = 50_000  # But a failed test can be anywhere among those that passed.
_LINE_CHARS = 1000

# A message must follow, which leaves out the `except KeyError:` of a listing. One that ends in a colon runs on.
_RAISED = re.compile(
    r"(?:(?<![\w.])(?:\w+\.)*([A-Z]\w*(?:Error|Exception|Expired))|^(?:[a-z_]\w*\.)+([A-Z][a-z]\w*))"
    r"(?: \[\w+\])?: +([^#\s].*(?:(?<=:)\n.*)?)",
    re.M,
)
_MAY_BE_RAISED = re.compile(r"E(?<=\wE)(?:rror|xception|xpired)|\.[A-Z][a-z]")
_AFTER_FRAMES = re.compile(r'^  File ".*\n(?:    .*\n)*+(?:\w+\.)*+([A-Z]\w*+)(?:: (.*))?$', re.M)
# A handler, and a numbered line of a listing or a search.
_SOURCE = re.compile(r"^(?:.{0,20}\b(?:except|catch|class) |(?:\S+[:-])?\d+[:-](?: {2}|\t)| *\d+ [|\u2502]).*", re.M)
_WRAPPING = re.compile(
    r"</?(?:output|output_head|output_tail|tool_use_error|error|system|shell_metadata|stdout|stderr)>|<warning>[^<]*</warning>",
    re.S,
)
_NOISE = re.compile(r"\W*$|(?:Output|Error|ERROR):$|\[std(?:out|err)\]$")
_MAKE = re.compile(r"make\S*: \*\*\* ")
_PYTHON_FRAME = re.compile(r'File "([^"\n]+)", line (\d+)(?:, in (\S+))?')
_PYTEST_FRAME = re.compile(r"^(\S+\.py):(\d+): (?:in (\S+)|\w+)$", re.M)
_SCRIPT_FRAME = re.compile(r"^[ \t]+at (?:async )?(.+:\d+\)?)$", re.M)
_NEARBY = 12
_SHORT_OUTPUT = 3
_TASK_PREFIX = re.compile(r"\[[a-z][\w:.-]{0,40}\] |@?[\w./-]{1,60}[ :](?:build|test|lint|typecheck): ")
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


class Failure(Struct, frozen=True, omit_defaults=True):
    label: str
    """The exception's class, `exit 1`, `HTTP 404`, or empty."""
    message: str
    frame: str = ""
    """The innermost stack frame, where the result shows one."""


def describe(verdict: Verdict, phrases: Phrases = ANY_CLIENT) -> Failure:
    whole = uncoloured(_ends(_out_of_json(verdict.detail), _SEARCHED_EDGE))
    whole = _WRAPPING.sub("", "\n".join(filterfalse(phrases.framing_lines.match, whole.splitlines())))
    text, label = _ends(whole, _EDGE), verdict.label
    lines = [line[:_LINE_CHARS] for line in whole.splitlines()]
    lines = list(filterfalse(phrases.framing_lines.match, filterfalse(_NOISE.match, lines)))
    if test := _failed_test_in(lines):
        message = test
    elif _MAY_BE_RAISED.search(text) and (raised := _RAISED.findall(_SOURCE.sub("", text))):
        usual, dotted, message = raised[-1]
        label = label if label.startswith("HTTP") else excerpt(usual or dotted, _LABEL_CHARS)
    elif '  File "' in text and (raised := _AFTER_FRAMES.findall(text)):
        label, message = excerpt(raised[-1][0], _LABEL_CHARS), raised[-1][1]
    else:
        # A tool says first what went wrong; a command may say it anywhere.
        message = _cause_in(lines) if _is_a_commands(label, whole, text, lines) else " ".join(lines[:3])
        message = message.removeprefix("Error: ").lstrip(":;,)]> ").removeprefix("- ")
    frame = _innermost_frame(text, message)
    return Failure(excerpt(label, _LABEL_CHARS), excerpt(message, MESSAGE_CHARS), excerpt(frame, MESSAGE_CHARS))


def _is_a_commands(label: str, whole: str, ends: str, lines: list[str]) -> bool:
    by_make = any(map(_MAKE.match, lines[-1:]))
    return label.startswith("exit") or ends_red(whole) or by_make or bool(_SCRIPT_FRAME.search(ends))


def _out_of_json(detail: str) -> str:
    body = detail.lstrip(" :-").strip()
    value = value_of(before_a_note(body) or body) if body.startswith("{") else None
    return detail_of(value) if isinstance(value, dict) else detail


def _ends(text: str, edge: int) -> str:
    return f"{text[:edge]}\n{text[-edge:]}" if len(text) > 2 * edge else text


def _innermost_frame(text: str, message: str) -> str:
    if frames := _PYTHON_FRAME.findall(text) or (".py:" in text and _PYTEST_FRAME.findall(text)):
        path, line, function = frames[-1]
        return f"{path}:{line}" + (f" in {function}" if function and function != "<module>" else "")
    # Such frames follow their message. One that comes before it is of an error that was only logged.
    found = _SCRIPT_FRAME.search(text, max(0, text.find(message[:40])))
    return found[1] if found else ""


def _failed_test_in(lines: list[str]) -> str:
    """The first failed test, with its message where that is near."""
    lines = [_bare(line) for line in lines]
    for index, line in enumerate(lines):
        if not (found := failed_test(line)) or (line[0] == "\u25cf" and ".service" in line):  # systemd's bullet.
            continue
        name, pattern = found
        if line.startswith("--- FAIL"):
            name, near = _go_test(name, index, lines)
        elif line.startswith("(fail)"):  # Bun prints the message first.
            near = _until_another_test(lines[max(0, index - _NEARBY) : index][::-1])
        else:
            near = _until_another_test(lines[index + 1 : index + _NEARBY])
        message = next((said[said.lastindex or 0] for each in near if (said := re.match(pattern, each))), "")
        return f"{name}: {message}" if message else f"{name} failed"
    return ""


def _go_test(name: str, index: int, lines: list[str]) -> tuple[str, list[str]]:
    """The test's first failed subtest, or else itself, and the lines that may hold its message."""
    subtests = (each.split()[2] for each in lines[index:] if each.startswith(f"--- FAIL: {name}/"))
    name = next(subtests, name)
    # With `-v`, a test's messages follow the line that announces it.
    start = next((at for at, each in enumerate(lines) if each.split() == ["===", "RUN", name]), index)
    return name, _until_another_test(lines[start + 1 : start + _NEARBY])


def _cause_in(lines: list[str]) -> str:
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
