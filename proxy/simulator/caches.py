"""The three kinds of prompt cache, simulated on one tree of the prompts seen."""

from bisect import bisect_left
from dataclasses import dataclass, field
from typing import NamedTuple

from proxy.simulator.prompt import Segment, shared_length, tokens_in

_LOOK_BACK = 20
_SWEEP_AFTER_BLOCKS = 50_000


class Tokens(NamedTuple):
    input: int
    read: int
    written: int | None
    """None for a cache that does not report writes."""


@dataclass(slots=True)
class _Node:
    tokens: int = 0
    alive_until: float = 0
    children: dict[tuple[str, str, str], "_Node"] = field(default_factory=dict)


class PromptCache:
    def __init__(self, lifetime: float = 300, minimum: int = 0) -> None:
        self._lifetime = lifetime
        self._minimum = minimum
        self._roots: dict[str, _Node] = {}
        self._last: dict[str, tuple[list[Segment], list[_Node]]] = {}
        """By model, the latest prompt and its path, most of which the next one shares."""
        self._until_sweep = _SWEEP_AFTER_BLOCKS

    def use(self, model: str, blocks: list[Segment], now: float) -> Tokens:
        before, path = self._last.get(model) or ([], [self._roots.setdefault(model, _Node())])
        path = path[: shared_length(blocks, before) + 1]
        self._last[model], node = (blocks, path), path[-1]
        for block in blocks[len(path) - 1 :]:
            key = (block.role, block.id, block.text)
            if not (child := node.children.get(key)):
                child = node.children[key] = _Node(node.tokens + block.tokens)
                self._until_sweep -= 1
            path.append(node := child)
        tokens = self._use(path, blocks, now)
        if self._until_sweep < 0:
            self._sweep(now)
        return tokens

    def _sweep(self, now: float) -> None:
        """Forgets what has expired. A prompt whose start keeps changing leaves a whole branch each time."""
        nodes, self._last = list(self._roots.values()), {}
        for node in nodes:
            nodes += node.children.values()
        for node in reversed(nodes):
            node.children = {
                key: each for key, each in node.children.items() if each.children or each.alive_until > now
            }
        self._until_sweep = max(_SWEEP_AFTER_BLOCKS, sum(len(node.children) for node in nodes))

    def _use(self, path: list[_Node], blocks: list[Segment], now: float) -> Tokens:
        """`path[n]` stands for the first n blocks."""
        raise NotImplementedError


class PrefixCache(PromptCache):
    """Reads any prefix that it has seen, rounded down to an interval."""

    def __init__(self, interval: int = 16, lifetime: float = 300, minimum: int = 0) -> None:
        super().__init__(lifetime, minimum)
        self.interval = interval

    def _use(self, path: list[_Node], blocks: list[Segment], now: float) -> Tokens:
        known = bisect_left(path, True, 1, key=lambda node: node.alive_until <= now) - 1  # None outlives its parent.
        read = path[known].tokens
        if known < len(blocks):
            role, text = blocks[known].role, blocks[known].text
            others = [key[2] for key, node in path[known].children.items() if key[0] == role and node.alive_until > now]
            # In sorted order, the longest common prefix is with a neighbour.
            before, after = [other for other in others if other <= text], [other for other in others if other > text]
            neighbours = max(before, default=""), min(after, default="")
            read += max(tokens_in(shared_length(text, other)) for other in neighbours)
        until = now + self._lifetime
        for node in path:
            node.alive_until = until
        return Tokens(path[-1].tokens, read - read % self.interval if read >= self._minimum else 0, None)


class MarkerCache(PromptCache):
    """Writes only at `cache_control` markers, and from each looks a little way back for an earlier write."""

    def _use(self, path: list[_Node], blocks: list[Segment], now: float) -> Tokens:
        marked = {count: block.marker for count, block in enumerate(blocks, 1) if block.marker}
        reachable = [path[at] for count in marked for at in range(max(0, count - _LOOK_BACK), count + 1)]
        read = max((node.tokens for node in reachable if node.alive_until > now), default=0)
        cached = read
        for count, marker in marked.items():
            if path[count].tokens >= self._minimum:
                path[count].alive_until = now + (3600 if marker.get("ttl") == "1h" else self._lifetime)
                cached = max(cached, path[count].tokens)
        return Tokens(path[-1].tokens, read, cached - read)


class EndCache(PromptCache):
    """Writes once, at the end of the last message that is not a system message, and reads only what it wrote."""

    def _use(self, path: list[_Node], blocks: list[Segment], now: float) -> Tokens:
        end = max((count for count, block in enumerate(blocks, 1) if block.role != "system"), default=0)
        read = max((node.tokens for node in path[: end + 1] if node.alive_until > now), default=0)
        if path[end].tokens < self._minimum:
            return Tokens(path[-1].tokens, 0, 0)
        path[end].alive_until = now + self._lifetime
        return Tokens(path[-1].tokens, read, path[end].tokens - read)


KINDS: dict[str, type[PromptCache]] = {"prefix": PrefixCache, "markers": MarkerCache, "end": EndCache}
