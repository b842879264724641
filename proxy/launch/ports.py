"""The app of one run: the same proxy behind several ports, each of which leads to an upstream of its own."""

import copy
import re
import secrets
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote, urlsplit

import orjson
from starlette.types import Message, Receive, Scope, Send

from proxy.accounting.counts import cache_figures, dollars, figures, outcome_counts, total
from proxy.admin.answers import json_response
from proxy.admin.stored import OutcomeStats, StoredConversation
from proxy.app import App
from proxy.config.settings import DEFAULT_TENANT
from proxy.conversations.stored_state import ThreadState
from proxy.idle_settings import reasons_in
from proxy.launch.start import Port
from proxy.runtime import Runtime

_OURS = "agentbar: "
_ENDPOINT = re.compile(r"(?:/chat/completions|/responses|/v1/messages)$")  # LiteLLM takes a base URL that has one.


class Totals:
    """What one run has done, apart from other runs on the store, and from earlier runs of the same conversation."""

    def __init__(self, runtime: Runtime) -> None:
        self.reasons: Counter[str] = Counter()
        """By reason in `X-Agentbar-Result`, the requests that gave it."""
        self.refusals: Counter[str] = Counter()
        """By message, the requests that we answered with an error of our own."""
        self._runtime = runtime
        self._started_at = runtime.clock()
        self._conversations: dict[str, None] = {}
        """The most recent last."""

    def note(self, conversation: str) -> None:
        self._conversations.pop(conversation, None)
        self._conversations[conversation] = None

    def note_error(self, body: bytes) -> None:
        with suppress(ValueError, LookupError, TypeError):
            if (message := str(orjson.loads(body)["error"]["message"])).startswith(_OURS):
                self.refusals[message.removeprefix(_OURS)] += 1

    async def newest_state(self) -> dict[str, Any]:
        """With the figures of all its threads. Empty before the first step."""
        for name in reversed([*self._conversations]):
            if (found := await self._stored(name).state()) and _is_an_agent(found):
                counts = total(
                    outcome_counts(each.stats, each.status) for each in (await self._stored(name).outcomes()).values()
                )
                return found.report() | {"id": name, "cache": cache_figures(counts), "cost_usd": dollars(counts)}
        return {}

    async def final(self) -> dict[str, Any]:
        billed: list[OutcomeStats] = []
        states, steps = {}, 0
        for name in reversed([*self._conversations]):
            billed += (
                mine := [each for each in (await self._stored(name).outcomes()).values() if each.at >= self._started_at]
            )
            if found := await self._stored(name).state():
                states[name] = found
                steps += _steps(found, mine)
        counts = total(outcome_counts(each.stats, each.status) for each in billed)
        shown = {name: found for name, found in states.items() if _is_an_agent(found)} or states
        return figures(counts) | {
            "steps": steps or counts["requests"] - counts["errors"],
            "conversations": [_described(name, found) for name, found in shown.items()],
            "blocks": sum(bool(each.stats.block_tokens) for each in billed),
            "requests_only_relayed": self.reasons["relay_only"] + self.reasons["signed"],
            "reasons": self.reasons,
            "refusals": self.refusals,
            "is_stored": self._runtime.settings.store != "memory://",
        }

    def _stored(self, name: str) -> StoredConversation:
        return StoredConversation(self._runtime, self._runtime.tenants.by_name[DEFAULT_TENANT], name)


def _steps(found: ThreadState, requests: list[OutcomeStats]) -> int:
    """A request for a title costs money, and is no step."""
    agents = {thread.id for thread in found.head.threads if thread.uses_tools}
    return sum(each.stats.thread in agents for each in requests if 200 <= each.status < 300)


def _is_an_agent(found: ThreadState) -> bool:
    return bool(found.thread and found.thread.uses_tools)


def _described(name: str, found: ThreadState) -> dict[str, Any]:
    attempt = found.entry.attempt if found.entry else None
    keeps_blocks = bool(attempt and (attempt.kept or attempt.keeps_block))
    return {"id": name, **found.naming(), "checks": found.report().get("checks", []), "keeps_blocks": keeps_blocks}


class Ports:
    def __init__(self, runtime: Runtime, by_port: dict[int, Port], totals: Totals) -> None:
        self.status_path = f"/run/{secrets.token_urlsafe(16)}"
        self._runtime = runtime
        self._by_port = by_port
        self._totals = totals
        self._apps: dict[str, App] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        status = 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            if status >= 400 and scope["method"] == "POST":
                self._totals.note_error(message.get("body", b""))
            for name, value in message.get("headers", ()):
                if name == b"x-agentbar-conversation":
                    self._totals.note(value.decode(errors="replace"))
                elif name == b"x-agentbar-result":
                    self._totals.reasons.update(reasons_in(value.decode()))
            await send(message)

        if secrets.compare_digest(scope["raw_path"], self.status_path.encode()):
            await json_response(await self._totals.newest_state())(scope, receive, send)
            return
        port = self._by_port[scope["server"][1]]
        names = (name.decode("latin-1") for name, _ in scope["headers"] if port.with_header)
        mount, usual = _mounted(port.upstream, scope["path"])
        upstream = next((port.with_header[name] for name in names if name in port.with_header), usual)
        await self._app(upstream)({**scope, "root_path": port.path or mount}, receive, noting)

    def _app(self, upstream: str) -> App:
        if upstream not in self._apps:
            # Started before it is copied, so that all share one upkeep, as they do the store, caches and limits.
            self._runtime.start()
            runtime, settings = copy.copy(self._runtime), self._runtime.settings
            tenant = settings.defaults.model_copy(update={"upstream": upstream})
            runtime.configure(settings.model_copy(update={"defaults": tenant}))
            self._apps[upstream] = App(runtime)
        return self._apps[upstream]


def _mounted(upstream: str, path: str) -> tuple[str, str]:
    """The start of `path` that is the base URL's own, and the base URL under which the rest is as the client wrote it.

    The proxy takes `/v1` for part of a base URL, so it goes there where the client has added it.
    """
    parts = urlsplit(upstream)
    base = _ENDPOINT.sub("", parts.path.rstrip("/"))
    mount = unquote(base).removesuffix("/v1")
    if mount and path.startswith(f"{mount}/v1/"):
        base = f"{base.removesuffix('/v1')}/v1"
    return mount if path.startswith(f"{mount}/") else "", parts._replace(path=base).geturl()
