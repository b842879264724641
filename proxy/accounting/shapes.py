"""A request as the provider's cache sees it, in hashes small enough to store with every attempt."""

from xxhash import xxh32_digest

from proxy.conversations.request import ModelRequest
from proxy.history.preamble import System, ToolList
from proxy.ledger.records import Shape

_MAX_GROUPS = 48
_ITEM_BYTES = 8
_GROUP_BYTES = 2
_LIFETIMES = {b'"24h"': 86400, b'"12h"': 43200, b'"1h"': 3600}


def shape_of_request(request: ModelRequest, adds_marker: bool, system: System, tools: ToolList) -> Shape:
    """`system` and `tools` are those that the provider gets: the request's own objects, unless repaired."""
    chosen = (request.fields.get(name) for name in ("cache_control", "prompt_cache_retention", "prompt_cache_options"))
    settings = b"".join([*request.markers[-1:], *filter(None, chosen)])
    length = 0 if request.server_history else len(request.history.items)
    return Shape(
        model=request.model,
        system=system.digest,
        tools=tools.digest,
        given_system=request.system.digest if system is not request.system else "",
        given_tools=request.tools.digest if tools is not request.tools else "",
        steady_system=system.steady if system.steady != system.digest else "",
        tool_set=tools.set_digest,
        length=length,
        groups=groups(item_shapes(request, system, tools), length),
        marked=request.is_marked or adds_marker,
        lifetime=next((seconds for name, seconds in _LIFETIMES.items() if name in settings), 0),
    )


def item_shapes(request: ModelRequest, system: System, tools: ToolList) -> bytes:
    """Leading items that we have repaired count as unchanged. The digests of `system` and `tools` speak for them."""
    shapes, is_repaired = request.history.shapes, system is not request.system or tools is not request.tools
    hidden = system.leading_items * _ITEM_BYTES if is_repaired else 0
    return bytes(hidden) + shapes[hidden:] if hidden else shapes


def groups(shapes: bytes, length: int) -> bytes:
    shapes, width = shapes[: length * _ITEM_BYTES], _group_size(length) * _ITEM_BYTES
    return b"".join([xxh32_digest(shapes[at : at + width])[:_GROUP_BYTES] for at in range(0, len(shapes), width)])


def first_change(before: Shape, shapes: bytes) -> range | None:
    """The items among which a history first differs from the one before; None if it only grew."""
    now, size = groups(shapes, before.length), _group_size(before.length)
    if now == before.groups:
        return None
    for number, at in enumerate(range(0, len(before.groups), _GROUP_BYTES)):
        if before.groups[at : at + _GROUP_BYTES] != now[at : at + _GROUP_BYTES]:
            return range(number * size, min((number + 1) * size, before.length))
    return None


def _group_size(length: int) -> int:
    return max(1, -(-length // _MAX_GROUPS))
