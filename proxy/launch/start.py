"""How `agentbar run` points a client at the proxy. A client's file decides; reading and listening are done for it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol

OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
GOOGLE = "https://generativelanguage.googleapis.com"


class Machine(Protocol):
    def read(self, file: Path) -> dict[str, Any]:
        """A TOML, JSON or `.env` file. Empty if it is missing or broken, which is for the client to complain of."""

    def exists(self, path: Path) -> bool: ...

    def parse(self, text: str) -> dict[str, Any]:
        """A JSON object, which may have comments. Empty for anything else."""

    def through(self, url: str, with_header: Mapping[str, str] | None = None) -> str:
        """The base URL to use in place of `url`. `with_header` gives other upstreams, for requests with a header."""

    def scratch(self, name: str, text: str) -> str:
        """The path of a new private file, which lasts as long as the run."""


@dataclass(kw_only=True)
class Start:
    """A command that is about to run. A client's `prepare` changes what it must."""

    arguments: list[str]
    """Those after the client's name."""
    variables: dict[str, str]
    upstreams: dict[str, str]
    """By variable, where its traffic would have gone. Each of these variables is then pointed at the proxy."""
    directory: Path
    home: Path
    machine: Machine
    notes: list[str] = field(default_factory=list)
    """For the user: what will not get a block, and why."""

    def folder(self, variable: str, usual: str) -> Path:
        """The folder that a variable names, else the usual one in the home folder."""
        return Path(self.variables.get(variable) or self.home / usual)

    def options(self, *names: str) -> list[tuple[str, slice]]:
        """Each value of an option, with its place among the arguments."""
        found, arguments = [], self.arguments
        for at, argument in enumerate(arguments[: arguments.index("--")] if "--" in arguments else arguments):
            name, equals, value = argument.partition("=")
            if name in names and equals:
                found.append((value, slice(at, at + 1)))
            elif name in names and at + 1 < len(arguments):
                found.append((arguments[at + 1], slice(at, at + 2)))
        return found

    def option(self, *names: str) -> str:
        return next((value for value, _ in reversed(self.options(*names))), "")

    def set_option(self, name: str, value: str, *other_names: str) -> None:
        """In the place of the user's, else first."""
        places = [place for _, place in self.options(name, *other_names)]
        self.arguments[places[-1] if places else slice(0, 0)] = [name, value]


class Launch(NamedTuple):
    command: str
    packages: tuple[str, ...]
    """Its names on npm, for `npx` and the like."""
    prepare: Callable[[Start], None]
    resume: str
    """The arguments that go on with a conversation, whose id is `{id}`."""


def table_at(config: Any, *keys: str) -> dict[str, Any]:
    for key in keys:
        config = config.get(key) if isinstance(config, dict) else None
    return config if isinstance(config, dict) else {}


def text_at(config: Any, *keys: str) -> str:
    value = table_at(config, *keys[:-1]).get(keys[-1])
    return value if isinstance(value, str) else ""


def merged(*layers: dict[str, Any]) -> dict[str, Any]:
    """Tables merge key by key, and otherwise the later layer wins."""
    result: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = merged(table_at(result, key), value) if isinstance(value, dict) else value
    return result
