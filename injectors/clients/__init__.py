"""What we know of each client. Every file here that defines a `CLIENT` is found, so a new one needs no other edit.

No pattern here reaches the chain hash, so a new one never costs a live conversation its prefix.
"""

import re
from collections.abc import Iterable
from importlib import import_module
from pkgutil import iter_modules

from injectors.clients.profile import Client

_MODULES = [import_module(f"{__name__}.{module.name}") for module in iter_modules(__path__)]
CLIENTS: tuple[Client, ...] = tuple(module.CLIENT for module in _MODULES if "CLIENT" in vars(module))


def any_of(groups: Iterable[Iterable[str]], flags: int = 0) -> re.Pattern[str]:
    """One pattern for what several clients write."""
    return re.compile("|".join(f"(?:{pattern})" for group in groups for pattern in group) or "(?!)", flags)
