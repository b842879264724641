"""A request to a model, read once: its fields, history, system prompt and tools."""

import time
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from proxy.conversations.events import events_of
from proxy.conversations.identity import Identity
from proxy.dialects.base import Dialect, Fields, Purpose, ServerHistory, tool_name
from proxy.dialects.metadata import asks_for_compaction
from proxy.history import canonical
from proxy.history.history import History
from proxy.history.outline import Flag, OutlineMemory
from proxy.history.preamble import Preambles, System, ToolList
from proxy.history.prefixes import Prefixes, Recognised
from proxy.wire.slices import Json, as_object, as_objects, decode, opens_with

MAX_MODEL_CHARS = 200
_RECENT_ITEMS = 200
_SCHEMA_KEYS = ("parameters", "input_schema", "parametersJsonSchema", "parameters_json_schema")


class InPath(NamedTuple):
    """What some APIs say in the URL, and the others in the body."""

    model: str = ""
    streams: bool = False


class ModelRequest(Struct, frozen=True, kw_only=True):
    dialect: Dialect
    purpose: Purpose
    identity: Identity
    fields: Fields
    """Of the history's field, only what is new may be here: `history` has it all."""
    history: History
    system: System
    tools: ToolList
    model: str
    streams: bool
    server_history: ServerHistory | None
    resume_token: str
    """With one, it asks for the rest of an earlier reply, and must have that request's prompt."""
    summarises: bool

    @property
    def has_tools(self) -> bool:
        return bool(self.tools.digest)

    @property
    def uses_tools(self) -> bool:
        return self.has_tools or bool(self.history.flags & Flag.CALLS)

    @property
    def markers(self) -> list[bytes]:
        """The explicit cache markers."""
        outlines = self.history.outlines if self.history.flags & Flag.MARKED else ()
        return [*self.tools.markers, *self.system.markers, *(each for item in outlines for each in item.markers)]

    @property
    def marks_automatically(self) -> bool:
        """The provider is asked to mark whatever block comes last."""
        return opens_with(self.fields.get("cache_control"), b"{")

    @property
    def is_marked(self) -> bool:
        return bool(self.history.flags & Flag.MARKED or self.tools.markers or self.system.markers) or (
            self.marks_automatically
        )

    def tool_schemas(self) -> dict[str, Json]:
        """By each offered tool's name, the schema of its arguments. That is empty where we see none."""
        schemas: dict[str, Json] = {name: {} for name, _ in self.tools.named}
        for tool in as_objects(self.dialect.each_tool(decode(self.dialect.listed_tools(self.fields) or b"null"))):
            definition = as_object(tool.get("function")) or tool
            schemas[tool_name(tool)] = as_object(next(filter(None, map(definition.get, _SCHEMA_KEYS)), None))
        return schemas

    def recent_events(self) -> Iterator[object]:
        for index in range(len(self.history.items))[-_RECENT_ITEMS:]:
            for part in self.history.message(index).parts:
                yield from events_of(part, self.history.phrases)


class Reader:
    """Reads bodies into requests. It remembers what it has read, so that its work follows what is new.

    Two threads may read at once: what it remembers is never changed, only added and dropped.
    """

    def __init__(self, clock: Callable[[], float] = time.time) -> None:
        self._clock = clock
        self._outlines: dict[str, OutlineMemory] = {}
        self._preambles = Preambles()
        self._prefixes = Prefixes()

    def read(self, body: bytes, dialect: Dialect, identity: Identity, tenant: str) -> ModelRequest:
        """The request in a body. Raises UnreadableError."""
        return self.read_recognised(self.recognise(body, dialect, tenant), identity, "generate", InPath())

    def recognise(self, body: bytes, dialect: Dialect, tenant: str) -> Recognised:
        """The quick first step of `read`, which tells how much is left for the second."""
        return self._prefixes.recognise(body, dialect, tenant)

    def read_recognised(self, seen: Recognised, identity: Identity, purpose: Purpose, in_path: InPath) -> ModelRequest:
        """The second step of `read`. Raises UnreadableError."""
        opened, dialect, tenant = self._prefixes.open(seen, identity.phrases.name), seen.dialect, seen.tenant
        fields, on_server = opened.fields, dialect.server_history(opened.fields)
        memory = self._outlines.get(dialect.name) or self._outlines.setdefault(dialect.name, OutlineMemory())
        root = canonical.root(tenant, on_server.id if on_server else "")
        history = History(dialect, opened.items, root, memory, opened.known, identity.phrases)
        if not on_server:
            self._prefixes.remember(opened, history.outlines, identity.phrases.name)
        system, tools = self._preambles.read(fields, history, self._clock())
        last = next((part for part in map(history.part, islice(history.indexes_backwards(), 32)) if part.chain), None)
        asks_for_summary = last is not None and last.kind == "summarise"
        compacts = purpose == "compact" or (purpose == "generate" and asks_for_compaction(fields))
        return ModelRequest(
            dialect=dialect,
            purpose=purpose,
            identity=identity,
            fields=fields,
            history=history,
            system=system,
            tools=tools,
            model=(in_path.model or dialect.model(fields))[:MAX_MODEL_CHARS],
            streams=in_path.streams or dialect.streams(fields),
            server_history=on_server,
            resume_token=dialect.resume_token(fields),
            summarises=identity.summarises or compacts or asks_for_summary,
        )
