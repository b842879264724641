"""Where a tenant's webhooks go, and the keys that sign them."""

import base64
import re
from contextlib import suppress
from typing import Annotated, Literal, get_args

import httpx
from pydantic import Field, SecretStr, field_serializer, field_validator

from injectors.options import Options
from proxy.config.values import SentSecret

EventName = Literal["alert", "refused", "budget", "approval"]
_SECRET_PREFIX = "whsec_"
_BASE64 = re.compile(r"[A-Za-z0-9+/]+={0,2}")


def signing_keys(secret: SecretStr) -> list[bytes]:
    """Standard Webhooks libraries read a secret as base64, with or without its prefix.

    Some refuse one that is not base64 and some skip its odd characters, so such a secret signs as plain text too.
    """
    text, keys = secret.get_secret_value(), []
    with suppress(ValueError):
        if decoded := base64.b64decode(text.removeprefix(_SECRET_PREFIX) + "=="):
            keys.append(decoded)
    is_base64 = bool(keys and _BASE64.fullmatch(text))
    if not is_base64 and not text.startswith(_SECRET_PREFIX):
        keys.append(text.encode())
    return keys


class Webhook(Options):
    url: SentSecret
    """A secret as a whole, since receivers put their tokens in its path as well as its query."""
    events: Annotated[tuple[EventName, ...], Field(min_length=1)] = get_args(EventName)
    secret: SentSecret | None = None

    @field_validator("url")
    @classmethod
    def _is_a_url(cls, url: SecretStr) -> SecretStr:
        with suppress(httpx.InvalidURL, ValueError):
            parts = httpx.URL(text := url.get_secret_value())
            has_usable_port = parts.port is None or 0 < parts.port <= 65535
            if parts.scheme in ("http", "https") and parts.host and has_usable_port and " " not in text:
                return url
        raise ValueError("expected a URL such as https://oncall.example/hook")

    @field_validator("secret")
    @classmethod
    def _can_sign(cls, secret: SecretStr | None) -> SecretStr | None:
        if secret and not signing_keys(secret):
            raise ValueError(f"expected base64 after {_SECRET_PREFIX}; copy the whole secret from the receiver")
        return secret

    @field_serializer("url", when_used="json")
    def _masked(self, url: SecretStr) -> str:
        return f"{self.origin}/****"

    @property
    def origin(self) -> str:
        """The part of the URL that may be shown."""
        url = httpx.URL(self.url.get_secret_value())
        return f"{url.scheme}://{url.netloc.decode()}"
