"""Reads the clients' own config files, which say where their keys go."""

import json
import os
import re
import tomllib
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values

from proxy.failure import CommandError

_STRING = r'("(?:[^"\\]|\\.)*+")'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.S)
_LAST_COMMA = re.compile(rf"{_STRING}|,(?=\s*[]}}])", re.S)


def read(file: Path) -> dict[str, Any]:
    """A TOML, JSON or `.env` file; empty if the client cannot open it either.

    A broken one is an error. To pass over it could send a key to the vendor that was meant for a gateway.
    """
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return {}
    text = file.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise CommandError(f"cannot read {file}: it is not UTF-8")
    if file.name == ".env":
        return dict(dotenv_values(stream=StringIO(text)))
    if file.suffix != ".toml":
        return parse_json(text, str(file))
    try:
        return tomllib.loads(text)
    except ValueError as error:
        raise CommandError(f"cannot read {file}: {error}") from error


def parse_json(text: str, source: str) -> dict[str, Any]:
    """An object, which may have comments and trailing commas."""
    plain = _LAST_COMMA.sub(r"\1", _COMMENT.sub(lambda found: found[1] or "\n" * found[0].count("\n"), text))
    try:
        value = json.loads(plain) if plain.strip() else {}
    except (ValueError, RecursionError) as error:
        raise CommandError(f"cannot read {source}: {error}") from error
    if not isinstance(value, dict):
        raise CommandError(f"cannot read {source}: it is not a JSON object")
    return value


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
