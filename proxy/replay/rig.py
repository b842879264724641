"""The real proxy in front of a simulated provider, on a clock that follows a recording."""

import asyncio
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import unquote

import httpx
from starlette.types import Message

from injectors.block import CLOSE, OPEN
from injectors.options import Budget
from proxy.admin.stored import StoredConversation
from proxy.app import App
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.tenant import TenantSettings
from proxy.replay.steps import Step
from proxy.replay.terms import CacheTerms
from proxy.runtime import Runtime
from proxy.simulator.caches import PromptCache
from proxy.simulator.provider import Seen, SimulatedProvider
from proxy.simulator.replies import Say
from proxy.wire.slices import Json, write

_REQUEST = httpx.Request("POST", "http://rig")  # `raise_for_status` needs one.
_STEP_SECONDS = 4
_START = 1_800_000_000  # Any fixed moment, so that two runs give the same figures.
# The recording's own traffic is all that is replayed: nobody's keys, limits or extra rounds. Its replies cannot
# change, so no call is refused either. `recall_result` comes with `prune`, so it is offered and paid for.
_NEUTRAL: dict[str, Any] = {
    "upstream": "http://simulated.invalid",
    "upstream_key": None,
    "keys": (),
    "routes": (),
    "max_concurrent": None,
    "requests_per_minute": None,
    "serve_tools": (),
    "holdout": 0,
    "enforce": (),
    "budget": Budget(),
    "budgets": (),
}


class Rig:
    """It has a memory store of its own, and its cache starts cold."""

    def __init__(self, tenant: TenantSettings, cache: str, mode: str = "auto") -> None:
        self.now: float = _START
        self.provider = SimulatedProvider(cache=CacheTerms(cache).cold(), clock=lambda: self._asked_at, strict=False)
        self._asked_at: float = _START
        self.model: Callable[[Seen, Say], Say] = lambda seen, recorded: recorded
        """What the simulated model says to a request, given the step's recorded reply."""
        self._is_new = True
        self._caches: dict[CacheTerms, PromptCache] = {}
        on_trial = tuple(rule.model_copy(update={"dry_run": True}) for rule in tenant.rules)
        tenant = tenant.model_copy(update=_NEUTRAL | {"mode": mode, "rules": on_trial})
        settings = Settings(store="memory://", defaults=tenant)
        self._runtime = Runtime(settings, lambda: self.now, self.provider, keeps_up=False)
        self._app = App(self._runtime, admin_token=secrets.token_hex())  # Without one, it would write a token file.

    def use_cache(self, terms: CacheTerms) -> None:
        """For the next requests. A log may hold those of several providers."""
        self.provider.cache = self._caches.setdefault(terms, terms.cold())

    def send_directly(self, step: Step, body: bytes = b"") -> None:
        """`body` is by default the step's own."""
        self._expect(step)
        self.provider.answer(step.path, step.headers, body or write(step.body))

    async def send(self, step: Step, body: bytes = b"") -> httpx.Response:
        """The response's head. An httpx transport would keep each long body until the next collection."""
        self._expect(step)
        body, (path, _, query) = body or write(step.body), step.path.partition("?")
        headers = [(name.encode(), value.encode()) for name, value in step.headers.items()]
        headers.append((b"content-length", b"%d" % len(body)))
        scope = {"type": "http", "method": "POST", "headers": headers, "query_string": query.encode()}
        request, response = asyncio.Queue[Message](), asyncio.Queue[Message]()
        request.put_nowait({"type": "http.request", "body": body})
        await self._app(scope | {"path": unquote(path), "raw_path": path.encode()}, request.get, response.put)
        # Nothing here waits for a socket, and the proxy's cancelled tasks hold their request until the loop turns.
        await asyncio.sleep(0)
        head = response.get_nowait()
        return httpx.Response(head["status"], headers=head["headers"], request=_REQUEST)

    def block(self) -> str:
        """The newest in the last request that reached the provider."""
        blocks = self.provider.seen[-1].blocks if self.provider.seen else []
        text = next((block.text for block in reversed(blocks) if block.text.endswith(CLOSE)), "")
        return text[text.rfind(OPEN) :]

    async def report(self, response: httpx.Response) -> Json:
        """The sections' state in the thread that `response` belongs to."""
        conversation, thread = thread_of(response)
        stored = StoredConversation(self._runtime, self._runtime.tenants.by_name[DEFAULT_TENANT], conversation)
        found = await stored.state(thread, self._asked_at) if conversation else None
        return found.report() if found else {}

    async def close(self) -> None:
        await self._runtime.close()

    def _expect(self, step: Step) -> None:
        def answer(seen: Seen) -> Say:
            self.now = max(self.now, step.replied_at or 0)
            return self.model(seen, step.say)

        if step.at is None:
            self.now += _STEP_SECONDS
        else:  # Requests may overlap, but none comes before the one before it.
            self.now = step.at if self._is_new else max(step.at, self._asked_at)
        self._asked_at, self._is_new = self.now, False
        self.provider.seen.clear()
        self.provider.script = answer


def thread_of(response: httpx.Response) -> tuple[str, str]:
    """The conversation and the thread that the proxy took a request for. Empty if it followed none."""
    return response.headers.get("x-agentbar-conversation", ""), response.headers.get("x-agentbar-thread", "")
