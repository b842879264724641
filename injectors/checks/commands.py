"""Tells whether one simple command is a check, and of what."""

import re
from functools import lru_cache
from itertools import dropwhile

from msgspec import Struct
from msgspec.structs import replace

from injectors.checks.runners import FAMILIES, PROGRAMS, RUNNERS, javascript
from injectors.checks.runners.record import Kind, Program
from injectors.shell import Command, Words, program_of, resolved, unwrapped
from injectors.text import REDACTED, excerpt, short_digest, words_without_passwords

_TEXT_CHARS = 160
_MAX_PARTS = 8
_PART_CHARS = 1000  # One filter may name a few dozen tests.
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

_ALIASES = {alias: name for name, each in PROGRAMS.items() for alias in each.aliases.split(", ") if alias}
_ALIASES["gmake"] = "make"
_PACKAGE_MANAGERS = frozenset(("npm", "pnpm", "yarn", "bun"))
_TASK_RUNNERS = _PACKAGE_MANAGERS.union(
    (name.split()[0] for name, each in PROGRAMS.items() if RUNNERS[FAMILIES[each]].kind == "any"),
    "make mise just task turbo nx deno hatch pdm pixi poe rake rye pants bazel ng react-scripts mix rails swift "
    "flutter dart sbt composer".split(),
)
_KNOWN_PROGRAMS = _TASK_RUNNERS | {name.split()[0] for name in (*PROGRAMS, *_ALIASES)}
_TASK_NARROWING = (
    "--filter -F --workspace -w -pl --projects --tests -Dtest -Dit.test -Dgroups -DexcludedGroups -f --file -k -run "
    f"--test_filter --only --name --include {javascript.NARROWING}"
).split()
_TASK_DIRECTORY = ("-C", "--cwd", "--prefix", "--dir", "--directory")
_VALUED = frozenset(
    "-n -j -o -c -p -W -r --tb --maxfail --timeout -timeout -count -parallel --reporter --config --config-file --color "
    "--cov-report --durations --junitxml --rootdir --format --output-format --max-warnings --ext --maxWorkers "
    "--workers --jobs --logger --verbosity --configuration --target --module --moduleResolution --types "
    "--python-version -coverprofile --test-threads --import -D -A --settings --retries --cov-config --log-level "
    "--log-cli-level --dist --basetemp --junit-xml --pool".split()
)
"""Options whose value is the next word, and changes nothing of what is checked."""
_NARROWING_SWITCHES = frozenset(
    "--lf --last-failed --onlyChanged --onlyFailures --changed --lib --doc --bins --examples -short -DskipTests "
    "-Dmaven.test.skip -DskipITs".split()
)
_WIDENING = ("-tags", "--tags", "--features")
_WIDENING_SWITCHES = frozenset(
    "-race --workspace --all-features --all-targets --ignored --include-ignored --strict".split()
)
_ONLY_INFORMS = frozenset(
    "--version -V --help -h --collect-only --co --list -list --listTests --list-tests --dry-run --init --showConfig "
    "--fixtures --markers --watch --watchAll --show-settings --print-config --no-run".split()
)
_NO_WRAPPERS = frozenset(
    "echo printf which type whereis command man help info cat ls cd rm mv cp mkdir touch grep rg egrep ag find fd git "
    "gh head tail less more wc sed awk pip pip3 pipx uv poetry conda brew apt apt-get pgrep pkill killall kill ps file "
    "stat du tree test [ for case export source . python node go cargo dotnet docker tee diff chmod ln open code vim "
    "watch xargs ssh curl wget alias unset hash pushd rmdir bat nl sort jq locate tldr pidof asdf gem".split()
)
"""Programs that take a runner's name as data, as in `which pytest`."""
_NO_CHECKS = _NO_WRAPPERS - _KNOWN_PROGRAMS - {"test"}  # `bin/test` is a project's own script.


class Check(Struct, frozen=True, omit_defaults=True):
    text: str
    kind: Kind
    runner: str
    """Such as `go test`, or `make lint` for a task. The JavaScript package managers are all `npm`."""
    family: str = ""
    """The key in `RUNNERS` of the runner that prints its output. Empty for a task, which may run anything."""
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

    @property
    def program(self) -> Program:
        return PROGRAMS.get(self.runner) or Program(self.runner)

    @property
    def families(self) -> list[str]:
        """Its runner's family and its compiler's. A task has none."""
        return [each for each in (self.family, RUNNERS[self.family].compiler) if each] if self.family else []


