"""JSON as the commands print it."""

import json
from contextlib import suppress
from typing import Any

import orjson


def json_text(value: Any, *, indented: bool = False) -> str:
    """In ASCII, which any pipe's encoding can carry and no terminal takes for a code.

    orjson cannot escape to ASCII, or write an integer past 64 bits, so the standard module takes those values.
    """
    with suppress(orjson.JSONEncodeError):
        if (written := orjson.dumps(value, option=orjson.OPT_INDENT_2 if indented else None)).isascii():
            return written.decode()
    return json.dumps(value, indent=2) if indented else json.dumps(value, separators=(",", ":"))
