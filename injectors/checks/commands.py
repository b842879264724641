"""Tells whether one simple command is a check, and of what."""

import re
from itertools import dropwhile

from msgspec import Struct
from msgspec.structs import replace

from injectors.checks import programs
from injectors.checks.programs import Kind, Runner
from injectors.shell import Command, Words, program_of, resolved, unwrapped
from injectors.text import REDACTED, excerpt, short_digest, words_without_passwords

_TEXT_CHARS = 160
_MAX_PARTS = 8
_TASK_KINDS: dict[Kind, re.Pattern[str]] = {
    "types": re.compile(r"\b(?:type ?checks?|check types|tsc|mypy|pyright)\b|^types$"),
    "lint": re.compile(r"\b(?:lint|eslint|clippy|vet|ruff|flake8|checkstyle|(?:fmt|format|spotless|ktlint) check)\b"),
    "build": re.compile(r"\b(?:build|compile|assemble)\b|^all$"),
    "test": re.compile(r"\b(?:tests?|unittests?|pytest|jest|vitest|e2e|spec|coverage|py\d*)\b"),
    "any": re.compile(r"^(?:checks?|verify|validate|ci)\b"),
}
_NO_CHECK = re.compile(r"\b(?:watch|dev|serve|start|clean|install|setup|deploy|gen|generate|seed|up|down|ui|open)\b")
_MANAGES = frozenset(("add", "ci", "i", "remove", "why", "view", "info", "ls", "list", "update", "pack", "link"))
_MAVEN_PHASES = ("compile", "test", "package", "verify", "install")
_SCRIPT = re.compile(r"(?:run[_-]?)?(tests?|lint|build|check)(?:\.sh)?")


class Check(Struct, frozen=True, omit_defaults=True):
    text: str
    kind: Kind
    runner: str
    """Such as `go test`, or `make lint` for a task. The JavaScript package managers are all `npm`."""
    family: str = ""
    """Whose forms its output has. Empty for a task, which may run anything."""
    directory: str = ""
    targets: tuple[str, ...] = ()
    filters: tuple[str, ...] = ()
    """What narrows it, each as `option=value`."""
    extras: tuple[str, ...] = ()
    """What widens it, such as build tags."""
    doubtful: bool = False
    """An unknown program wraps it, and may never have started it."""

    @property
    def task(self) -> str:
        return "" if self.family else self.runner.partition(" ")[2]


def checks_of(command: Command, directory: str, patterns: tuple[re.Pattern[str], ...] = ()) -> list[Check]:
    """Several where one command names several tasks, as `make lint test` does."""
    words, bare = command.words, command.bare
    found = _known(bare, directory)
    if not found and any(pattern.search(text) for pattern in patterns for text in (" ".join(words), " ".join(bare))):
        text = _text(bare if bare[1:] else words)
        return [Check(text, "any", short_digest(" ".join(words)), directory=directory)]
    program = command.program
    if found or program in programs.NO_WRAPPERS or program in programs.TASK_RUNNERS or "/" in "".join(bare[:1]):
        return found
    if bare[1:] == ("make",) or bare[1:2] in (("task",), ("just",)):  # More likely a word of its own.
        return []
    return [replace(check, doubtful=True) for check in _known(unwrapped(bare[1:]), directory, scripts=False)]


def only_checks(command: Command) -> bool:
    """Whether it is a check and no more, as `make clean test` is and `make test deploy` is not."""
    checks = checks_of(command, "")
    tool = programs.ALIASES.get(command.program, command.program)
    if not checks or tool not in ("make", "gradle", "mvn"):
        return any(not check.doubtful for check in checks)
    tasks, *_ = _task_arguments((tool, *command.arguments), "")
    return all(_kind_of(task.rpartition(":")[2]) or task == "clean" or "=" in task for task in tasks)


