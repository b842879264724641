"""Puts a mistake in the words of the config file, with what to do about it. No value is quoted: it could be a key."""

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import ErrorDetails

from proxy.config.settings import Settings
from proxy.config.tenant import TenantSettings

Place = tuple[int | str, ...]

_TABLE = "expected a table, under a [heading] of its own or as { key = value }"
_BY_TYPE = {
    "missing": "this key is required; add it",
    "tuple_type": "expected a list, in square brackets",
    "too_short": "expected at least one entry",
    "dict_type": _TABLE,
    "model_type": _TABLE,
    "string_type": "expected text, in quotes",
    "path_not_file": "there is no such file; a relative path starts at the working directory",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "expected a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "expected a number, such as 0.5"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "expected true or false"),
}
_SYNTAX_ADVICE = {
    r"\\|hex": "put a Windows path in single quotes",
    "Invalid value": 'text needs straight quotes, as in mode = "append", and true and false are in lower case',
    "overwrite|twice": "a key or a table appears twice; remove one",
}


def syntax_mistake(error: ValueError, text: str) -> str:
    line = re.search(r"at line (\d+)", str(error))
    if line and "\u00a0" in text.split("\n")[int(line[1]) - 1]:
        return f"is not valid TOML: line {line[1]} has a non-breaking space, as web pages do; type a plain one"
    advice = (advice for pattern, advice in _SYNTAX_ADVICE.items() if re.search(pattern, str(error)))
    return f"is not valid TOML: {error}; {next(advice, 'each line is `key = value` or a [table], with quotes closed')}"


def mistakes(errors: Sequence[ErrorDetails], values: Any) -> Iterator[tuple[Place, str]]:
    """Each with its place, and a line that starts with the key."""
    found = {tuple(step for step in error["loc"] if step != "[key]"): error for error in errors}
    for place, error in found.items():
        if place[:1] == ("tenants",) and ("defaults", *place[2:]) in found and not _is_written(values, place):
            continue  # It is inherited, and named where it stands.
        if error["type"] == "too_short" and error["input"]:
            continue  # Its members were refused, and each is named.
        key = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in place).lstrip(".")
        yield place, ": ".join(filter(None, [key, _complaint(error, place)]))


def _complaint(error: ErrorDetails, place: Place) -> str:
    if error["type"] == "extra_forbidden":
        return f"unknown key; {_suggestion(place)}"
    complaint = _BY_TYPE.get(error["type"]) or error["msg"].removeprefix("Value error, ")
    if error["type"] == "literal_error" and isinstance(error["input"], str):
        close = get_close_matches(error["input"].lower(), error.get("ctx", {}).get("expected", "").split("'")[1::2], 1)
        complaint += f"; did you mean {close[0]!r}?" if close else ""
    return complaint.replace("Input should be", "must be")


def _is_written(values: Any, place: Place) -> bool:
    try:
        for step in place:
            values = values[step]
    except (LookupError, TypeError):
        return False
    return True


def _suggestion(place: Place) -> str:
    model: type[BaseModel] = Settings
    for step in place[:-1]:
        if step in model.model_fields:
            model = _model_in(model.model_fields[str(step)].annotation) or model
    key = str(place[-1])
    if model is Settings and key in TenantSettings.model_fields:
        return "it belongs under [defaults] or a tenant"
    if model is not Settings and key in Settings.model_fields:
        return "it belongs at the top of the file, before any [table]"
    close = get_close_matches(key.lower(), list(model.model_fields), 1)
    return f"did you mean {close[0]!r}?" if close else f"the keys here are {', '.join(model.model_fields)}"


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
