"""Tells the operator of a `per` or `same` that finds no argument, which is most often a misspelling."""

import logging
from functools import lru_cache

from injectors.base import View
from injectors.sections.guards import GUARDS

_log = logging.getLogger("agentbar")


def log_unmatched_paths(tenant: str, view: View) -> None:
    for path, has_matched in view.slices[GUARDS].has_matched.items() if GUARDS in view.slices else ():
        if not has_matched:
            _log_once(tenant, path)


@lru_cache(maxsize=1024)
def _log_once(tenant: str, path: str) -> None:
    advice = f"a `per` or `same` path has matched no argument in a thread's calls; check its spelling ({path})"
    _log.warning(advice, extra={"fields": {"tenant": tenant}})
