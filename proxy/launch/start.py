"""How `agentbar run` points a client at the proxy. A file in `clients` decides for each."""

import re
import socket
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

_LOOPBACK = "127.0.0.1"
OPENAI = "https://api.openai.com/v1"
ANTHROPIC = "https://api.anthropic.com"
GOOGLE = "https://generativelanguage.googleapis.com"
PROXY_VARIABLES = ("https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY")
NO_PROXY_VARIABLES = ("no_proxy", "NO_PROXY")
CERTIFICATE_VARIABLES = ("NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "REQUESTS_CA_BUNDLE")
_NETWORK_VARIABLES = (*PROXY_VARIABLES, *NO_PROXY_VARIABLES, *CERTIFICATE_VARIABLES, "SSL_CERT_FILE")


class Port(NamedTuple):
    """A loopback port that leads to one upstream, so that no key is ever sent to another on a guess."""

    descriptor: int
    upstream: str
    with_header: dict[str, str]
    """By header, the upstream for requests that have it."""
    path: str
    """The path of the client's base URL, where that is not the upstream's."""


class Machine:
    """The loopback ports and scratch files that pointing a client at the proxy takes."""

    def __init__(self, folder: Path) -> None:
        self.ports: list[Port] = []
        self.unusable: list[str] = []
        """The hosts of the base URLs that we cannot stand in for. The client keeps those."""
        self._folder = folder
        self._listeners: dict[str, socket.socket] = {}

    def through(self, url: str, with_header: Mapping[str, str] | None = None, path: str = "") -> str:
        """The base URL to use in place of `url`."""
        if not _is_usable(upstream := url.strip()):
            self.unusable.append(upstream.rpartition("@")[2].rpartition("//")[2].partition("/")[0].partition("?")[0])
            return url
        if (key := repr((upstream, with_header, path))) not in self._listeners:
            self._listeners[key] = socket.create_server((_LOOPBACK, 0), backlog=socket.SOMAXCONN)
            self.ports.append(Port(self._listeners[key].fileno(), upstream, dict(with_header or {}), path))
        # With the same path, since clients decide by its ending what to add.
        return f"http://{_LOOPBACK}:{self._listeners[key].getsockname()[1]}{path or urlsplit(upstream).path}"

    def scratch(self, name: str, text: str) -> str:
        """The path of a new private file, which lasts as long as the run."""
        (file := self._folder / name).write_text(text, encoding="utf-8")
        return str(file)

    def close(self) -> None:
        for listener in self._listeners.values():
            listener.close()


def _is_usable(url: str) -> bool:
    try:
        parts = urlsplit(url)
        is_plain = not (parts.username or parts.password or re.search(r"[\s{}]", url))
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and is_plain
    except ValueError:
        return False


@dataclass(kw_only=True)
class Start:
    """A command that is about to run. A client's `prepare` changes what it must."""

    program: list[str]
    """The words that name the client, such as `npx` and a package."""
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
    network: dict[str, str] = field(default_factory=dict)
    """The company proxy and certificates that the client's files name, as variables. We go out in its place."""
    resume: list[str] = field(default_factory=list)
    """The command that goes on with the conversation `{id}`; empty for a program that we do not know."""

    @property
    def command(self) -> list[str]:
        return [*self.program, *self.arguments]

    def leave_alone(self, reason: str) -> None:
        """The client's traffic goes as it would without us."""
        self.upstreams.clear()
        self.network.clear()
        self.notes.append(f"{reason}, so it gets no blocks")

    def use_proxy(self, url: str) -> None:
        """For a client that sends everything through one company proxy, whatever the scheme."""
        if url:
            self.network |= {"https_proxy": url, "http_proxy": url}

    def no_proxy(self) -> dict[str, str]:
        """The variables that keep our ports from a company proxy, which cannot reach them."""
        variables = self.variables | self.network
        if not first_of(variables, PROXY_VARIABLES):
            return {}
        lists = {name: first_of(variables, (name, *NO_PROXY_VARIABLES)) for name in NO_PROXY_VARIABLES}
        return {name: _with_loopback(hosts) for name, hosts in lists.items()}

    def has(self, *flags: str) -> bool:
        return any(argument.partition("=")[0] in flags for argument in self._before_dashes())

    def folder(self, variable: str, usual: str) -> Path:
        """The folder that a variable names, else the usual one in the home folder."""
        return Path(self.variables.get(variable) or self.home / usual)

    def options(self, *names: str) -> list[tuple[str, slice]]:
        """Each value of an option, with its place among the arguments."""
        found, arguments = [], self.arguments
        for at, argument in enumerate(self._before_dashes()):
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

    def _before_dashes(self) -> list[str]:
        return self.arguments[: self.arguments.index("--")] if "--" in self.arguments else self.arguments


class Launch(NamedTuple):
    command: str
    packages: tuple[str, ...]
    """Its names on npm, for `npx` and the like."""
    prepare: Callable[[Start], None]
    resume: str
    """The arguments that go on with a conversation, whose id is `{id}`."""


def network_in(variables: Mapping[str, Any]) -> dict[str, str]:
    return {name: value for name in _NETWORK_VARIABLES if isinstance(value := variables.get(name), str)}


def first_of(variables: Mapping[str, Any], names: Iterable[str]) -> str:
    return next((str(variables[name]) for name in names if variables.get(name)), "")


def spares_loopback(no_proxy: str) -> bool:
    return no_proxy == "*" or _LOOPBACK in no_proxy.replace(",", " ").split()


def _with_loopback(no_proxy: str) -> str:
    return no_proxy if spares_loopback(no_proxy) else f"{no_proxy},{_LOOPBACK}".lstrip(",")


def is_on(url: str, *domains: str) -> bool:
    """Whether the URL's host is one of these domains, or under one."""
    host = re.split(r"[/:?#]", url.strip().lower().partition("//")[2])[0]
    return any(host == domain or host.endswith(f".{domain}") for domain in domains)
