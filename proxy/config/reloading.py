"""Takes up a changed config file. A bad one leaves the old settings in force."""

import time
from pathlib import Path
from typing import Any

from proxy.config.loading import ConfigError, config_path, load_servable

_POLL_SECONDS = 0.4
_NEED_A_RESTART = ("store", "retention", "stats_retention", "host", "port", "workers", "ca_file")


class Reloader:
    """Holds the settings in force. A worker is given a copy of its supervisor's."""

    def __init__(self, path: Path | None, flags: dict[str, Any]) -> None:
        self._file = config_path(path)
        self._flags = flags
        self._loaded = self._last_seen = self._contents()  # First, so that an edit made during start-up is noticed.
        self._polled_at = 0.0
        self._requested = False
        self.settings = load_servable(self._file, **flags)

    def request(self) -> None:
        self._requested = True

    def is_due(self) -> bool:
        if not self._requested and time.monotonic() - self._polled_at < _POLL_SECONDS:
            return False
        before, self._last_seen, self._polled_at = self._last_seen, self._contents(), time.monotonic()
        # An editor empties a file before it writes, and half a file can be valid. So it must hold still first.
        return self._requested or (self._last_seen == before and self._last_seen != self._loaded)

    def reload(self) -> list[str]:
        """Raises ConfigError. Gives the changed keys that keep their old values until a restart."""
        self._requested, self._loaded = False, self._last_seen
        fresh = load_servable(self._file, **self._flags)
        had_keys, has_keys = (any(t.keys for t in each.effective_tenants.values()) for each in (self.settings, fresh))
        if had_keys and not has_keys and not fresh.tenants:  # As when a failed `render > file` has emptied it.
            raise ConfigError(
                f"{self._file}: has no keys or tenants left, which would open the proxy to all; restart to do so"
            )
        fixed = {name: getattr(self.settings, name) for name in _NEED_A_RESTART}
        self.settings = fresh.model_copy(update=fixed)
        return [name for name, value in fixed.items() if getattr(fresh, name) != value]

    def _contents(self) -> bytes | None:
        try:
            return self._file.read_bytes() if self._file else None
        except OSError:
            return None
