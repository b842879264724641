"""`Call`: the one reader of a tool call. Each field is worked out when it is first used, and then kept."""

import re
import shlex
from collections.abc import Callable
from functools import lru_cache
from itertools import takewhile
from operator import attrgetter
from typing import Any, NamedTuple, TypeGuard

from msgspec import Struct

from injectors.calls.edits import (
    changes_by_tool,
    files_of_inline_program,
    is_inline_program,
    only_views,
    path_in,
    text_under,
)
from injectors.calls.tool_names import ToolName, read_name
from injectors.calls.touches import Touch, touched_by
from injectors.checks import checks_of, only_checks
from injectors.shell import (
    PRINTERS,
    Command,
    Commands,
    Effect,
    Reach,
    changes_code,
    commands_in,
    effect_of,
    formats,
    is_edit,
    is_literal,
    is_read_only,
    located,
    reach_of,
    read_by,
    resolved,
    rewritten_by,
    stashes,
    swaps_the_tree,
)
from injectors.text import as_text, clip, excerpt, lazy, short_digest, sorted_json

_TIME_LIMIT = re.compile(r"(?:\w+_)?time_?out(?:_?\w{1,8})?|yield_time_ms|max_output_tokens|initial_wait", re.I)
_CAPTIONS = frozenset(("explanation", "justification", "intent", "thought", "purpose", "caption", "reasoning"))
# These are captions only beside a command. For another tool, a `title` may be what the call writes.
_CAPTIONS_OF_COMMANDS = _CAPTIONS | {"description", "summary", "reason", "title", "label", "comment", "security_risk"}
_DIRECTORY_KEYS = ("workdir", "cwd", "working_dir", "working_directory", "dir_path", "directory")
_JOB_KEYS = (
    "session_id", "sessionId", "task_id", "bash_id", "shell_id", "shellId", "job_id", "process_id", "cell_id", "pid"
)  # fmt: skip
_JOB_TOOL = re.compile(r"bash|shell|terminal|process|job|command", re.I)
_STOPPING_TOOL = re.compile(r"kill|stop|terminate|cancel", re.I)
_ENDING_SIGNALS = ("-9", "-15", "-2", "-KILL", "-TERM", "-INT")
_CTRL_C = re.compile(r"(?:\x03|\^C|C-c|\\u0003|\\x03)+\s*")
_LOG = re.compile(r"[._](?:log|err|out)(?:\.\d+)?$|(?:^|/)logs?/")
_SERVES = re.compile(r"\b(?:dev|serve|server|runserver|start|watch|up|preview|dashboard|uvicorn|gunicorn|vite|flask)\b")
_AGENT_KEYS = ("subagent_type", "agent_type", "agent_name")
_ONLY_READING_AGENT = re.compile(r"explor|^plan$|review|search|guide|investigat", re.I)
_ASKS_FOR_A_REVIEW = re.compile(r"(?!.*\b(?:fix|address|apply)).{0,30}\b(?:review|audit|verify)", re.I)
_SETS_UP = frozenset(("cd", "export", "set", "source", "."))
_SHORTEST_VALUE_CHARS = 60
_program = attrgetter("program")
_sorted_json = sorted_json(", ", ": ")


class DirectoryChange(NamedTuple):
    target: str
    """Empty unless the script opens with its only `cd`, to a plain path, and goes on only if that works."""
    is_alone: bool = False


