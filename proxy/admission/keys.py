"""The keys that a request brings: in a header, in Google's `key=`, or as a signature."""

from collections.abc import Mapping
from urllib.parse import unquote_plus

from proxy.config.tenant import KEY_HEADERS


def keys_in(headers: Mapping[str, str], query: str) -> list[str]:
    scheme, _, token = headers.get("authorization", "").partition(" ")
    keys = [token.strip() if scheme.lower() == "bearer" else "", *(headers.get(name, "") for name in KEY_HEADERS[1:])]
    return [*filter(None, keys), *keys_in_query(query)]


def keys_in_query(query: str) -> list[str]:
    return [unquote_plus(pair.partition("=")[2]) for pair in query.split("&") if _is_key(pair)] if query else []


def without_key(query: str) -> str:
    return "&".join(pair for pair in query.split("&") if not _is_key(pair))


def is_signed(headers: Mapping[str, str], query: str) -> bool:
    """With AWS's Signature Version 4, which covers the host, the path and the body."""
    return headers.get("authorization", "").startswith("AWS4-") or "X-Amz-Signature=" in query


def _is_key(pair: str) -> bool:
    return unquote_plus(pair.partition("=")[0]) in ("key", "$key")
