"""What a request's headers say about the conversation that it belongs to."""

from collections.abc import Mapping
from typing import Literal, get_args

from msgspec import Struct

from proxy.conversations.facts import FactsPatch, parse_patch
from proxy.history import canonical
from proxy.wire.slices import decode_object

Mode = Literal["auto", "replace", "append", "observe"]

MAX_ID_CHARS = 200
_MODES: tuple[Mode, ...] = get_args(Mode)
_CLIENT_IDS = ("x-claude-code-session-id", "thread-id", "x-session-id")
_OURS = frozenset(("x-conversation-id", "x-agentbar-mode", "x-agentbar-parent", "x-agentbar-facts"))


class BadHeaderError(ValueError):
    pass


class Identity(Struct, frozen=True, kw_only=True):
    id: str = ""
    """Empty where the request names no conversation."""
    subagent: str = ""
    """The sub-agent, where several share the id."""
    parents: tuple[str, ...] = ()
    """Conversations whose history this one may have inherited."""
    handoff_from: str = ""
    mode: Mode | None = None
    facts: FactsPatch | None = None
    facts_header: str = ""
    window: str = ""
    """Changes when the client compacts."""
    summarises: bool = False
    knows_us: bool = False
    """It carries one of our own headers."""


def is_valid_id(name: str) -> bool:
    return 0 < len(name) <= MAX_ID_CHARS and name.isprintable()


def identify(headers: Mapping[str, str]) -> Identity:
    sessions = sorted(name for name in headers if name.startswith("x-") and name.endswith("-session-id"))
    own = [headers.get(name) for name in (*_CLIENT_IDS, *sessions) if "parent" not in name]
    handoff_from = _our_id(headers, "X-Agentbar-Parent")
    parents = [headers.get(name) for name in ("x-codex-parent-thread-id", *sessions) if "parent" in name]
    facts_header = headers.get("x-agentbar-facts", "")
    try:
        facts = parse_patch(facts_header) if facts_header else None
    except ValueError as error:
        raise BadHeaderError(f"X-Agentbar-Facts: {error}") from error
    return Identity(
        id=_our_id(headers, "X-Conversation-Id") or _clients_id(next(filter(None, own), "")),
        subagent=_clients_id(headers.get("x-claude-code-agent-id", "")),
        parents=tuple(dict.fromkeys(filter(None, [handoff_from, *(_clients_id(each or "") for each in parents)]))),
        handoff_from=handoff_from,
        mode=_mode(headers.get("x-agentbar-mode", "").lower()),
        facts=facts,
        facts_header=facts_header,
        window=_clients_id(headers.get("x-codex-window-id", "")),
        summarises=decode_object(headers.get("x-codex-turn-metadata", "").encode()).get("request_kind") == "compaction",
        knows_us=not _OURS.isdisjoint(headers),
    )


def _mode(given: str) -> Mode | None:
    if given and given not in _MODES:
        raise BadHeaderError(f"X-Agentbar-Mode must be one of {', '.join(_MODES)}")
    return next((mode for mode in _MODES if mode == given), None)


def _our_id(headers: Mapping[str, str], header: str) -> str:
    if (name := headers.get(header.lower(), "")) and not is_valid_id(name):
        raise BadHeaderError(f"{header} must be at most {MAX_ID_CHARS} printable characters")
    return name


def _clients_id(name: str) -> str:
    """An id that we can store. A client's own header is never a reason to refuse its request."""
    return name if not name or is_valid_id(name) else canonical.digest(name).hex()
