"""`[[rules]]`: the calls that a rule is `on`, and what must hold for them to go."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self, TypeVar

from injectors.base import EnvironmentState, View
from injectors.calls import Call, How, rule_key, rule_value, with_directories
from injectors.events import Event
from injectors.facts import Facts
from injectors.guards.commands import CommandPattern
from injectors.guards.expressions import Expression, UnknownError, kept
from injectors.guards.globs import PathGlob, Place, place_of
from injectors.guards.green import is_green_for
from injectors.guards.rule import GUARDS, MAX_FINDINGS, UNREADABLE, GuardState, Rule, folded
from injectors.options import RuleOptions, StatusOptions, names_tool
from injectors.results import Result
from injectors.sections import CLOSED, Checks, Environment, Slots, Todos, Tools, keys_named_by
from injectors.shell import resolved
from injectors.text import as_text, excerpt, parsed, pick, remember, short_digest

T = TypeVar("T")
R = TypeVar("R")

STOP = "Stop"
_TARGET = re.compile(r"(Bash|Edit|Read|Delete)\((.*)\)|[^\s(),|]+", re.S)
_COVERED: dict[str, tuple[How, ...]] = {"Read": ("reads",), "Edit": ("writes", "removes"), "Delete": ("removes",)}
_TYPESET = re.compile(r"[ (*][\u2013\u2014\u2018\u201c]|\xa0")
_EXAMPLE_DIRECTORY = "/home/user/project"
_CANNOT_READ = (
    "What it would run or touch cannot be told from its text, and could break the rule. "
    "Write commands out, with paths from the project's folder, and without variables, substitutions or piped scripts."
)


class Targets:
    """What a rule is `on`."""

    def __init__(self, written: Sequence[str]) -> None:
        self.tools: list[str] = []
        self.commands: list[CommandPattern] = []
        self.globs: dict[How, list[PathGlob]] = {}
        self.clues: list[str] = []
        for each in written:
            _under(repr(each), self._add, each.strip())

    def _add(self, written: str) -> None:
        if _TYPESET.search(written):
            raise ValueError("it has a word processor's dash, quote or space; type a plain one")
        if not (found := _TARGET.fullmatch(written)):
            raise ValueError("expected a tool's name, Bash(PATTERN), Edit(GLOB), Delete(GLOB), Read(GLOB) or Stop")
        if found[1] == "Bash":
            self.commands.append(CommandPattern(found[2].strip()))
            self.clues.append(self.commands[-1].clue)
        elif found[1]:
            glob = PathGlob(found[2].strip())
            self.clues.append(glob.clue)
            for how in _COVERED[found[1]]:
                self.globs.setdefault(how, []).append(glob)
        elif written != STOP:
            self.tools.append(written)
            self.clues.append("")


class WrittenRule(Rule):
    kind = "rules"
    needs_slices = frozenset([GUARDS])

    def __init__(self, options: StatusOptions, written: RuleOptions) -> None:
        """Raises ValueError, which starts with the rule's own key that is at fault."""
        super().__init__(options)
        self.written, self.name, self.asks = written, written.name, written.ask
        self.is_enforced = options.may_refuse and not written.dry_run
        self.is_on_stop = STOP in written.on
        self.on = _under("on", Targets, written.on)
        self._exempt = [_under("exempt", PathGlob, glob) for glob in written.exempt]
        self._when = _under("when", partial(Expression, is_filter=True), written.when) if written.when else None
        self._require = _under("require", Expression, written.require) if written.require else None
        expressions = [each for each in (self._when, self._require) if each]
        self.paths = list(dict.fromkeys(path for each in expressions for path in each.paths))
        self._roots = {path[0] for path in self.paths}
        self._parts = {key: part for each in expressions for key, part in each.parts_of_results.items()}
        self._result_tools = list(dict.fromkeys(path[1] for path in self.paths if path[0] == "results"))
        self.needs_store, self.counts_calls = "slots" in self._roots, "calls" in self._roots
        self.tools_read = [path[1] for path in self.paths if path[0] in ("results", "calls")]
        self.clue = re.compile("|".join(map(re.escape, self.on.clues)))
        self.subjects = frozenset((*self.on.globs, *(pattern.program for pattern in self.on.commands)))
        self.has_globs = bool(self.on.globs or self._exempt)
        self.observed_events = (Result,) if self._parts else ()
        self.stored = repr((sorted(self._parts), written.same, self.has_globs)) if self._parts or self.has_globs else ""
        if written.same and not self._parts:
            raise ValueError("same: it picks the call whose result is read, and the rule reads no `results`")
        if self._exempt and not (self.on.commands or self.on.globs):
            raise ValueError("exempt: it holds paths, and the rule is on no command or path")
        if self.is_on_stop and (written.ask or written.same or "args" in self._roots):
            raise ValueError("on: at a Stop there is no call, so `ask`, `same` and `args` have no meaning")

    @classmethod
    def configured(cls, options: StatusOptions) -> Iterable[Self]:
        for number, written in enumerate(options.rules):
            try:
                yield cls(options, written)
            except ValueError as error:
                raise ValueError(f"rules[{number}].{error}") from None

    @property
    def is_idle(self) -> bool:
        return False

    def tools(self, state: GuardState) -> Collection[str]:
        """Only its arguments show that a tool is a shell or an editor."""
        return ("*",) if self.on.commands or self.on.globs else self.on.tools

    def observe(self, state: GuardState, event: Event, view: View) -> None:
        if isinstance(event, Result) and not event.is_declined:
            for tool in self._result_tools:
                if names_tool(tool, event.call.name) and (key := self._key(tool, event.call)):
                    state.findings.pop(key, None)
                    if event.has_ended and not event.failed:
                        remember(state.findings, key, self._kept_of(tool, event), MAX_FINDINGS)

    def judges_the_past(self, view: View) -> bool:
        """A hidden turn may hold what was required, and the app may have set a slot before we came in."""
        return self._roots <= {"args"} or not (view.partial or (self.needs_store and view.seen_at is None))

    def objection(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call] = ()) -> str | None:
        if (is_on := self._is_on(call, state, view, earlier)) is False:
            return None
        reason = self._unmet(call, state, view, earlier)
        return reason if reason is None else self._in_words(reason if is_on else _CANNOT_READ)

    def objection_to_stopping(self, state: GuardState, view: View) -> str | None:
        """Why the model may not end its turn without a call; None if it may."""
        reason = self._unmet(Call("", "", {}, ""), state, view, ()) if self.is_on_stop else None
        return reason if reason is None else self._in_words(reason)

    def check_examples(self) -> None:
        """Each is judged as the first call of a run. Raises ValueError."""
        slices = {kind.name: kind.slice_type() for kind in (Checks, Slots, Todos, Tools)}
        view = View(0, Facts(), slices=slices, configured_environment={"cwd": _EXAMPLE_DIRECTORY})
        for key, examples in (("refuses", self.written.refuses), ("allows", self.written.allows)):
            for number, example in enumerate(examples):
                is_refused = any(self.objection(call, GuardState(), view) for call in self._calls_for(example))
                if is_refused != (key == "refuses"):
                    verdict = "refuses" if is_refused else "allows"
                    raise ValueError(f"{key}[{number}]: the rule {verdict} {excerpt(as_text(example), 200)!r}")

    def _calls_for(self, example: str | dict[str, Any]) -> list[Call]:
        arguments = parsed(example) if isinstance(example, str) else example
        if isinstance(arguments, dict) or not isinstance(example, str):
            return [Call("", name.replace("*", ""), arguments, "") for name in self.on.tools or ["Bash"]]
        calls = [Call("", "Bash", {"command": example}, "")]
        if " " not in example:
            calls += [Call("", name, {"file_path": example}, "") for name in ("Edit", "Read") if self.has_globs]
            calls += [Call("", example, {}, "")]
        return calls

    def _in_words(self, reason: str) -> str:
        otherwise = self.written.otherwise.rstrip(".")
        return f"The rule {self.name}{f': {otherwise}' if otherwise else ' applies'}. {reason}".rstrip()

    def _is_on(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call]) -> bool | None:
        """None where the call cannot be read, and could be one that the rule is on."""
        if self.on.tools and any(names_tool(name, call.name) for name in self.on.tools):
            return True
        if not (call.is_garbled or (self.on.commands and call.typed) or (self.on.globs and call.touches)):
            return False
        verdicts = [pattern.is_in(call) for pattern in self.on.commands] if call.typed else []
        if self._exempt and verdicts.count(False) < len(verdicts) and call.reach.is_whole:
            runs_in = (
                self._place(directory, state, view, earlier)
                for command, directory in with_directories(call.reach.commands, call.directory)
                if any(pattern.matches(command) for pattern in self.on.commands)
            )
            verdicts = verdicts if any(runs_in) else []
        for path, how in call.touches if self.on.globs else ():
            if how in self.on.globs and (place := self._place(path, state, view, earlier)):
                found = [glob.matches(place, with_contents=how == "removes") for glob in self.on.globs[how]]
                # A write or a read counts where it is certain. A removal cannot be undone, so there doubt is enough.
                verdicts += found if place.is_certain else [any(found) or (None if how == "removes" else False)]
        if call.is_garbled and (self.on.globs or self.on.commands) and (call.tool.is_shell or call.tool.edits):
            verdicts.append(None)
        return True in verdicts or (None if None in verdicts else False)

    def _place(self, path: str, state: GuardState, view: View, earlier: Sequence[Call]) -> Place | None:
        """None if it is exempt. A project in /tmp has neighbours there, so a glob that covers it exempts nothing."""
        root = state.first_directory or view.cwd
        place = place_of(path, directory_after(earlier, view), root)
        for glob in self._exempt:
            if glob.matches(place, surely=True) and not glob.matches(place_of(".", root, root)):
                return None
        return place

    def _unmet(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call]) -> str | None:
        """What the model can do, where the rule refuses."""
        scope = self._scope(call, state, view, earlier) if self.paths else {}
        doubt = ""
        if self._when:
            try:
                if not self._when.holds(scope):
                    return None
            except UnknownError as unknown:
                doubt = self._way_to_know(unknown.args, self._when, call, state)
        if not self._require:
            return "" if self.asks else doubt or "Do not try it in another form; go on without it, or tell the user."
        try:
            if self._require.holds(scope):
                return None
        except UnknownError as unknown:
            return self._way_to_know(unknown.args, self._require, call, state)
        if ("checks", "green") in self._require.paths and not scope["checks"]["green"]:
            return (
                "A test, lint or build must have passed since the last edit of code, and none may be failing. "
                "Run them by themselves, without a pipe, and wait for the result. If there are none, tell the user."
            )
        return doubt or f"It needs `{self._require.text}`, which does not hold. Keep to that, or tell the user why not."

    def _scope(self, call: Call, state: GuardState, view: View, earlier: Sequence[Call]) -> dict[str, Any]:
        """What is not known is left out."""
        scope: dict[str, Any] = {"results": {}}
        if isinstance(call.arguments, dict):
            scope["args"] = call.arguments
        for tool in self._result_tools:
            if isinstance(parts := state.findings.get(self._key(tool, call)), dict):
                scope["results"] |= parts
        if "slots" in self._roots and (slots := Slots.slice_in(view)):
            visible = Slots(self.options).visible(slots, keys_named_by(call, self.options))
            scope["slots"] = {name: slot.value for name, slot in visible.items()}
        if "calls" in self._roots and (tallies := Tools.slice_in(view)) and not view.partial:
            made = [(name, tally.calls) for name, tally in tallies.tools.items()]
            made += folded(earlier, "calls", Counter[str], _counting).items()
            counted = (path[1] for path in self.paths if path[0] == "calls")
            scope["calls"] = {tool: sum(count for name, count in made if names_tool(tool, name)) for tool in counted}
        if "checks" in self._roots and (runs := Checks.slice_in(view)):
            scope["checks"] = {"green": is_green_for(call, self.on.commands, earlier, runs, view, self.options)}
        if "todos" in self._roots and (plan := Todos.slice_in(view)):
            scope["todos"] = {"open": sum(item.status not in CLOSED for item in plan.items)}
        return scope

    def _way_to_know(self, path: tuple[str, ...], expression: Expression, call: Call, state: GuardState) -> str:
        same = self.written.same
        match path:
            case ("args", *names):
                given = isinstance(call.arguments, dict)
                return f"Its arguments must give {'.'.join(names)}. Call it again with that." if given else UNREADABLE
            case ("results", tool, *_) if same and not self._key(tool, call):
                return f"Its arguments must give {same}. Call it again with that."
            case ("results", tool, *_) if self._key(tool, call) not in state.findings:
                which = f" for {same} {excerpt(as_text(pick(same, call.arguments)), 80)}" if same else ""
                return f"It needs a successful call of {tool}{which} first. Make that call, and wait for its result."
            case ():
                return (
                    f"`{expression.text}` cannot be worked out, since a value has the wrong type. Check the arguments."
                )
        return f"It needs {'.'.join(path)}, which is not known. Get it if you can, or tell the user."

    def _key(self, tool: str, call: Call) -> str:
        """Under which this rule keeps the tool's latest result. Empty if the call lacks the `same` argument."""
        value = rule_value(self.written.same, call) if self.written.same else ""
        return "" if value is None else short_digest(as_text([self.stored, tool, rule_key(value)]))

    def _kept_of(self, tool: str, result: Result) -> dict[str, Any]:
        values = {}
        for key, part in self._parts.items():
            if part["paths"][0][1] == tool:
                with suppress(UnknownError):
                    values[key] = kept(part, result.data([name for path in part["paths"] for name in path[2:3]]))
        return values


def check_rules(options: StatusOptions) -> None:
    """Raises ValueError for a rule that could never fire, or that gets one of its own examples wrong."""
    for number, rule in enumerate(WrittenRule.configured(options)):
        try:
            if rule.name in (each.name for each in options.rules[:number]):
                raise ValueError("name: another rule has it")
            rule.check_examples()
        except ValueError as error:
            raise ValueError(f"rules[{number}].{error}") from None


def _under(key: str, read: Callable[[T], R], written: T) -> R:
    """Puts the key before any mistake in its value."""
    try:
        return read(written)
    except ValueError as error:
        raise ValueError(f"{key}: {error}") from None


def directory_after(earlier: Sequence[Call], view: View) -> str:
    """Where a lasting shell will be after these calls."""
    shell = (Environment.slice_in(view) or EnvironmentState()).persistent_shell

    def step(cwd: str, call: Call) -> str:
        change = call.directory_change if call.name == shell and "cd" in call.script else None
        return resolved(change.target, cwd) if change else cwd

    return folded(earlier, "directory", lambda: view.cwd, step) if shell and earlier else view.cwd


def _counting(counts: Counter[str], call: Call) -> Counter[str]:
    counts[call.name] += 1
    return counts
