"""The kinds of value that a config file holds: durations, sizes, URLs and keys."""

import codecs
import hashlib
import io
import math
import os
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, SecretStr, ValidationInfo, WithJsonSchema

WITHOUT_SECRETS = "without secrets"
"""As the context of a validation: `env:` and `file:` are not read."""

_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_BYTES = {"b": 1, "kb": 1 << 10, "mb": 1 << 20, "gb": 1 << 30, "kib": 1 << 10, "mib": 1 << 20, "gib": 1 << 30}
_QUANTITY = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([a-zA-Z]*)\s*")
_DIGEST = re.compile(r"sha256:[0-9a-fA-F]{64}")
# Taken as it stands, each of these would be a key that anyone can guess.
_MEANT_AS_REFERENCE = re.compile(r"\$\{\w+\}|\$[A-Z_][A-Z0-9_]*|%\w+%|(?i:env|file|sha256):.*|os\.environ/.*")
_SECRET_IN_URL = re.compile(r"(?<=://).*(?=@)|(?<==)[^&]+")  # As its password, or in its query.
_FRAMING_HEADERS = ("content-length", "content-encoding", "transfer-encoding", "connection")


def _quantity(value: Any, units: dict[str, Any], example: str) -> float:
    if isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value):
        return value
    found = _QUANTITY.fullmatch(value) if isinstance(value, str) else None
    if not found or found[2].lower() not in ("", *units):
        raise ValueError(f"expected a number and a unit, such as {example}")
    return float(found[1]) * float(units.get(found[2].lower(), 1))


def seconds(value: Any) -> float:
    if isinstance(value, str) and (found := _QUANTITY.fullmatch(value)) and found[2] == "M":
        raise ValueError('"M" could mean minutes or months; write "m" for minutes, and months in days, such as "180d"')
    return _quantity(value, _SECONDS, '"250ms", "90s", "10m", "12h" or "30d"')


def _size(value: Any) -> int:
    return int(_quantity(value, _BYTES, '"512KB" or "64MB"'))


def _check_number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("expected a number, not true or false")
    return value


def _check_header(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
        raise ValueError("a header's name takes letters, digits, dots, dashes and underscores")
    if name.lower() in _FRAMING_HEADERS:
        raise ValueError("this header is set for each request by itself; remove it")
    return name


def encoding_of(start: bytes) -> str:
    """For every file of a user's, by its first bytes. Windows PowerShell writes UTF-16, and Notepad can."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def text_of(data: bytes) -> str:
    return io.TextIOWrapper(io.BytesIO(data), encoding_of(data)).read()


def _check_url(url: str) -> str:
    try:
        parts = urlsplit(url := url.strip())
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and " " not in url
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("expected a URL such as https://api.openai.com/v1")
    if parts.username or parts.password:
        raise ValueError("a URL cannot hold a password; send it with `upstream_key` or `headers`")
    if parts.path.rstrip("/").endswith(("/chat/completions", "/v1/responses", "/v1/messages")):
        raise ValueError("expected the base URL, without the route at its end")
    return url


def _resolve(value: Any, info: ValidationInfo) -> Any:
    """The key that a value is, or refers to. No message here holds it."""
    if not isinstance(value, str):
        return value
    value = value.strip()
    source, _, name = map(str.strip, value.partition(":"))
    if source not in ("env", "file", "sha256") and _MEANT_AS_REFERENCE.fullmatch(value):
        raise ValueError('write "env:NAME" for a variable, "file:PATH" for a file or "sha256:HEX" for a hash')
    if source in ("env", "file") and name and info.context == WITHOUT_SECRETS:
        return f"unread {key_digest(value).hex()}"
    if source == "env":
        if not (value := os.environ.get(name, "").strip()):
            raise ValueError(f"the environment variable {name} is not set; a running proxy sees it after a restart")
    elif source == "file":
        try:
            value = text_of(Path(name).expanduser().read_bytes()).strip()
        except (OSError, UnicodeError) as error:
            raise ValueError(f"cannot read the file {name}: {getattr(error, 'strerror', 'it is not text')}") from error
    elif source == "sha256" and not _DIGEST.fullmatch(value):
        raise ValueError("sha256: must be followed by 64 hexadecimal digits")
    if not value.strip() or not value.isprintable() or not value.isascii():
        raise ValueError("must be one line of printable ASCII, and not empty")
    return value.strip()


def _check_sendable(secret: SecretStr) -> SecretStr:
    if secret.get_secret_value().startswith("sha256:"):
        raise ValueError("this value has to be sent, so a hash of it will not do")
    return secret


def key_digest(key: str) -> bytes:
    return hashlib.sha256(key.encode()).digest()


def configured_digest(key: SecretStr) -> bytes:
    text = key.get_secret_value()
    return bytes.fromhex(text[7:]) if _DIGEST.fullmatch(text) else key_digest(text)


QUANTITY = WithJsonSchema({"type": ["number", "string"], "pattern": f"^{_QUANTITY.pattern}$"})
MASKED_URL = PlainSerializer(lambda url: _SECRET_IN_URL.sub("****", url), str, when_used="json")
Whole = Annotated[int, BeforeValidator(_check_number)]
Number = Annotated[float, BeforeValidator(_check_number)]
HeaderName = Annotated[str, AfterValidator(_check_header)]
Duration = Annotated[float, BeforeValidator(seconds), Field(gt=0, le=100 * 365 * 86400), QUANTITY]
Size = Annotated[int, BeforeValidator(_size), Field(gt=0), QUANTITY]
Url = Annotated[str, AfterValidator(_check_url), MASKED_URL]
Key = Annotated[SecretStr, BeforeValidator(_resolve)]
SentSecret = Annotated[Key, AfterValidator(_check_sendable)]
