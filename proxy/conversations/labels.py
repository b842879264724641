"""The labels of a request, such as its user and app, by which cost is summed and conversations are found."""

import re
from collections.abc import Sequence
from urllib.parse import quote, unquote

from proxy.conversations.identity import bad_header
from proxy.conversations.request import ModelRequest
from proxy.dialects.metadata import end_user
from proxy.history import canonical

NO_VALUE = "(none)"
OTHER_VALUES = "(other)"
MAX_VALUE_CHARS = 128
_DIGEST_CHARS = 12
_PAIR = r"\s*[\w.-]+\s*="
_SEPARATOR = re.compile(f",(?={_PAIR})")  # Any other comma is part of a value.


def labels_of(request: ModelRequest, names: Sequence[str]) -> dict[str, str]:
    """Those among `names` that the request has. The header comes before the body's own user field."""
    labels = labels_in_header(request.identity.labels_header, names)
    if "user" in names and "user" not in labels and (user := kept_value(end_user(request.dialect, request.fields))):
        labels["user"] = user
    return labels


def labels_in_header(header: str, names: Sequence[str]) -> dict[str, str]:
    """Raises RefusalError."""
    if not names or not (header := header.strip(", ")):
        return {}
    if not re.match(_PAIR, header):
        raise bad_header("X-Agentbar-Labels must be NAME=VALUE pairs, as in user=42,app=support")
    pairs = (pair.split("=", 1) for pair in _SEPARATOR.split(header))
    given = {name.strip().lower(): value for name, value in pairs}
    return {name: value for name in names if (value := kept_value(unquote(given.get(name, ""))))}


def kept_value(given: str) -> str:
    """A value as it is stored. Queries go through here too, so a long one is still found by its whole text."""
    value = given.strip()
    if value in (NO_VALUE, OTHER_VALUES):  # Its cost would merge with that group's, and its erasure take all of it.
        return quote(value)
    if not value.isprintable():
        value = "".join(char if char.isprintable() else quote(char, errors="replace") for char in value)
    if len(value) <= MAX_VALUE_CHARS:
        return value
    return f"{value[: MAX_VALUE_CHARS - _DIGEST_CHARS - 1]}~{canonical.digest(value).hex()[:_DIGEST_CHARS]}"
