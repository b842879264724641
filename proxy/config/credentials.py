"""Tells which of the values that a config sends upstream are credentials, and which host they were written for."""

import re
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr, ValidatorFunctionWrapHandler, WrapValidator

from injectors.text import redact
from proxy.config.values import SentSecret

FOR_ONE_HOST = ("upstream_key", "upstream_key_header", "headers")

_CREDENTIALS_NAME = re.compile(
    r"(?<!cache.)(?<!idempotency.)key|token(?!s)|secret|auth(?!or\b)|passw|credential|cookie|jwt|bearer|assertion"
    r"|signature|\b(?:pass|pwd|sig|code)$"
)
_IDENTIFIERS_NAME = re.compile(
    r"(?:\b|_)(?:id|org|organi[sz]ation|project|team|tenant|workspace|user|name|title|region|env|environment|version"
    r"|beta|agent|referer|origin|host|url|provider|model|tags?|metadata|property\b.*|(?:cache|idempotency).key)$"
)
_SCHEME = re.compile(r"(?:bearer|basic|token|apikey) \S+", re.I)
_RANDOM = re.compile(r"(?=\S*\d)(?=\S*[A-Za-z])[^\s,]{12,}|[A-Za-z]{20,}")
_SHORTEST_SECRET = 8


class _KeptOutOfTheFile(SecretStr):
    """A value that was written as `env:` or `file:`."""


def _noting_source(written: Any, resolve: ValidatorFunctionWrapHandler) -> SecretStr:
    value: SecretStr = resolve(written)
    text = value.get_secret_value()
    return _KeptOutOfTheFile(text) if isinstance(written, str) and written.strip() != text else value


HeaderValue = Annotated[SentSecret, WrapValidator(_noting_source)]


def is_credential(name: str, value: SecretStr) -> bool:
    """Gateways choose their own names, so a value that is treated or shaped like a key counts under any other too."""
    name, text = name.lower(), value.get_secret_value()
    if _CREDENTIALS_NAME.search(name) or _SCHEME.fullmatch(text) or redact(text) != text:
        return True
    is_hidden = isinstance(value, _KeptOutOfTheFile) and len(text) >= _SHORTEST_SECRET
    return not _IDENTIFIERS_NAME.search(name) and (is_hidden or bool(_RANDOM.fullmatch(text)))


def credentials_in_query(url: str) -> list[SecretStr]:
    pairs = ((name, SecretStr(value)) for name, value in parse_qsl(urlsplit(url).query))
    return [value for name, value in pairs if is_credential(name, value)]


def origin(url: str) -> tuple[str, str | None, int]:
    """The scheme counts, since a key that was written for TLS must not go out in the clear."""
    parts = urlsplit(url.strip())
    return parts.scheme, parts.hostname, parts.port or (443 if parts.scheme == "https" else 80)


def changes_host(base: Any, over: Any) -> bool:
    """Both tables name an `upstream`, on different hosts. They are as written, and validation names their mistakes."""
    try:
        return origin(base["upstream"]) != origin(over["upstream"])
    except (KeyError, TypeError, AttributeError, ValueError):
        return False
