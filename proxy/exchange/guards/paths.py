"""Tells the operator of a `per` or `same` that finds no argument, which is most often a misspelling."""

import logging
from functools import lru_cache

from injectors.base import View
from injectors.guards import Guards

_log = logging.getLogger("agentbar")


def log_unmatched_paths(tenant: str, view: View) -> None:
    guarded = Guards.slice_in(view)
    for path, has_matched in guarded.has_matched.items() if guarded else ():
        if not has_matched:
            _log_once(tenant, path)


@lru_cache(maxsize=1024)
def _log_once(tenant: str, path: str) -> None:
    advice = f"a `per` or `same` path has matched no argument in a thread's calls; check its spelling ({path})"
    _log.warning(advice, extra={"fields": {"tenant": tenant}})