class Call(Struct, omit_defaults=True, dict=True):
    """A tool call. Its declared fields are part of the stored format."""

    id: str
    name: str
    arguments: Any
    """The parsed JSON value, or the text where it is not JSON."""
    digest: str
    """Equal for calls with the same name and the same argument values."""
    rule_values: dict[str, str] = {}
    """By path, the arguments that rules read. Only in a stored call, whose `arguments` may have lost them."""

    @lazy
    def tool(self) -> ToolName:
        return read_name(self.name)

    @property
    def named_arguments(self) -> dict[str, Any]:
        return self.arguments if isinstance(self.arguments, dict) else {}

    def _essential_arguments(self) -> Any:
        """The arguments without captions for the user and time limits, unless it has no others."""
        named = self.named_arguments
        captions = _CAPTIONS_OF_COMMANDS if "command" in named or "cmd" in named else _CAPTIONS
        kept = {key: value for key, value in named.items() if key not in captions and not _is_time_limit(key[:64])}
        return kept or self.arguments

    @lazy
    def identity(self) -> str:
        """Equal for calls that ask for the same thing."""
        try:
            return short_digest(_sorted_json([self.name, self._essential_arguments()]))
        except (RecursionError, ValueError):
            return self.digest[:12]

    def brief(self, limit: int) -> str:
        """The essential arguments on one line, without secrets. No one value crowds out the others."""
        arguments = self._essential_arguments()
        share = limit // len(arguments) if isinstance(arguments, dict) and arguments else limit
        return excerpt(as_text(clip(arguments, max(share, _SHORTEST_VALUE_CHARS))), limit)

    @lazy
    def path(self) -> str:
        """The one file that the call names, or nothing."""
        return path_in(self.arguments)

    @property
    def directory(self) -> str:
        """The directory that it asks to run in, or nothing."""
        return text_under(_DIRECTORY_KEYS, self.named_arguments)

    @lazy
    def script(self) -> str:
        """A shell tool's whole command, or nothing."""
        named = self.named_arguments
        script = named.get("command") or named.get("cmd")
        if isinstance(script, str) and script:
            return script
        if not script and self.tool.is_shell:
            if isinstance(self.arguments, str):
                return "" if self.arguments.lstrip().startswith("{") else self.arguments
            script = named.get("commands") or (next(iter(named.values())) if len(named) == 1 else None)
            if _are_strings(script):
                return "\n".join(script)
        if script and _are_strings(script):
            if script[1:2] in (["-c"], ["-lc"]):
                return " ".join(script[2:])
            return script[0] if len(script) == 1 else shlex.join(script)
        return script if isinstance(script, str) else ""

    @lazy
    def commands(self) -> Commands:
        return commands_in(self.script)

    @lazy
    def reach(self) -> Reach:
        """Every command that it may run. For guards, since it costs more than `commands`."""
        return reach_of(self.typed)

    @lazy
    def typed(self) -> str:
        """Its script, or what it types into a terminal that is open already."""
        if self.is_to_an_editor and not self.tool.is_shell:
            return ""
        types = self.tool.is_shell or "stdin" in self.tool.words
        return self.script or (text_under(("chars", "input", "text"), self.named_arguments) if types else "")

    @lazy
    def is_garbled(self) -> bool:
        """Its arguments set out to be a JSON object, and are none."""
        return isinstance(self.arguments, str) and self.arguments.lstrip().startswith("{")

    @lazy
    def touches(self) -> list[Touch]:
        """Every path that it may read, write or remove. For guards."""
        if self.typed:
            return touched_by(self.typed, self.reach, self.directory)
        if not (self.edits and self.tool.has_file_paths):
            return [Touch(path, "reads") for path in self.reads or [self.path] * self.tool.searches if path]
        changes = changes_by_tool(self.name, self.arguments)
        return [Touch(resolved(each.path, self.directory), "removes" if each.deleted else "writes") for each in changes]

    @lazy
    def effect(self) -> Effect:
        """The furthest that it goes: `sed -i … && pytest` acts."""
        if self.commands and not self.is_to_an_editor:
            effects = {effect_of(each) for each in self.commands}
            return "acts" if "acts" in effects else "edits" if "edits" in effects else "looks"
        return "edits" if self.edits else "looks" if self.tool.edits or self.tool.is_lookup else "acts"

    @property
    def is_to_an_editor(self) -> bool:
        """Copilot's `create` is one, which only its path tells from a tool that creates anything else."""
        return self.tool.edits or (self.tool.words == ("create",) and bool(self.path))

    @lazy
    def edits(self) -> bool:
        """It edits, whatever else it does."""
        if self.is_to_an_editor:
            return not only_views(self.named_arguments)
        return bool(self.script) and any(map(is_edit, self.commands))

    @lazy
    def reads(self) -> list[str]:
        """The files that it surely asks to see, whole or in part, from the agent's directory."""
        if self.tool.reads_files or (self.tool.edits and self.tool.has_file_paths and not self.edits):
            paths = self.named_arguments.get("paths")
            return [resolved(path, self.directory) for path in (paths if _are_strings(paths) else [self.path]) if path]
        return list(filter(is_literal, self._paths(read_by))) if self.script else []

    @lazy
    def rewrites(self) -> list[str]:
        """The files, folders and patterns that it may change, beside those that it surely does."""
        if (
            self.is_to_an_editor
            or self.effect == "looks"
            or ("stash" in self.script and not self.swaps_the_tree and self.runs_git("stash"))
        ):
            return []
        inline = files_of_inline_program(self.script) if any(map(is_inline_program, self.commands)) else []
        return self._paths(lambda each: inline if inline and each.program in ("python", "node") else rewritten_by(each))

    def _paths(self, paths_of: Callable[[Command], list[str]]) -> list[str]:
        if not any(map(paths_of, self.commands)):  # Most scripts are spared the cost of following directories.
            return []
        commands = (each for each in located(self.commands, self.directory) if not each[0].elsewhere)
        return [resolved(path, directory) for command, directory in commands for path in paths_of(command)]

    @property
    def changes_code_after_its_checks(self) -> bool:
        """As `pytest && sed -i …` does. Output that is piped into a file is no code."""
        after = takewhile(lambda each: not checks_of(each, ""), reversed(self.commands))
        return any(
            changes_code(each) and each.program != "tee" and (self.swaps_the_tree or not swaps_the_tree(each))
            for each in after
        )

    @property
    def only_formats(self) -> bool:
        """Whatever it `rewrites`, the code does what it did."""
        return any(map(formats, self.commands)) and all(
            formats(each) or not rewritten_by(each) for each in self.commands
        )

    @property
    def delegates_work(self) -> bool:
        """It starts or awaits a sub-agent, and not one of a kind that only reads."""
        return self.tool.hears_from_an_agent and not _ONLY_READING_AGENT.search(
            text_under(_AGENT_KEYS, self.named_arguments)
        )

    @property
    def asks_for_a_review(self) -> bool:
        """By its description. Such a sub-agent may still edit, so it `delegates_work` all the same."""
        return bool(_ASKS_FOR_A_REVIEW.match(str(self.named_arguments.get("description"))))

    def runs_git(self, *subcommands: str) -> bool:
        return "git" in self.script and any(
            each.program == "git" and "".join(each.arguments[:1]) in subcommands for each in self.commands
        )

    @property
    def is_safe_to_repeat(self) -> bool:
        """It is a lookup, a read-only command, a test or a build."""
        if self.script:
            return all(is_read_only(each) or only_checks(each) for each in self.commands)
        return self.tool.is_lookup or self.tool.checks or self.named_arguments.get("method") in ("GET", "get", "HEAD")

    @lazy
    def only_prints(self) -> bool:
        """Its script merely shows files or history, so an error in its output is not its own."""
        return bool(self.commands) and all(
            (is_read_only(each) and each.program != "curl")
            or not {"logs", "--log", "--log-failed"}.isdisjoint(each.bare)
            for each in self.commands
        )

    @property
    def logs_shown(self) -> list[str]:
        """The names of the log files that its script prints, where it does nothing else."""
        printed = (word for each in self.commands if each.program in PRINTERS for word in each.bare)
        return [word.rpartition("/")[2] for word in printed if _LOG.search(word)] if self.only_prints else []

    @property
    def swaps_the_tree(self) -> bool:
        """A stash that the script pops again leaves the tree as it was."""
        return any(swaps_the_tree(each) and (self.stashes or not stashes(each)) for each in self.commands)

    @property
    def stashes(self) -> int:
        """Above 0 where git puts all changes aside, and below where it brings them back."""
        return sum(map(stashes, self.commands)) if "stash" in self.script else 0

    @property
    def directory_change(self) -> DirectoryChange | None:
        """None where it leaves its shell's directory alone."""
        commands = self.commands
        moves = [each for each in commands if each.program in ("cd", "pushd", "popd") and not each.subshells]
        if not moves or self.named_arguments.get("run_in_background"):
            return None
        first = commands[0]
        opens = len(moves) == 1 and moves[0] is first and first.program == "cd" and len(first.words) == 2
        lasts = first.then in ("&&", "") and not first.masked and commands[-1].then != "&"
        if opens and lasts and is_literal(first.words[1]) and not first.words[1].startswith(("~", "-")):
            return DirectoryChange(first.words[1], is_alone=len(commands) == 1)
        return DirectoryChange("")

    @property
    def waits(self) -> bool:
        return self.tool.waits or (bool(self.script) and "sleep" in map(_program, self.commands))

    @property
    def interrupts(self) -> bool:
        """It types Ctrl-C into a terminal."""
        return any(isinstance(value, str) and _CTRL_C.fullmatch(value) for value in self.named_arguments.values())

    @property
    def killed_process(self) -> str:
        """The id in a script that is one `kill` and no more."""
        if len(self.commands) != 1 or self.commands[0].program != "kill":
            return ""
        match [word for word in self.commands[0].words if word not in _ENDING_SIGNALS]:
            case ["kill", process] if process.isdecimal():
                return process[:10]
        return ""

    @lazy
    def job(self) -> str:
        """The id of the background job that it polls or stops. A call that runs its own command names none."""
        named = self.named_arguments
        if named.get("command") or named.get("cmd") or (self.script and self.killed_process):
            return self.killed_process
        keys = (*_JOB_KEYS, "id") if "id" in named and _JOB_TOOL.search(self.name) else _JOB_KEYS
        for key in keys:
            if key in named and isinstance(named[key], (str, int)):
                return str(named[key])[:64]
        return ""

    @property
    def stops_a_job(self) -> bool:
        by_tool = _STOPPING_TOOL.search(self.name) or self.named_arguments.get("action") in ("kill", "stop")
        return bool(by_tool or self.killed_process or self.interrupts)

    @lazy
    def main_command(self) -> str:
        """The start of its script, past `cd` and the like, without secrets."""
        first = next((each for each in self.commands if each.words and each.program not in _SETS_UP), None)
        start = self.script.find(" ".join(first.words[:2])) if first and not first.elsewhere else 0
        return excerpt(self.script[max(0, start) :], 200)

    @property
    def is_meant_to_last(self) -> bool:
        """It goes to the background on purpose, or starts a server."""
        named = self.named_arguments
        flagged = named.get("mode") == "async" or any(
            named[key] is True for key in named if "background" in key.lower()
        )
        return flagged or bool(_SERVES.search(self.main_command))


@lru_cache(maxsize=512)
def _is_time_limit(key: str) -> bool:
    return bool(_TIME_LIMIT.fullmatch(key))


def _are_strings(value: object) -> TypeGuard[list[str]]:
    return isinstance(value, list) and all(isinstance(member, str) for member in value)
