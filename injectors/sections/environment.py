"""`environment`: where the agent runs. Never where the proxy runs."""

import posixpath
import re
from typing import Any

from msgspec import Struct

from injectors.base import Injector, Line, View
from injectors.clients import CLIENTS, any_of
from injectors.events import EnvironmentStated, Event, ToolAnswered
from injectors.quoting import excerpt, safe_name

_VALUE_CHARS = 200
_ANY_MOVE = re.compile(r"(?:^|[;&|\n{]|\b(?:then|do|else))\s{0,8}(?:cd|pushd|popd)(?![\w./-])")
_LEADING_CD = re.compile(r"""\s*cd\s+(?:"([^"$`\\]+)"|'([^']+)'|([\w./][\w./@+,=-]*))\s*(?:$|&&)""")
# `cd nowhere && make; echo done` ends well although it never moved.
_DID_NOT_STAY = any_of([[r"\bcd:"], *(client.directory_resets for client in CLIENTS)])


class Surroundings(Struct, omit_defaults=True):
    stated: dict[str, str] = {}
    in_system_prompt: dict[str, str] = {}
    persistent_shell: str = ""
    moved: tuple[str, str] | None = None
    """From the directory last stated to where `cd` has led since; empty where we lost track."""


class Environment(Injector[Surroundings]):
    name = "environment"
    slice_type = Surroundings
    observed_events = (EnvironmentStated, ToolAnswered)

    def observe(self, mine: Surroundings, event: Event, view: View) -> Surroundings:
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
        elif isinstance(event, ToolAnswered):
            persists = self.options.tool(event.call.name).shell_persists
            if persists or (persists is None and event.call.name == mine.persistent_shell):
                self._follow(mine, event, view)
        return mine

    def render(self, mine: Surroundings, view: View) -> list[Line]:
        facts = self._facts(mine, view)
        if not facts:
            return []
        shown = {safe_name(key): view.excerpt(value, _VALUE_CHARS) for key, value in facts.items()}
        quotes = bool(mine.moved) or any(mine.in_system_prompt.get(key) != value for key, value in mine.stated.items())
        cwd = shown.pop("cwd", None)
        rest = ", ".join(value if key in ("os", "shell") else f"{key} {value}" for key, value in shown.items())
        text = f"environment: {rest}" if not cwd else f"cwd: {cwd} ({rest})" if rest else f"cwd: {cwd}"
        return [Line(text, quotes=quotes)]

    def report(self, mine: Surroundings, view: View) -> dict[str, Any]:
        return {"environment": self._facts(mine, view)}

    def _told(self, mine: Surroundings, view: View) -> dict[str, str]:
        return self.options.environment | mine.stated | view.facts.environment

    def _facts(self, mine: Surroundings, view: View) -> dict[str, str]:
        facts = self._told(mine, view)
        if mine.moved and mine.moved[0] == facts.get("cwd", ""):
            facts["cwd"] = mine.moved[1]
        return {key: value for key, value in facts.items() if value}

    def _follow(self, mine: Surroundings, event: ToolAnswered, view: View) -> None:
        arguments = event.call.arguments
        command = arguments.get("command", arguments.get("cmd")) if isinstance(arguments, dict) else arguments
        if not isinstance(command, str) or not (moves := len(_ANY_MOVE.findall(command))):
            return
        in_background = isinstance(arguments, dict) and arguments.get("run_in_background")
        plain = _LEADING_CD.match(command) if moves == 1 and not command.rstrip().endswith("&") else None
        if in_background or _stayed(
            event, plain, needs_success=self.options.tool(event.call.name).shell_persists is None
        ):
            return
        target = ""
        if plain and _moved(event):
            here = self._facts(mine, view).get("cwd", "")
            target = posixpath.normpath(posixpath.join(here, plain[1] or plain[2] or plain[3]))
        known = target.startswith("/") and len(target) <= _VALUE_CHARS
        mine.moved = (self._told(mine, view).get("cwd", ""), target if known else "")


def _stayed(event: ToolAnswered, plain: re.Match[str] | None, *, needs_success: bool) -> bool:
    """The shell is surely where it was. Claude Code's `needs_success`: it keeps a directory only after exit 0."""
    if event.outcome == "declined" or (needs_success and event.exit_code):
        return True
    if not (plain and event.failure):
        return False
    target = re.escape(plain[1] or plain[2] or plain[3])
    return plain.end() == len(plain.string) or bool(re.search(rf"\bcd:.{{0,60}}{target}", event.text))


def _moved(event: ToolAnswered) -> bool:
    """The command ran to its end, and nothing says that its `cd` failed or was undone."""
    is_in_doubt = event.failure or event.outcome in ("running", "unknown", "empty")
    return not (is_in_doubt and event.exit_code is None) and not _DID_NOT_STAY.search(event.text)
