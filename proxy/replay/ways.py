"""Sends a recording's requests in each of the ways that `replay` compares."""

from collections.abc import AsyncGenerator, Sequence
from itertools import takewhile
from operator import is_
from typing import Any, NamedTuple

from msgspec import Raw

from proxy.config.tenant import TenantSettings
from proxy.dialects.usage import Usage
from proxy.replay.rig import Head, Rig
from proxy.replay.steps import Recording, Step
from proxy.replay.terms import Prices, Terms, model_of
from proxy.wire.slices import Json, as_object, as_objects, raw, write

WAYS = ("direct", "system_prompt", "replace", "append", "default", "saving")
MAIN_WAYS = ("direct", "default", "saving")
SAVING: dict[str, Any] = {"repair": ["clock", "tool_order"], "prune": "auto"}
"""What the `saving` way adds to the config."""
_FINDINGS = ("step", "alerts", "checks", "violations")  # What a third party's section reports may not be picklable.


class Played(NamedTuple):
    """One step, in one way."""

    rounds: list[tuple[Usage, Prices]]
    now: float
    block: str
    """Only a fresh one."""
    head: Head | None
    report: Json


class Player(NamedTuple):
    terms: Terms
    watched: Sequence[str]
    """The ways whose state is read after each request."""

    async def play(self, recording: Recording, ways: Sequence[str]) -> AsyncGenerator[dict[str, Played], None]:
        """Yields each step, by way. `system_prompt` goes last, since it shows the block of `replace`."""
        rigs = {way: self._rig(way) for way in sorted(ways, key=lambda way: way == "system_prompt")}
        writer, status = _BodyWriter(), ""
        try:
            for step in recording.steps:
                cache, data = self.terms.cache_for(step, recording.shows_markers), writer.write(body := step.body)
                played = {}
                for way, rig in rigs.items():
                    rig.use_cache(cache)
                    if way in ("direct", "system_prompt"):
                        head, block = None, status if way == "system_prompt" else ""
                        rig.send_directly(step, _in_system_prompt(step, block) if block else body)
                    else:
                        head = await rig.send(step, data)
                        block = rig.block() if head.has_block else ""
                    status = block or status if way == "replace" else status
                    report = await rig.report(head) if head and way in self.watched else {}
                    report = {key: report[key] for key in _FINDINGS if key in report}
                    played[way] = Played(rounds_of(step, rig, self.terms), rig.now, block, head, report)
                yield played
        finally:
            for rig in rigs.values():
                await rig.close()

    def _rig(self, way: str) -> Rig:
        tenant = self.terms.tenant
        if way == "saving":
            saving = TenantSettings.model_validate(SAVING)
            tenant = tenant.model_copy(update={name: getattr(saving, name) for name in SAVING})
        return Rig(tenant, way if way in ("replace", "append") else "auto")


def rounds_of(step: Step, rig: Rig, terms: Terms) -> list[tuple[Usage, Prices]]:
    """Those of the step that the rig has just sent."""
    rounds = []
    for seen in rig.provider.seen:
        if tokens := seen.tokens:
            is_long = tokens.written and any(each.marker.get("ttl") == "1h" for each in seen.blocks if each.marker)
            usage = Usage(*tokens, written_long=tokens.written if is_long else None)
            rounds.append((usage, terms.prices(model_of(step), tokens.input, rig.now)))
    return rounds


class _BodyWriter:
    """Encodes a run of bodies. Each list begins with the very objects that the last one did, whose bytes are kept."""

    def __init__(self) -> None:
        self._lists: dict[str, tuple[list[Any], list[Raw]]] = {}

    def write(self, body: Json) -> bytes:
        return write({name: self._list(name, each) if isinstance(each, list) else each for name, each in body.items()})

    def _list(self, name: str, members: list[Any]) -> list[Raw]:
        before, encoded = self._lists.get(name, ([], []))
        known = sum(takewhile(bool, map(is_, members, before)))
        encoded[known:] = map(raw, members[known:])
        self._lists[name] = members, encoded
        return encoded


def _in_system_prompt(step: Step, block: str) -> Json:
    """The request of an app without the proxy, which ends its system prompt with the status."""
    body, key = step.body, "instructions" if step.path.endswith("/responses") else "system"
    if "contents" in body:
        parts = as_objects(as_object(body.get("systemInstruction")).get("parts"))
        return body | {"systemInstruction": {"parts": [*parts, {"text": block}]}}
    if not step.path.endswith("/completions"):
        return body | {key: _extended(body.get(key), block)}
    messages = as_objects(body.get("messages"))
    if messages and messages[0].get("role") in ("system", "developer"):
        return body | {
            "messages": [messages[0] | {"content": _extended(messages[0].get("content"), block)}, *messages[1:]]
        }
    return body | {"messages": [{"role": "system", "content": block}, *messages]}


def _extended(content: Any, block: str) -> Any:
    return [*content, {"type": "text", "text": block}] if isinstance(content, list) else f"{content or ''}\n\n{block}"
