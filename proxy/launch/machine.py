"""The files and ports that pointing a client at the proxy takes."""

import json
import os
import re
import socket
import tomllib
from collections.abc import Mapping
from io import StringIO
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from dotenv import dotenv_values

from proxy.config.values import text_of

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?\*/", re.S)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.S)


class Port(NamedTuple):
    """A loopback port that leads to one upstream, so that no key is ever sent to another on a guess."""

    descriptor: int
    upstream: str
    with_header: dict[str, str]
    """By header, the upstream for requests that have it."""


class LocalMachine:
    def __init__(self, folder: Path) -> None:
        self.ports: list[Port] = []
        self.unusable: list[str] = []
        """The hosts of the base URLs that we cannot stand in for. The client keeps those."""
        self._folder = folder
        self._listeners: dict[str, socket.socket] = {}

    def read(self, file: Path) -> dict[str, Any]:
        try:
            text = text_of(file.read_bytes()) if file.is_file() else ""
            if file.name == ".env":
                return dict(dotenv_values(stream=StringIO(text)))
            return tomllib.loads(text) if file.suffix == ".toml" else self.parse(text)
        except (OSError, ValueError):
            return {}

    def exists(self, path: Path) -> bool:
        return os.path.exists(path)

    def parse(self, text: str) -> dict[str, Any]:
        try:
            value = json.loads(text)
        except ValueError:
            try:
                value = json.loads(_LAST_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text)))
            except ValueError:
                return {}
        return value if isinstance(value, dict) else {}

    def through(self, url: str, with_header: Mapping[str, str] | None = None) -> str:
        if not _is_usable(upstream := url.strip()):
            self.unusable.append(upstream.rpartition("@")[2].rpartition("//")[2].partition("/")[0].partition("?")[0])
            return url
        if (key := repr((upstream, with_header))) not in self._listeners:
            self._listeners[key] = socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
            self.ports.append(Port(self._listeners[key].fileno(), upstream, dict(with_header or {})))
        # With the same path, since clients decide by its ending what to add.
        return f"http://127.0.0.1:{self._listeners[key].getsockname()[1]}{urlsplit(upstream).path}"

    def scratch(self, name: str, text: str) -> str:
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
