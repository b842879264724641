"""Finds every client's profile, and tells from a request's headers whose phrases apply."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, lru_cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from injectors.calls import Call
from injectors.clients.profile import Client, ScriptTool

_MODULES = [import_module(f"{__package__}.{module.name}") for module in iter_modules([str(Path(__file__).parent)])]
CLIENTS: tuple[Client, ...] = tuple(module.CLIENT for module in _MODULES if "CLIENT" in vars(module))
SCRIPT_TOOLS = {client.script_tool.name: client.script_tool for client in CLIENTS if client.script_tool}


def script_tool_of(call: Call) -> ScriptTool | None:
    """Set where the call is a script that calls the client's other tools, as Codex's `exec` is."""
    return SCRIPT_TOOLS.get(call.name) if isinstance(call.arguments, str) else None


def any_of(groups: Iterable[Iterable[str]], flags: int = 0) -> re.Pattern[str]:
    """One pattern for what several clients write."""
    return re.compile("|".join(f"(?:{pattern})" for group in groups for pattern in group) or "(?!)", flags)


class Phrases:
    """The patterns of some clients, compiled, each under the name of its field in `Client`."""

    def __init__(self, clients: Sequence[Client], name: str = "") -> None:
        self.name = name
        """Empty unless they are one client's."""
        self.flagging_shells = frozenset(client.flagging_shell for client in clients if client.flagging_shell)
        self.shells_without_errexit = frozenset(client.flagging_shell for client in clients if client.ignores_errexit)
        self.notes = any_of(client.notes for client in clients)
        self.loose_notes = any_of(client.loose_notes for client in clients)
        self.loose_summaries = any_of(client.loose_summaries for client in clients)
        self.user_wrappers = any_of((client.user_wrappers for client in clients), re.S)
        self.interjections = any_of((client.interjections for client in clients), re.S)
        self.user_replies = any_of((client.user_replies for client in clients), re.S)
        self.assignments = any_of((client.assignments for client in clients), re.S)
        self.summary_requests = any_of(client.summary_requests for client in clients)
        self.summaries = any_of(client.summaries for client in clients)
        self.result_headings = any_of(client.result_headings for client in clients)
        self.result_trailers = any_of(client.result_trailers for client in clients)
        self.failure_openings = any_of((client.failure_openings for client in clients), re.I | re.M)
        self.failure_endings = any_of(client.failure_endings for client in clients)
        self.unflagged_failures = frozenset(text for client in clients for text in client.unflagged_failures)
        self.declined_openings = any_of((client.declined_openings for client in clients), re.I)
        self.cancelled_openings = any_of((client.cancelled_openings for client in clients), re.I)
        self.empty_results = any_of(client.empty_results for client in clients)
        self.running_openings = any_of(client.running_openings for client in clients)
        self.running_lines = [
            (words, re.compile(f"^{re.escape(words)}{rest}", re.M))
            for client in clients
            for words, rest in client.running_lines.items()
        ]
        self.exit_code_statements = any_of((client.exit_code_statements for client in clients), re.M)
        # Without `^` each opens with a literal, by which `re` rules it out at once.
        in_a_line = any_of([each.removeprefix("^") for each in client.exit_code_statements] for client in clients)
        self.exit_code_after_newline = re.compile(f"\n(?:{in_a_line.pattern})", re.M)
        self.framing_lines = any_of(client.framing_lines for client in clients)


ANY_CLIENT = Phrases(CLIENTS)
"""For a request that does not say which client it is from."""

_RECOGNISED = [
    (header, re.compile(pattern, re.I), client.name)
    for client in CLIENTS
    for header, pattern in client.recognised_by.items()
]
_TELLING_HEADERS = list(dict.fromkeys(header for header, _, _ in _RECOGNISED))
_TELLING_CHARS = 200


def phrases_for(headers: Mapping[str, str]) -> Phrases:
    """Those of the one client that the headers name. Where they name none or several, every client's."""
    return _phrases_named_by(*[headers.get(name, "")[:_TELLING_CHARS] for name in _TELLING_HEADERS])


@lru_cache(maxsize=64)
def _phrases_named_by(*values: str) -> Phrases:
    headers = dict(zip(_TELLING_HEADERS, values, strict=True))
    named = {name for header, value, name in _RECOGNISED if value.match(headers[header])}
    return _phrases_of(named.pop()) if len(named) == 1 else ANY_CLIENT


@cache
def _phrases_of(name: str) -> Phrases:
    """Compiled when that client first comes, so that start-up does not wait for those that never do."""
    return Phrases([client for client in CLIENTS if client.name == name], name)
