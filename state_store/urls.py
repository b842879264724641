"""From a store's URL to its backend."""

import time
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from state_store.memory import MemoryStore
from state_store.protocol import Retention, Store, StoreError
from state_store.sqlite import SqliteStore
from state_store.sqlite_file import share_written_before

_SQLITE = "sqlite:///"
_REDIS = ("redis://", "rediss://", "valkey://", "valkeys://")
_REDIS_FORM = "redis://[:PASSWORD@]HOST[:PORT][/DB], with the password percent-encoded"


def check_url(url: str) -> str:
    if url != "memory://" and not url.startswith(_REDIS) and not (url.startswith(_SQLITE) and url != _SQLITE):
        raise ValueError("must be sqlite:///RELATIVE_PATH, sqlite:////ABSOLUTE_PATH, redis://HOST or memory://")
    if url.startswith(_REDIS) and not _is_redis_address(url):
        raise ValueError(f"must be {_REDIS_FORM}")
    return url


def sqlite_path(url: str) -> Path | None:
    return Path(url.removeprefix(_SQLITE)).expanduser().absolute() if url.startswith(_SQLITE) else None


def open_store(
    url: str,
    retention: float,
    clock: Callable[[], float] = time.time,
    by_kind: Mapping[str, float] | None = None,
    defaults: Collection[str] = (),
) -> Store:
    both = Retention(retention, by_kind or {}, defaults)
    if path := sqlite_path(check_url(url)):
        return SqliteStore(path, both, clock)
    if url == "memory://":
        return MemoryStore(both, clock)
    try:
        from state_store.redis import RedisStore

        return RedisStore(url.replace("valkey", "redis", 1) if url.startswith("valkey") else url, both, clock)
    except ImportError as error:
        raise StoreError("a Redis store needs redis-py: install agentbar with its [redis] extra") from error
    except (ValueError, TypeError) as error:
        raise StoreError(f"the Redis URL has an option that redis-py refuses; its form is {_REDIS_FORM}") from error


def expired_share(url: str, retention: float) -> float:
    """How much of a store a start with this retention would erase. Redis's keys keep the lifetime they were given."""
    path = sqlite_path(url)
    return share_written_before(path, time.time() - retention) if path else 0.0


def _is_redis_address(url: str) -> bool:
    """redis-py would take a mistyped database for number 0, and a password with a slash in it for the host."""
    try:
        parts = urlsplit(url)
        return bool(parts.hostname) and parts.port != 0 and (parts.path.strip("/") or "0").isdecimal()
    except ValueError:
        return False