def _known(words: Words, directory: str, scripts: bool = True) -> list[Check]:
    program = program_of(words)
    if not program.strip() or programs.ONLY_INFORMS.intersection(words):
        return []
    words = tuple(words_without_passwords(words, REDACTED))  # Its operands are stored one by one.
    named, directory = _named(program, words[1:], directory)
    for length in (2, 1):
        if runner := programs.RUNNERS.get(name := " ".join(named[:length])):
            if runner.needs and not set(runner.needs.split()).intersection(words):
                return []
            return [_scoped(Check(_text(words), runner.kind, name, runner.family, directory), runner, named[length:])]
    if named[0] in programs.TASK_RUNNERS:
        return _tasks(named, _text(words), directory)
    if program in ("bash", "sh"):
        words = words[1:]
    if scripts and words and (script := _SCRIPT.fullmatch(program_of(words))) and re.search(r"/|\.sh$", words[0]):
        kind = _kind_of(script[1]) or "any"
        return [Check(_text(words), kind, f"script {program_of(words)}", "", directory, filters=_kept(list(words[1:])))]
    return []


def _named(program: str, arguments: Words, directory: str) -> tuple[Words, str]:
    """The command with its subcommand right after its usual name, and the directory in which it runs."""
    if program == "go" and arguments[:1] == ("-C",):
        arguments, directory = arguments[2:], resolved("".join(arguments[1:2]), directory)
    elif program == "cargo":
        arguments = tuple(dropwhile(lambda word: word.startswith(("+", "-")), arguments))
        arguments = (*(programs.CARGO_ALIASES.get(word, word) for word in arguments[:1]), *arguments[1:])
    elif program == "pnpm":  # Its `-r` takes no value.
        arguments = tuple(word for word in arguments if word != "-r")
    return (*programs.ALIASES.get(program, program).split(), *arguments), directory


def _scoped(check: Check, runner: Runner, arguments: Words) -> Check:
    operands, filters, extras = _sorted_out(arguments, runner.narrowing)
    if operands[:1] in (["run"], ["discover"]):
        del operands[0]
    if check.runner.startswith("cargo"):  # Its operands are parts of tests' names.
        operands, filters = [], [*filters, *(f"-k={operand}" for operand in operands)]
    elif check.family == "unittest":
        operands = [operand.removesuffix(".py").replace(".", "/") for operand in operands]
    elif check.family in ("go", "go-build"):
        operands = [operand if operand.endswith("...") else operand + "/*" for operand in operands or ["."]]
    targets = [operand.removesuffix("...").replace("::", "/") or "." for operand in operands]
    return replace(check, targets=_kept(targets), filters=_kept(filters), extras=_kept(extras))


def _tasks(words: Words, text: str, directory: str) -> list[Check]:
    tool = words[0]
    if tool == "make" and {"-n", "-q"}.intersection(words):
        return []
    operands, filters, extras, directory = _task_arguments(words, directory)
    if operands[:1] in (["run"], ["run-script"], ["task"], ["exec"]):
        del operands[0]
    elif tool in programs.PACKAGE_MANAGERS and _MANAGES.intersection(operands[:1]):
        return []
    if inner := _runner_behind(words, operands, directory):
        return [replace(check, text=text, filters=_kept([*{*check.filters, *filters}])) for check in inner]
    names, rest = _task_names(tool, operands, filters)
    family = "npm" if tool in programs.PACKAGE_MANAGERS else tool
    scope = _kept([*filters, *(f"={operand}" for operand in rest)])
    checks = [
        Check(text, kind, excerpt(f"{family} {name}", 80), "", directory, (), scope, _kept(extras))
        for name in names
        if (kind := _kind_for(tool, name))
    ]
    return [replace(check, text=f"{tool} {check.task}") for check in checks] if checks[1:] else checks


