"""Warns of a `retention` that would erase most of the store."""

import sys
import time
from datetime import UTC, datetime

from proxy.config.settings import Settings
from state_store import expired_share, sqlite_path

_MOST = 0.5
_SECONDS_TO_STOP = 10


def erasure_warning(settings: Settings) -> str | None:
    share = expired_share(settings.store, settings.retention) if "retention" in settings.model_fields_set else 0
    if share <= _MOST:
        return None
    cutoff = datetime.fromtimestamp(time.time() - settings.retention, UTC)
    return (
        f"with this `retention`, a start erases {share:.0%} of the store {sqlite_path(settings.store)}: all that was "
        f"last written before {cutoff:%Y-%m-%d %H:%M} UTC; to keep it, set a longer `retention`"
    )


def give_time_to_stop() -> None:
    """Only where someone is watching. A service must come back by itself after a long stop."""
    if sys.stderr.isatty():
        print(f"agentbar: starting in {_SECONDS_TO_STOP} seconds; Ctrl-C keeps the store as it is", file=sys.stderr)
        time.sleep(_SECONDS_TO_STOP)