def checks_of(command: Command, directory: str, patterns: tuple[re.Pattern[str], ...] = ()) -> list[Check]:
    """Several where one command names several tasks, as `make lint test` does."""
    words, bare, program = command.words, command.bare, command.program
    if program in _NO_CHECKS and not patterns:
        return []
    if found := _known(bare, directory) or _own_script(bare[1:] if program in ("bash", "sh") else bare, directory):
        return found
    if patterns and any(each.search(text) for each in patterns for text in (" ".join(words), " ".join(bare))):
        return [Check(_text(bare if bare[1:] else words), "any", short_digest(" ".join(words)), directory=directory)]
    if program in _NO_WRAPPERS or program in _TASK_RUNNERS or "/" in "".join(bare[:1]):
        return []
    if bare[1:] == ("make",) or bare[1:2] in (("task",), ("just",)):  # More likely an argument than a program.
        return []
    return [replace(check, doubtful=True) for check in _known(unwrapped(bare[1:]), directory)]


def only_checks(command: Command) -> bool:
    """Whether it is a check and no more, as `make clean test` is and `make test deploy` is not."""
    checks = checks_of(command, "")
    tool = _ALIASES.get(command.program, command.program)
    if not checks or tool not in ("make", "gradle", "mvn"):
        return any(not check.doubtful for check in checks)
    tasks, *_ = _task_arguments((tool, *command.arguments), "")
    return all(_kind_of(task.rpartition(":")[2]) or task == "clean" or "=" in task for task in tasks)


@lru_cache(maxsize=128)  # An agent runs the same few checks again and again.
def _known(words: Words, directory: str) -> list[Check]:
    """The checks of a command whose program has a record, or runs tasks."""
    if program_of(words) not in _KNOWN_PROGRAMS or not _ONLY_INFORMS.isdisjoint(words):
        return []
    words = tuple(words_without_passwords(words, REDACTED))  # Its operands are stored one by one.
    named, directory = _normalised(program_of(words), words[1:], directory)
    for length in (2, 1):
        program = PROGRAMS.get(name := " ".join(named[:length]))
        if program and (kind := program.kind or RUNNERS[FAMILIES[program]].kind) != "any":
            if program.needs and set(program.needs.split()).isdisjoint(words):
                return []
            return [_scoped(Check(_text(words), kind, name, FAMILIES[program], directory), named[length:])]
    return _tasks(named, _text(words), directory) if named[0] in _TASK_RUNNERS else []


def _own_script(words: Words, directory: str) -> list[Check]:
    """A project's script that is named for a check, such as `./run_tests.sh`."""
    script = _SCRIPT.fullmatch(program_of(words))
    if not script or not re.search(r"/|\.sh$", words[0]) or not _ONLY_INFORMS.isdisjoint(words):
        return []
    words = tuple(words_without_passwords(words, REDACTED))
    kind = _kind_of(script[1]) or "any"
    return [Check(_text(words), kind, f"script {script[0]}", "", directory, filters=_kept(list(words[1:])))]


def _normalised(program: str, arguments: Words, directory: str) -> tuple[Words, str]:
    """The command under its usual name with the subcommand next, and the directory in which it runs."""
    if program == "go" and arguments[:1] == ("-C",):
        arguments, directory = arguments[2:], resolved("".join(arguments[1:2]), directory)
    elif program == "go":  # With `-c` it compiles the tests, and runs none.
        arguments = tuple("-run=^$" if word == "-c" else word for word in arguments)
    elif program == "cargo":
        arguments = tuple(dropwhile(lambda word: word.startswith(("+", "-")), arguments))
    elif program == "pnpm":  # Its `-r` takes no value.
        arguments = tuple(word for word in arguments if word != "-r")
    if arguments and (usual := _ALIASES.get(f"{program} {arguments[0]}")):
        return (*usual.split(), *arguments[1:]), directory
    return (*_ALIASES.get(program, program).split(), *arguments), directory


