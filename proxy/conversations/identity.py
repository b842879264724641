"""What a request's headers say about the conversation that it belongs to."""

from collections.abc import Mapping, Sequence
from typing import Literal, get_args

from msgspec import Struct

from injectors.clients import ANY_CLIENT, CLIENTS, Phrases, phrases_for
from proxy.config.tenant import KEY_HEADERS
from proxy.conversations.facts import FactsPatch, parse_patch
from proxy.history import canonical
from proxy.transport.client import RefusalError

Mode = Literal["auto", "replace", "append", "observe"]

MAX_ID_CHARS = 200
_MODES: tuple[Mode, ...] = get_args(Mode)
_ID_HEADERS = [client.id_header for client in CLIENTS if client.id_header]
_SUBAGENT_HEADERS = [client.subagent_header for client in CLIENTS if client.subagent_header]
_PARENT_HEADERS = [client.parent_header for client in CLIENTS if client.parent_header]
_WINDOW_HEADERS = [client.window_header for client in CLIENTS if client.window_header]
_SUMMARISER_TESTS = [client.is_summariser for client in CLIENTS if client.is_summariser]
_OURS = frozenset(("x-conversation-id", "x-agentbar-mode", "x-agentbar-parent", "x-agentbar-facts"))


def bad_header(cause: str) -> RefusalError:
    return RefusalError(400, "bad_header", cause)


class Identity(Struct, frozen=True, kw_only=True):
    id: str = ""
    """Empty where the request names no conversation."""
    named_by_app: bool = False
    """The id is the app's own `X-Conversation-Id`, and not a client's session."""
    key: str = ""
    """Under a client's session header, a short hash that tells one API key from another."""
    thread: str = ""
    """What `X-Agentbar-Thread` names."""
    subagent: str = ""
    """The sub-agent, where several share the id."""
    parents: tuple[str, ...] = ()
    """Conversations whose history this one may have inherited."""
    spawned_by: str = ""
    """Where the client gives each sub-agent an id of its own, that of the agent which started this one."""
    handoff_from: str = ""
    mode: Mode | None = None
    facts: FactsPatch | None = None
    facts_header: str = ""
    labels_header: str = ""
    window: str = ""
    """Changes when the client compacts."""
    summarises: bool = False
    knows_us: bool = False
    """It carries one of our own headers."""
    phrases: Phrases = ANY_CLIENT
    """Those of the client that the headers name."""


def is_valid_id(name: str) -> bool:
    return 0 < len(name) <= MAX_ID_CHARS and name.isprintable()


def identify(headers: Mapping[str, str], other_keys: Sequence[str] = ()) -> Identity:
    """`other_keys` are the API keys that came outside the headers. Raises RefusalError."""
    sessions = sorted(name for name in headers if name.startswith("x-") and name.endswith("-session-id"))
    own = [*_ID_HEADERS, *(name for name in sessions if "parent" not in name)]
    handoff_from = _our_id(headers, "X-Agentbar-Parent")
    parents = [*_PARENT_HEADERS, *(name for name in sessions if "parent" in name)]
    facts_header = headers.get("x-agentbar-facts", "")
    apps_id, session = _our_id(headers, "X-Conversation-Id"), _clients_id(headers, own)
    return Identity(
        id=apps_id or session,
        named_by_app=bool(apps_id),
        key=_key_hash(headers, other_keys, session) if session and not apps_id else "",
        thread=_our_id(headers, "X-Agentbar-Thread") if apps_id or session else "",
        subagent=_clients_id(headers, _SUBAGENT_HEADERS),
        parents=tuple(dict.fromkeys(filter(None, [handoff_from, *(_clients_id(headers, [name]) for name in parents)]))),
        spawned_by=_clients_id(headers, parents) if session and not apps_id else "",
        handoff_from=handoff_from,
        mode=_mode(headers.get("x-agentbar-mode", "").lower()),
        facts=_facts(facts_header),
        facts_header=facts_header,
        labels_header=headers.get("x-agentbar-labels", ""),
        window=_clients_id(headers, _WINDOW_HEADERS),
        summarises=any(is_summariser(headers) for is_summariser in _SUMMARISER_TESTS),
        knows_us=not _OURS.isdisjoint(headers),
        phrases=phrases_for(headers),
    )


def _facts(header: str) -> FactsPatch | None:
    try:
        return parse_patch(header) if header else None
    except ValueError as error:
        raise bad_header(f"X-Agentbar-Facts: {error}") from error


def _key_hash(headers: Mapping[str, str], other_keys: Sequence[str], session: str) -> str:
    """Salted with the session, and too short to confirm a guess at the key."""
    *usual, googles = (headers.get(name, "") for name in KEY_HEADERS)
    return canonical.digest(session, *usual, *filter(None, [googles, *other_keys])).hex()[:6]


def _mode(given: str) -> Mode | None:
    if given and given not in _MODES:
        raise bad_header(f"X-Agentbar-Mode must be one of {', '.join(_MODES)}")
    return next((mode for mode in _MODES if mode == given), None)


def _our_id(headers: Mapping[str, str], header: str) -> str:
    if (name := headers.get(header.lower(), "")) and not is_valid_id(name):
        raise bad_header(f"{header} must be at most {MAX_ID_CHARS} printable characters")
    return name


def _clients_id(headers: Mapping[str, str], names: list[str]) -> str:
    """The first of these headers, as an id that we can store. A client's own is never a reason to refuse."""
    name = next(filter(None, map(headers.get, names)), "")
    return name if not name or is_valid_id(name) else canonical.digest(name).hex()
