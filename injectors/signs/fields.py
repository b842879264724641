"""Small readings of a JSON result's fields."""

import re
from typing import Any

Fields = dict[str, Any]
"""An object's members, with their keys in lower case and without separators."""

MAX_KEYS = 40
EXIT_KEYS = ("exitcode", "returncode", "exitstatus")

_SEPARATORS = str.maketrans("", "", "_- ")
_NUMBER = re.compile(r"-?[0-9]{1,10}")


def normalised(value: dict[str, Any]) -> Fields:
    return {key.lower().translate(_SEPARATORS): member for key, member in value.items()}


def number(value: Any) -> int | None:
    return int(value) if type(value) is int or (isinstance(value, str) and _NUMBER.fullmatch(value)) else None


def first_text(fields: Fields, keys: tuple[str, ...]) -> str:
    return next((member for key in keys if isinstance(member := fields.get(key), str) and member), "")