def _scoped(check: Check, arguments: Words) -> Check:
    operands, filters, extras = _parse_arguments(arguments, check.program.narrowing.split())
    if operands[:1] in (["run"], ["discover"]):
        del operands[0]
    if check.program.operands == "test names":
        operands, filters = [], [*filters, *(f"-k={operand}" for operand in operands)]
    elif check.program.operands == "modules":
        operands = [operand.removesuffix(".py").replace(".", "/") for operand in operands]
    elif check.program.operands == "packages":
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
    elif tool in _PACKAGE_MANAGERS and _MANAGES.intersection(operands[:1]):
        return []
    if inner := _runner_behind(words, operands, directory):
        return [replace(check, text=text, filters=_kept([*{*check.filters, *filters}])) for check in inner]
    names, rest = _task_names(tool, operands, filters)
    family = "npm" if tool in _PACKAGE_MANAGERS else tool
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
    own = PROGRAMS[tool].narrowing.split() if tool in PROGRAMS else []
    operands, filters, extras = _parse_arguments(words[1:], [*_TASK_NARROWING, *_TASK_DIRECTORY, *own])
    for each in [each for each in filters if each.partition("=")[0] in _TASK_DIRECTORY]:
        filters.remove(each)
        directory = resolved(each.partition("=")[2], directory)
    if tool == "yarn" and operands[:1] == ["workspace"]:
        filters, operands = [*filters, "--filter=" + "".join(operands[1:2])], operands[2:]
    return operands, filters, extras, directory


def _runner_behind(words: Words, operands: list[str], directory: str) -> list[Check]:
    """As in `yarn jest`. What follows `make` is a target, whatever it is called."""
    if not operands or words[0] in ("make", "just", "task", "mise"):
        return []
    if operands[0] not in words or operands[0] in _TASK_RUNNERS:
        return []
    return _known(words[words.index(operands[0]) :], directory)


def _task_names(tool: str, operands: list[str], filters: list[str]) -> tuple[list[str], list[str]]:
    """The tasks, and the operands that are passed to them."""
    if tool in ("tox", "nox"):
        chosen = " ".join(each[3:] for each in filters if each.startswith(("-e=", "-s=")))
        return [chosen if _kind_of(chosen) else "test"], operands
    if tool == "mvn":  # The last phase includes the others. Without a phase, a plugin's goal may be a check.
        phases = [phase for phase in _MAVEN_PHASES if phase in operands]
        return phases[-1:] or [goal for goal in operands if goal.endswith(":check")], []
    if tool in ("make", "gradle"):
        names = [operand for operand in operands if "=" not in operand]
        if tool == "make" and not names:
            names = ["all"]
        return names, [operand for operand in operands if "=" in operand]
    return ["test" if name == "t" else name for name in operands[:1]], operands[1:]


def _kind_for(tool: str, task: str) -> Kind | None:
    if tool == "mvn" and task in _MAVEN_PHASES[2:]:
        return "any"
    return _kind_of(task.rpartition(":")[2] if tool == "gradle" else task)  # Before the colon stands a project.


@lru_cache(maxsize=256)
def _kind_of(task: str) -> Kind | None:
    words = re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", task).lower().strip()
    if _NO_CHECK.search(words) or re.search(r"/|\.[cm]?[jt]sx?$|\.py$", task):
        return None
    return next((kind for kind, pattern in _TASK_KINDS.items() if pattern.search(words)), None)


def _parse_arguments(arguments: Words, narrowing: list[str]) -> tuple[list[str], list[str], list[str]]:
    """The operands, the options that narrow, and those that widen."""
    operands, filters, extras = [], [], []
    words = iter(arguments)
    for word in words:
        option, equals, value = word.partition("=")
        if word[:2] in ("-k", "-m") and word[:2] in narrowing and word[2:3] not in ("", "="):
            filters.append(f"{word[:2]}={word[2:]}")
        elif not word.startswith("-"):
            if not word.isdigit():
                operands.append(word)
        elif option in narrowing:
            filters.append(f"{option}={value if equals else next(words, '')}")
        elif option in _WIDENING:
            extras += (value if equals else next(words, "")).split(",")
        elif option in _NARROWING_SWITCHES:
            filters.append(option)
        elif option in _WIDENING_SWITCHES:
            extras.append(option)
        elif word in _VALUED:
            next(words, "")
    return operands, filters, extras


def _kept(parts: list[str]) -> tuple[str, ...]:
    """The first few parts, for storing. A digest stands for the rest, so that equal lists still compare equal."""
    parts = sorted(parts)
    rest = parts[_MAX_PARTS:] + [part for part in parts[:_MAX_PARTS] if len(part) > _PART_CHARS]
    digests = [short_digest(" ".join(rest))] if rest else []
    return (*(excerpt(part, _PART_CHARS) for part in parts[:_MAX_PARTS]), *digests)


def _text(words: Words) -> str:
    shown = (f"'{word}'" if re.search(r"[ |]", word) else word for word in words[1:])
    return excerpt(" ".join((program_of(words), *shown)), _TEXT_CHARS)
