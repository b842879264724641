"""Tells which of the values that a config sends upstream are credentials, and which host they were written for."""

import re
from functools import lru_cache
from typing import Annotated, Any
from urllib.parse import parse_qsl, urlsplit

from pydantic import SecretStr, ValidatorFunctionWrapHandler, WrapValidator

from injectors.text import redact
from proxy.config.values import SentSecret

FOR_ONE_HOST = ("upstream_key", "upstream_key_header", "headers")
PUBLIC_HEADER = '{ value = "...", public = true }'

_WORD_BREAK = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_CREDENTIALS_NAME = re.compile(
    r"\b(?:x?(?:api|app|access|auth|client|secret|subscription)?(?<!cache )(?<!idempotency )(?:key|token|secret)"
    r"|o?auth(?:ori[sz]ation|entication)?|pass(?:word|wd|phrase)?|pwd|pat|credentials?|cookie|jwt|bearer|assertion"
    r"|sig(?:nature)?)\b(?!.*\btype$)|^code$"
)
_NAMES_AN_ID = re.compile(  # Such a header holds an id or a product's name, which may look as random as a key.
    r"\b(?:org|organi[sz]ation|project|team|tenant|workspace|account|trace|request|correlation|model|deployment|version"
    r"|beta|name|title|tags?|metadata|host|referer|user agent)(?: id)?$"
)
_NAMES_A_LABEL = re.compile(  # Such a header holds words. An app's or a client's random id is often its key.
    r"\b(?:app|application|client|caller|user|owner|service|integration|provider|source|feature|label|property .+"
    r"|department|cost cent(?:er|re)|bill to|region|env|environment|stage|route|strategy|mode|tier|priority|latency|ttl"
    r"|timeout|ms|seconds|type|accept|prefer|connection|language|encoding|control|from|origin)(?: id)?$"
)
_NEVER_A_KEY = re.compile(  # HTTP or a provider says what these hold, and a deployment may well fill them from `env:`.
    r"(?:http-)?referer|user-agent|x-title|openai-(?:organization|project|beta)|anthropic-(?:version|beta|workspace-id)"
    r"|x-goog-user-project|x-dashscope-workspace",
    re.I,
)
# A short word, a number or a plain address. Only its name tells a longer label from a passphrase.
_TOO_PLAIN_FOR_A_KEY = re.compile(r"[A-Za-z]{,7}|[\d.]{,5}|https?://[\w.-]+(?::\d+)?(?:/[a-z]{,7}\d?)*")
_SCHEME = re.compile(r"(?:bearer|basic|token|apikey) \S+", re.I)
_UNLIKE_A_LABEL = re.compile(r"[a-z0-9]{16}|\d{12}|[!#$^]|\w[@*&]\w*$|secret|passw", re.I)
_CHANGE_OF_KIND = re.compile(r"[a-z](?=[A-Z])|[A-Za-z](?=\d)|\d(?=[A-Za-z])")
_MOST_CHANGES = 3  # As in `gpt-4o-mini-eu2`. A UUID has about 14.


class _KeptOutOfTheFile(SecretStr):
    """A value that was written as `env:` or `file:`."""


class _Public(SecretStr):
    """A value that the user has marked as no credential."""


def _noting_source(written: Any, resolve: ValidatorFunctionWrapHandler) -> SecretStr:
    if isinstance(written, dict):
        if written.keys() != {"value", "public"} or written["public"] is not True:
            raise ValueError(f"expected text in quotes, or {PUBLIC_HEADER}")
        return _Public(resolve(written["value"]).get_secret_value())
    value: SecretStr = resolve(written)
    text = value.get_secret_value()
    return _KeptOutOfTheFile(text) if isinstance(written, str) and written.strip() != text else value


HeaderValue = Annotated[SentSecret, WrapValidator(_noting_source, json_schema_input_type=str | dict[str, str | bool])]


def is_credential(name: str, value: SecretStr) -> bool:
    """Gateways choose their own names, so a value counts unless its name or its plainness shows that it is none."""
    if isinstance(value, _Public) or _NEVER_A_KEY.fullmatch(name):
        return False
    words, text = _WORD_BREAK.sub(" ", name).lower(), value.get_secret_value()
    is_given_as_one = isinstance(value, _KeptOutOfTheFile) or _CREDENTIALS_NAME.search(words) or _SCHEME.fullmatch(text)
    if is_given_as_one or redact(text) != text:
        return True
    is_opaque = _UNLIKE_A_LABEL.search(text) or len(_CHANGE_OF_KIND.findall(text)) > _MOST_CHANGES
    is_label = _NAMES_A_LABEL.search(words) and not is_opaque
    return not (is_label or _NAMES_AN_ID.search(words) or _TOO_PLAIN_FOR_A_KEY.fullmatch(text))


@lru_cache(maxsize=256)
def credentials_in_url(url: str) -> list[SecretStr]:
    """In the path only known forms of key count, since gateways put random ids there."""
    parts = urlsplit(url)
    pairs = ((name, SecretStr(value)) for name, value in parse_qsl(parts.query))
    in_path = [SecretStr(segment) for segment in parts.path.split("/") if redact(segment) != segment]
    return in_path + [value for name, value in pairs if is_credential(name, value)]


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
