"""The system prompt and the tools, as hashes and the few facts that we take from them."""

import re
import secrets
from typing import Any, NamedTuple, Self

from msgspec import Struct
from msgspec.json import Encoder
from msgspec.structs import replace
from xxhash import xxh3_128_digest, xxh32_hexdigest

from proxy.dialects.base import Fields
from proxy.dialects.parts import Part, fingerprint, markers_in, plain_part, unmarked
from proxy.history import canonical, client_text, frozen_text
from proxy.history.clocks import Reading, readings_in, without_clocks
from proxy.history.history import History
from proxy.lru import Lru
from proxy.wire.slices import as_object, as_objects, as_string, check_count, decode, write

_MEMORY_BYTES = 2 << 20
_MAX_LINES = 2000
_MAX_TOOLS = 10_000
_SEARCHED_CHARS = 500_000
_BILLING = "x-anthropic-billing-header:"
_BILLING_OF_ONE_REQUEST = re.compile(r" (?!cc_(?:version|entrypoint|is_subagent|workload)=)\w+=[^;\s]*;")
_with_sorted_keys = Encoder(order="deterministic").encode
_LINE_CHARS = 1000
_HASH_CHARS = 6
# Each opens with one class of character, which `re` can skip to.
_CULPRITS = {
    "t": re.compile(r"\d(?::\d\d|\d{3}-\d\d-\d\d|(?<=\b1)\d{9}(?:\d{3})?\b)"),
    "i": re.compile(r"[0-9a-fA-F][0-9a-fA-F]{7}(?:-[0-9a-fA-F]{4}|(?<!\w.{8})[0-9a-fA-F]{8})"),
}
_NAME = re.compile(r"[ \t*-]{0,8}[^\W\d](?:[^\W\d]|[ *-]){0,40}[:=\uff1a]")


class NamedTool(Struct, frozen=True):
    name: str
    as_written: str
    as_value: str
    """Two hashes: with its keys in their order, since a provider renders a schema as it is given, and sorted."""


class System(Struct, frozen=True):
    digest: str
    """Empty where there is no system prompt."""
    lines: str
    names: dict[str, str]
    """Both from `_hash_lines`."""
    environment: dict[str, str]
    persistent_shell: str
    markers: tuple[bytes, ...]
    item_tools: list[NamedTool]
    """Tools that are defined among the leading items."""
    leading_items: int
    readings: tuple[Reading, ...]
    """The times that may be clocks."""
    clocks: tuple[Reading, ...]
    """Those that are, at the time of this request."""
    steady: str
    """The digest without what the clocks read."""
    timeless: str
    """What `steady` is while every reading is a clock."""


class ToolList(Struct, frozen=True):
    digest: str
    """Empty where there are no tools."""
    named: list[tuple[str, str]]
    """Each tool's name and hash, in order."""
    markers: tuple[bytes, ...]
    as_set: list[tuple[str, str]]
    set_digest: str
    """As `named` and `digest`, whatever the order of the tools and of their keys."""
    size: int
    """In bytes."""

    def in_order(self) -> Self:
        return replace(self, digest=self.set_digest, named=self.as_set)


class Preambles:
    def __init__(self) -> None:
        self._systems: Lru[bytes, System] = Lru(_MEMORY_BYTES)
        self._tools: Lru[bytes, ToolList] = Lru(_MEMORY_BYTES)
        self._seed = secrets.randbits(64)

    def read(self, fields: Fields, history: History, now: float) -> tuple[System, ToolList]:
        leading = _leading_items(history)
        dialect = history.dialect
        given = (fields.get(dialect.system_key(fields), b""), *map(history.items.__getitem__, range(leading)))
        key = dialect.name.encode() + b"".join(xxh3_128_digest(each, self._seed) for each in given)
        if (system := self._systems.get(key)) is None:
            system = _system(fields, history, now)
            entries = len(system.item_tools) + len(system.names) + 2 * len(system.readings)
            self._systems.put(key, system, 500 + len(key) + len(system.lines) + 200 * entries)
        elif (clocks := _clocks_among(system.readings, now)) != system.clocks:
            steady = digest_of(without_clocks(_joined(system_texts(fields, history)).split("\n"), clocks))
            system = replace(system, clocks=clocks, steady=steady)
        listed = dialect.listed_tools(fields) or b"null"
        key = xxh3_128_digest(listed, self._seed) + (key if system.item_tools else dialect.name.encode())
        if (tools := self._tools.get(key)) is None:
            tools = _tools(dialect.each_tool(decode(listed)), system.item_tools, len(listed))
            self._tools.put(key, tools, 500 + len(key) + 400 * len(tools.named))
        return system, tools


