"""`environment`: where the agent runs. Never where the proxy runs."""

import posixpath
import re
from typing import Any

from injectors.base import IN_SIGHT_STEPS, EnvironmentState, Injector, Line, View
from injectors.events import EnvironmentStated, Event, HistoryCompacted
from injectors.options import ToolOptions
from injectors.results import Result
from injectors.sections.timing import in_opening
from injectors.text import excerpt, safe_name

_VALUE_CHARS = 200
_NOT_HERE = re.compile(
    r"no such file|\bENOENT|FileNotFound|(?:file|directory|path) +(?:not found|does not exist)|not a git repository"
    r"|could not find `?Cargo\.toml|go\.mod file not found|no makefile found|cannot find (?:the )?path",
    re.I,
)
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s'"`])(?:~?/|[A-Z]:[\\/])\S""")


class Environment(Injector[EnvironmentState]):
    name = "environment"
    slice_type = EnvironmentState
    observed_events = (EnvironmentStated, Result, HistoryCompacted)

    def observe(self, mine: EnvironmentState, event: Event, view: View) -> EnvironmentState:
        if isinstance(event, EnvironmentStated):
            facts = {key: excerpt(value, _VALUE_CHARS) for key, value in event.facts.items()}
            if event.in_system_prompt:
                if facts == mine.in_system_prompt:
                    return mine
                mine.in_system_prompt = facts
            mine.stated |= facts
            if "cwd" in facts:
                mine.moved = None
            if event.persistent_shell and not view.subagent:  # A sub-agent's shell starts afresh on every call.
                mine.persistent_shell = event.persistent_shell
        elif isinstance(event, Result):
            if _persists(mine, event.call.name, event.tool_options) and (target := event.moved_to) is not None:
                self._move(mine, target, view)
            if event.failed and event.cwd and _missed_a_relative_path(event):
                mine.due_at = view.step
        elif isinstance(event, HistoryCompacted):
            if any(
                call.directory_change and _persists(mine, call.name, self.options.tool(call.name))
                for call in event.unanswered
            ):
                self._move(mine, "", view)
            elif _has_moved(mine):  # The `cd` has gone with the history.
                mine.due_at = view.step
        return mine

    def render(self, mine: EnvironmentState, view: View) -> list[Line]:
        facts, is_given = _known(view), self.options.environment or view.facts.environment
        is_due = mine.due_at == view.step or (mine.due_at < view.step and in_opening(view.step) and _has_moved(mine))
        if not facts or not (is_due or is_given or self.options.whole_bar):
            return []
        shown = {safe_name(key): view.excerpt(value, _VALUE_CHARS) for key, value in facts.items()}
        quotes = bool(mine.moved) or any(mine.in_system_prompt.get(key) != value for key, value in mine.stated.items())
        cwd = shown.pop("cwd", None)
        rest = ", ".join(value if key in ("os", "shell") else f"{key} {value}" for key, value in shown.items())
        text = f"environment: {rest}" if not cwd else f"cwd: {cwd} ({rest})" if rest else f"cwd: {cwd}"
        return [Line(text, quotes=quotes)]

    def report(self, mine: EnvironmentState, view: View) -> dict[str, Any]:
        return {"environment": _known(view)}

    def _move(self, mine: EnvironmentState, target: str, view: View) -> None:
        here = posixpath.normpath(posixpath.join(view.environment.get("cwd", ""), target)) if target else ""
        is_known = here.startswith("/") and len(here) <= _VALUE_CHARS
        stated = self.options.environment | mine.stated | view.facts.environment
        before, mine.moved = mine.moved, (stated.get("cwd", ""), here if is_known else "")
        if mine.moved != before:
            wait = IN_SIGHT_STEPS if target == here else 0  # The call itself has spelt the directory out.
            mine.due_at = view.step + wait if _has_moved(mine) else 0


def _persists(mine: EnvironmentState, tool: str, options: ToolOptions) -> bool:
    return tool == mine.persistent_shell if options.shell_persists is None else options.shell_persists


def _has_moved(mine: EnvironmentState) -> bool:
    return bool(mine.moved and mine.moved[1] not in ("", mine.moved[0]))


def _missed_a_relative_path(result: Result) -> bool:
    named = result.call.path or result.call.script
    is_relative = named and not (result.call.directory or _ABSOLUTE_PATH.search(named))
    return bool(is_relative and result.failure and _NOT_HERE.search(result.failure.message))


def _known(view: View) -> dict[str, str]:
    return {key: value for key, value in view.environment.items() if value}
