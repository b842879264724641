"""The system prompt and the tools, as hashes and the few facts that we take from them."""

import re
import secrets
from typing import Any

from msgspec import Struct
from xxhash import xxh3_128_digest, xxh32_hexdigest

from proxy.dialects.base import Fields
from proxy.dialects.parts import fingerprint, markers_in, plain_part, unmarked
from proxy.history import canonical, client_text, frozen_text
from proxy.history.history import History
from proxy.lru import Lru
from proxy.wire.slices import as_object, as_objects, as_string, check_count, decode, write

_MEMORY_BYTES = 2 << 20
_MAX_LINES = 2000
_LINE_CHARS = 1000
_MAX_TOOLS = 10_000
_SEARCHED_CHARS = 500_000
_CULPRITS = {
    "t": re.compile(r"\d\d:\d\d|\d{4}-\d\d-\d\d|\b1\d{9}\b"),
    "i": re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}|\b[0-9a-f]{16}", re.I),
}


class System(Struct, frozen=True):
    digest: str
    """Empty where there is no system prompt."""
    lines: str
    """Each line's hash, then `t` if it holds a time or `i` if it holds an id; separated by spaces."""
    environment: dict[str, str]
    persistent_shell: str
    markers: tuple[bytes, ...]
    item_tools: list[tuple[str, str]]
    """Tools that are defined among the leading items."""
    has_stale_part: bool
    """In the request's own field for the system prompt."""


class Tools(Struct, frozen=True):
    digest: str
    """Empty where there are no tools."""
    named: list[tuple[str, str]]
    """Each tool's name and hash, in order."""
    markers: tuple[bytes, ...]


class Preambles:
    def __init__(self) -> None:
        self._systems: Lru[bytes, System] = Lru(_MEMORY_BYTES)
        self._tools: Lru[bytes, Tools] = Lru(_MEMORY_BYTES)
        self._seed = secrets.randbits(64)

    def read(self, fields: Fields, history: History) -> tuple[System, Tools]:
        leading = 0
        while leading < len(history.items) and history.outlines[leading].role == "system":
            leading += 1
        dialect = history.dialect
        given = (fields.get(dialect.system_key(fields), b""), *map(history.items.__getitem__, range(leading)))
        key = dialect.name.encode() + b"".join(xxh3_128_digest(each, self._seed) for each in given)
        if (system := self._systems.get(key)) is None:
            system = _system(decode(given[0]) if given[0] else None, history, leading)
            self._systems.put(key, system, 500 + len(key) + len(system.lines) + 200 * len(system.item_tools))
        listed = dialect.listed_tools(fields) or b"null"
        key = xxh3_128_digest(listed, self._seed) + (key if system.item_tools else dialect.name.encode())
        if (tools := self._tools.get(key)) is None:
            tools = _tools(dialect.each_tool(decode(listed)), system.item_tools)
            self._tools.put(key, tools, 500 + len(key) + 200 * len(tools.named))
        return system, tools


def _system(field: Any, history: History, leading: int) -> System:
    blocks = history.dialect.system_parts(field)
    parts = [plain_part(block, 0) for block in blocks]
    parts += (part for index in range(leading) for part in history.unrefined(index).parts)
    text = "\n".join(part.text for part in parts if part.kind == "text" and not frozen_text.is_block(part.text))
    searched = text[:_SEARCHED_CHARS]
    return System(
        digest=canonical.digest(text).hex()[:16] if text else "",
        lines=" ".join(_line(line) for line in text.split("\n", _MAX_LINES)),
        environment=frozen_text.stated_environment(searched) | client_text.stated_environment(searched),
        persistent_shell=frozen_text.persistent_shell(text),
        markers=tuple(map(write, markers_in(*blocks))),
        item_tools=[tool for part in parts if part.kind == "tools" for tool in _named(part.value)],
        has_stale_part=any(frozen_text.is_block(part.text) for part in parts[: len(blocks)]),
    )


def _line(line: str) -> str:
    culprit = next((letter for letter, pattern in _CULPRITS.items() if pattern.search(line, 0, _LINE_CHARS)), "")
    return xxh32_hexdigest(line.encode())[:6] + culprit


def _tools(listed: Any, item_tools: list[tuple[str, str]]) -> Tools:
    named = _named(listed) + item_tools
    return Tools(fingerprint(named)[:16] if named else "", named, tuple(map(write, markers_in(*as_objects(listed)))))


def _named(listed: Any) -> list[tuple[str, str]]:
    named = []
    check_count(len(listed) if isinstance(listed, list) else 0, _MAX_TOOLS)
    for tool in as_objects(listed):
        inner = as_object(tool.get("function") or tool.get("custom"))
        name = as_string(inner.get("name") or tool.get("name") or tool.get("type"))
        # Key order counts, since a provider renders the schema as it is given.
        named += _named(tool.get("tools")) or [(name[:128], xxh32_hexdigest(write(unmarked(tool))))]
    return named