def system_texts(fields: Fields, history: History) -> list[str]:
    """From the request's own field, then from its leading messages."""
    return [part.text for part in _parts(_blocks(fields, history), history) if part.kind == "text"]


def digest_of(system: str) -> str:
    return canonical.digest(system).hex()[:16] if system else ""


def _leading_items(history: History) -> int:
    others = (index for index, outline in enumerate(history.outlines) if outline.role != "system")
    return next(others, len(history.outlines))


def _blocks(fields: Fields, history: History) -> list[Any]:
    given = fields.get(history.dialect.system_key(fields))
    return history.dialect.system_parts(decode(given) if given else None)


def _parts(blocks: list[Any], history: History) -> list[Part]:
    leading = (part for index in range(_leading_items(history)) for part in history.unrefined(index).parts)
    return [*(plain_part(block, 0) for block in blocks), *leading]


def _joined(texts: list[str]) -> str:
    return "\n".join(_as_cached(text) for text in texts if not frozen_text.is_block(text))


def _as_cached(text: str) -> str:
    """Claude Code's billing line can change with each request. Anthropic takes it out before it reads its cache."""
    return _BILLING_OF_ONE_REQUEST.sub("", text) if text.startswith(_BILLING) and "\n" not in text else text


def _clocks_among(readings: tuple[Reading, ...], now: float) -> tuple[Reading, ...]:
    return tuple(each for each in readings if each.is_clock(now))


def _system(fields: Fields, history: History, now: float) -> System:
    parts = _parts(blocks := _blocks(fields, history), history)
    text = _joined([part.text for part in parts if part.kind == "text"])
    searched, lines = text[:_SEARCHED_CHARS], text.split("\n")
    hashes, names = _hash_lines(text.split("\n", _MAX_LINES))
    clocks = _clocks_among(readings := readings_in(lines), now)
    return System(
        digest=(digest := digest_of(text)),
        lines=hashes,
        names=names,
        environment=frozen_text.stated_environment(searched) | client_text.stated_environment(searched),
        persistent_shell=frozen_text.persistent_shell(text),
        markers=tuple(map(write, markers_in(*blocks))),
        item_tools=[tool for part in parts if part.kind == "tools" for tool in _named(part.value)],
        leading_items=_leading_items(history),
        readings=readings,
        clocks=clocks,
        steady=digest_of(without_clocks(lines, clocks)) if clocks else digest,
        timeless=digest_of(without_clocks(lines, readings)) if readings else digest,
    )


def _tools(listed: Any, item_tools: list[NamedTool], size: int) -> ToolList:
    tools = _named(listed) + item_tools
    named, as_set = [(each.name, each.as_written) for each in tools], sorted((t.name, t.as_value) for t in tools)
    return ToolList(
        digest=fingerprint(named)[:16] if named else "",
        named=named,
        markers=tuple(map(write, markers_in(*as_objects(listed)))),
        as_set=as_set,
        set_digest=fingerprint(["set", as_set])[:16] if named else "",
        size=size if named else 0,
    )


def _named(listed: Any) -> list[NamedTool]:
    named = []
    check_count(len(listed) if isinstance(listed, list) else 0, _MAX_TOOLS)
    for tool in map(unmarked, as_objects(listed)):
        inner = as_object(tool.get("function") or tool.get("custom"))
        name = as_string(inner.get("name") or tool.get("name") or tool.get("type"))[:128]
        hashes = xxh32_hexdigest(write(tool)), xxh32_hexdigest(_with_sorted_keys(tool))
        named += _named(tool.get("tools")) or [NamedTool(name, *hashes)]
    return named


class LineHash(NamedTuple):
    """What is stored of each line of a system prompt, so that a later miss can be traced to it. It holds no text."""

    text: str = ""
    holds: str = ""
    """`t` for a time, or `i` for an id."""
    name: str = ""
    """The hash of `Name:`, where the line begins so."""

    @classmethod
    def parse(cls, stored: str) -> Self:
        first, _, name = stored.partition(":")
        return cls(first[:_HASH_CHARS], first[_HASH_CHARS:], name)


def _hash_lines(lines: list[str]) -> tuple[str, dict[str, str]]:
    """The lines as they are stored, separated by spaces; and by its hash, each name that begins one."""
    stored, names = [], {}
    for line in lines:
        holds = next((letter for letter, pattern in _CULPRITS.items() if pattern.search(line, 0, _LINE_CHARS)), "")
        stored.append(_hash(line) + holds)
        if name := _NAME.match(line):
            names[_hash(name[0])] = name[0]
            stored[-1] += ":" + _hash(name[0])
    return " ".join(stored), names


def _hash(text: str) -> str:
    return xxh32_hexdigest(text.encode())[:_HASH_CHARS]
