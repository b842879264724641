"""agentbar, as a library. The names here are the public interface; the modules behind them are private."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from proxy.app import create_app
    from proxy.config.loading import ConfigError, load_settings
    from proxy.config.settings import Settings

__all__ = ["ConfigError", "Settings", "create_app", "load_settings"]

_MODULES = {"create_app": "app", "Settings": "config.settings"}


def __getattr__(name: str) -> Any:
    """Imports on first use, since a worker must set up its metrics before they are imported."""
    if name not in __all__:
        raise AttributeError(f"module 'proxy' has no attribute {name!r}")
    return getattr(import_module(f"proxy.{_MODULES.get(name, 'config.loading')}"), name)
