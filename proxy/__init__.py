"""agentbar, as a library. The names here are the public interface; the modules behind them are private.

The words that the source uses:

dialect       An API's wire format: Chat Completions, Responses, Messages or Gemini.
profile       What a family of models needs of us. In `injectors.clients`, what we know of a client.
conversation  All that shares one id, or one history where there is no id.
thread        One agent's run of steps within a conversation. Sub-agents and title requests have their own.
item, part    A history is a list of items, such as messages. An item has parts: a text, a call, a result.
chain         A hash over a history's parts, one link for each, without what clients reshape.
position      The chain at the end of a request's history.
outline       What is remembered of an item so that it is decoded once: its parts' kinds and links, and no text.
preamble      The system prompt and the tools.
fingerprint   What a reply is recognised by when the client sends it back.
attempt       One try at a request. It is recorded before it is sent; its *outcome* is recorded when it is *settled*.
round         One request and reply within an attempt. It is *hidden* where we answer or refuse its calls ourselves.
served tool   One that we offer and answer: for plans, slots, or the recall of a pruned result.
guard         Judges a reply's calls. Each is *released* to the client or refused.
hold          A released call's place under a limit, until a history has that call.
follow-up     Something that looks at a round, and may ask again.
ledger        The stored attempts and outcomes. A *pointer* leads to an attempt from a position or a fingerprint.
partition     The requests among which a pointer is looked up, so that strangers never meet.
lineage       The conversation, thread and earlier attempts that a request comes from, and the rule that says so.
addition      Anything that we put into a history, such as a block. It is *kept* if later requests get it back.
anchor        The place of an addition, named by the chain so that a later request can find it.
marker        A `cache_control` field.
bound         Of thinking: signed over the history before it, so that no addition there may change.
held          Of a history: stored by the provider, and named by the request instead of sent.
lend          To send a tenant's `upstream_key` in place of the client's key.
repair        Moving what changes out of a system prompt and into the block, or ordering the tools.
stub          The line that pruning sends in place of an old result.
heir          A conversation that has had a hand-off from this one.
door          A loopback port of `agentbar run`, which leads to one upstream.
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
