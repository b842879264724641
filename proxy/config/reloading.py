"""Takes up a changed config file. A bad one leaves the old settings in force."""

import logging
import time
from pathlib import Path
from typing import Any

from proxy.config.loading import ConfigError, load_servable
from proxy.runtime import Runtime

_log = logging.getLogger("agentbar")
_POLL_SECONDS = 0.4
_NEED_A_RESTART = ("store", "retention", "host", "port", "workers", "ca_file")


class Reloader:
    def __init__(self, runtime: Runtime, file: Path | None, flags: dict[str, Any], maybe_stale: bool) -> None:
        """`maybe_stale` is for a worker, whose settings were read when its supervisor started."""
        self._runtime = runtime
        self._file = file
        self._flags = flags
        self._last_seen = self._contents()
        self._loaded = None if maybe_stale and file else self._last_seen
        self._polled_at = 0.0
        self._requested = False

    def request(self) -> None:
        self._requested = True

    def poll(self) -> None:
        if not self._requested and time.monotonic() - self._polled_at < _POLL_SECONDS:
            return
        before, self._last_seen, self._polled_at = self._last_seen, self._contents(), time.monotonic()
        # An editor empties a file before it writes, and half a file can be valid. So it must hold still first.
        if self._requested or (self._last_seen == before and self._last_seen != self._loaded):
            self._requested, self._loaded = False, self._last_seen
            self._reload()

    def _reload(self) -> None:
        runtime = self._runtime
        try:
            settings = load_servable(self._file, **self._flags)
        except ConfigError as error:
            runtime.metrics.reloads.labels("refused").inc()
            _log.error("the old config stays in force: %s", error)
            return
        fixed = {name: getattr(runtime.settings, name) for name in _NEED_A_RESTART}
        if changed := [name for name, value in fixed.items() if getattr(settings, name) != value]:
            _log.warning("a change of %s takes a restart", ", ".join(changed))
        runtime.configure(settings.model_copy(update=fixed))
        runtime.metrics.reloads.labels("applied").inc()
        _log.info("config reloaded")

    def _contents(self) -> bytes | None:
        try:
            return self._file.read_bytes() if self._file else None
        except OSError:
            return None
