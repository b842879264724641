"""`environment`: where the agent runs. Never where the proxy runs."""

import posixpath
import re
from typing import Any

from injectors.base import EnvironmentState, Injector, Line, View
from injectors.events import EnvironmentStated, Event
from injectors.results import Result
from injectors.text import excerpt, safe_name

_VALUE_CHARS = 200
_MISS_SHOWN_FOR = 2  # Steps.
_NOT_HERE = re.compile(
    r"no such file|\bENOENT|FileNotFound|(?:file|directory|path) +(?:not found|does not exist)|not a git repository"
    r"|could not find `?Cargo\.toml|go\.mod file not found|no makefile found|cannot find (?:the )?path",
    re.I,
)
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s'"`])(?:~?/|[A-Z]:[\\/])\S""")


class Environment(Injector[EnvironmentState]):
    name = "environment"
    slice_type = EnvironmentState
    observed_events = (EnvironmentStated, Result)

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
            persists = event.tool_options.shell_persists
            if persists or (persists is None and event.call.name == mine.persistent_shell):
                self._follow(mine, event, view)
            if event.failed and event.cwd and _missed_a_relative_path(event):
                mine.missed_at = view.step
        return mine

    def render(self, mine: EnvironmentState, view: View) -> list[Line]:
        facts = _known(view)
        if not facts or not self._bears(mine, view):
            return []
        shown = {safe_name(key): view.excerpt(value, _VALUE_CHARS) for key, value in facts.items()}
        quotes = bool(mine.moved) or any(mine.in_system_prompt.get(key) != value for key, value in mine.stated.items())
        cwd = shown.pop("cwd", None)
        rest = ", ".join(value if key in ("os", "shell") else f"{key} {value}" for key, value in shown.items())
        text = f"environment: {rest}" if not cwd else f"cwd: {cwd} ({rest})" if rest else f"cwd: {cwd}"
        return [Line(text, quotes=quotes)]

    def report(self, mine: EnvironmentState, view: View) -> dict[str, Any]:
        return {"environment": _known(view)}

    def _bears(self, mine: EnvironmentState, view: View) -> bool:
        """The prompt does not say it, or a call has just failed for want of it."""
        has_moved = bool(mine.moved and mine.moved[1] and mine.moved[1] != mine.moved[0])
        was_missed = bool(mine.missed_at) and view.step - mine.missed_at < _MISS_SHOWN_FOR
        is_given = bool(self.options.environment or view.facts.environment)
        return has_moved or was_missed or is_given or self.options.whole_bar

    def _follow(self, mine: EnvironmentState, result: Result, view: View) -> None:
        if (target := result.moved_to) is None:
            return
        here = posixpath.normpath(posixpath.join(view.environment.get("cwd", ""), target)) if target else ""
        is_known = here.startswith("/") and len(here) <= _VALUE_CHARS
        stated = self.options.environment | mine.stated | view.facts.environment
        mine.moved = (stated.get("cwd", ""), here if is_known else "")


def _missed_a_relative_path(result: Result) -> bool:
    if not result.failure or not _NOT_HERE.search(result.failure.message):
        return False
    return not _ABSOLUTE_PATH.search(result.call.path or result.call.script)


def _known(view: View) -> dict[str, str]:
    return {key: value for key, value in view.environment.items() if value}
