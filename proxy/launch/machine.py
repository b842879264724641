"""The ports and scratch files that pointing a client at the proxy takes."""

import re
import socket
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

LOOPBACK = "127.0.0.1"


class Port(NamedTuple):
    """A loopback port that leads to one upstream, so that no key is ever sent to another on a guess."""

    descriptor: int
    upstream: str
    with_header: dict[str, str]
    """By header, the upstream for requests that have it."""
    path: str
    """The path of the client's base URL, where that is not the upstream's."""


class Machine:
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
            self._listeners[key] = socket.create_server((LOOPBACK, 0), backlog=socket.SOMAXCONN)
            self.ports.append(Port(self._listeners[key].fileno(), upstream, dict(with_header or {}), path))
        # With the same path, since clients decide by its ending what to add.
        return f"http://{LOOPBACK}:{self._listeners[key].getsockname()[1]}{path or urlsplit(upstream).path}"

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
