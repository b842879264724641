"""agentbar, as a library. The names here are the public interface; the modules behind them are private.

The words that the source uses:

dialect       An API's wire format: Chat Completions, Responses, Messages or Gemini.
thread        One agent's run of steps within a conversation. Sub-agents and title requests have their own.
item, part    A history is a list of items, such as messages. An item has parts: a text, a call, a result.
chain         A hash over a history's parts, without what clients reshape. Its value at the end is the *position*.
attempt       One try at a request. It is recorded before it is sent; its *outcome* is recorded when it is *settled*.
round         One request and reply within an attempt. It is *hidden* where we answer or refuse its calls ourselves.
served tool   One that we offer and answer: for plans, slots, or the recall of a pruned result.
ledger        The stored attempts and outcomes. A *pointer* leads to an attempt from a position or a reply's hash.
lineage       The conversation, thread and earlier attempts that a request comes from.
addition      Anything that we put into a history, such as a block. It is *kept* if later requests get it back.
marker        A `cache_control` field.
bound         Of thinking: signed over the history before it, so that no addition there may change.
lend          To send a tenant's `upstream_key` in place of the client's key.
heir          A conversation that has had a hand-off from this one.

Any other word is explained by the class or the module that has its name.
"""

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