def _task_arguments(words: Words, directory: str) -> tuple[list[str], list[str], list[str], str]:
    """The operands, the options that narrow, those that widen, and the directory that the options lead to."""
    tool = words[0]
    narrowing = f"{programs.TASK_NARROWING} {programs.TASK_DIRECTORY}" + " -x --exclude-task" * (tool == "gradle")
    operands, filters, extras = _sorted_out(words[1:], narrowing + " -e -s" * (tool in ("tox", "nox")))
    for each in [each for each in filters if each.partition("=")[0] in programs.TASK_DIRECTORY.split()]:
        filters.remove(each)
        directory = resolved(each.partition("=")[2], directory)
    if tool == "yarn" and operands[:1] == ["workspace"]:
        filters, operands = [*filters, "--filter=" + "".join(operands[1:2])], operands[2:]
    return operands, filters, extras, directory


def _runner_behind(words: Words, operands: list[str], directory: str) -> list[Check]:
    """As in `yarn jest`. What follows `make` is a target, whatever it is called."""
    if not operands or words[0] in ("make", "just", "task", "mise"):
        return []
    if operands[0] not in words or operands[0] in programs.TASK_RUNNERS:
        return []
    return _known(words[words.index(operands[0]) :], directory, scripts=False)


def _maven_goals(operands: list[str]) -> list[str]:
    """The last phase, which includes the others, or else a plugin's check."""
    phases = [phase for phase in _MAVEN_PHASES if phase in operands]
    return phases[-1:] or [goal for goal in operands if goal.endswith(":check")]


def _task_names(tool: str, operands: list[str], filters: list[str]) -> tuple[list[str], list[str]]:
    """The tasks, and the operands that are passed to them."""
    if tool in ("tox", "nox"):
        chosen = " ".join(each[3:] for each in filters if each.startswith(("-e=", "-s=")))
        return [chosen if _kind_of(chosen) else "test"], operands
    if tool == "mvn":
        return _maven_goals(operands), []
    if tool in ("make", "gradle"):
        names = [operand for operand in operands if "=" not in operand]
        return names or ["all"] * (tool == "make"), [operand for operand in operands if "=" in operand]
    return ["test" if name == "t" else name for name in operands[:1]], operands[1:]


def _kind_for(tool: str, task: str) -> Kind | None:
    if tool == "mvn" and task in _MAVEN_PHASES[2:]:
        return "any"
    return _kind_of(task.rpartition(":")[2] if tool == "gradle" else task)  # Before the colon stands a project.


def _kind_of(task: str) -> Kind | None:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", task).lower().strip()
    if _NO_CHECK.search(words) or re.search(r"/|\.[cm]?[jt]sx?$|\.py$", task):
        return None
    return next((kind for kind, pattern in _TASK_KINDS.items() if pattern.search(words)), None)


def _sorted_out(arguments: Words, narrowing: str) -> tuple[list[str], list[str], list[str]]:
    """The operands, the options that narrow, and those that widen."""
    operands, filters, extras = [], [], []
    words = iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if word[:2] in ("-k", "-m") and word[:2] in narrowing.split() and word[2:3] not in ("", "="):
            filters.append(f"{word[:2]}={word[2:]}")
        elif not word.startswith("-"):
            operands += [] if word.isdigit() else [word]
        elif option in narrowing.split():
            filters.append(f"{option}={value if equals else next(words, '')}")
        elif option in programs.WIDENING.split():
            extras += (value if equals else next(words, "")).split(",")
        elif option in programs.NARROWING_SWITCHES:
            filters.append(option)
        elif option in programs.WIDENING_SWITCHES:
            extras.append(option)
        elif word in programs.VALUED:
            next(words, "")
    return operands, filters, extras


def _kept(parts: list[str]) -> tuple[str, ...]:
    """As much as may be stored. The rest becomes one digest, which equals only itself."""
    parts = sorted(parts)
    rest = [short_digest(" ".join(parts[_MAX_PARTS:]))] if parts[_MAX_PARTS:] else []
    return (*(excerpt(part, _TEXT_CHARS) for part in parts[:_MAX_PARTS]), *rest)


def _text(words: Words) -> str:
    shown = (f"'{word}'" if re.search(r"[ |]", word) else word for word in words[1:])
    return excerpt(" ".join((program_of(words), *shown)), _TEXT_CHARS)
