"""The real proxy in front of a simulated provider, on a clock that follows a recording."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from starlette.types import Message

from injectors.block import CLOSE, OPEN
from injectors.options import Budget
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.tenant import TenantSettings
from proxy.conversations.stored_state import thread_state
from proxy.exchange.entrance import serve
from proxy.ledger.ledger import Ledger
from proxy.replay.steps import Step
from proxy.replay.terms import CacheTerms
from proxy.runtime import Runtime
from proxy.simulator.caches import KINDS, PromptCache
from proxy.simulator.provider import Seen, SimulatedProvider
from proxy.simulator.replies import Say
from proxy.wire.slices import Json, write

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


class Head(NamedTuple):
    """Of the proxy's response."""

    status: int
    result: str
    conversation: str
    thread: str
    """Both are empty if it followed none."""

    @property
    def has_block(self) -> bool:
        return self.result.startswith("injected")


async def _without_deadline(operation: Callable[[], Awaitable[Any]], seconds: float) -> Any:
    """Memory answers at once, and keeping a deadline takes a thirtieth of a replay's time."""
    return await operation()


class Rig:
    """It has a memory store of its own, and its cache starts cold."""

    def __init__(self, tenant: TenantSettings, mode: str = "auto") -> None:
        self.now: float = _START
        self.provider = SimulatedProvider(clock=lambda: self._asked_at)
        self._asked_at: float = _START
        self.model: Callable[[Seen, Say], Say] = lambda seen, recorded: recorded
        """What the simulated model says to a request, given the step's recorded reply."""
        self._is_new = True
        self._caches: dict[CacheTerms, PromptCache] = {}
        on_trial = tuple(rule.model_copy(update={"dry_run": True}) for rule in tenant.rules)
        tenant = tenant.model_copy(update=_NEUTRAL | {"mode": mode, "rules": on_trial})
        settings = Settings(store="memory://", defaults=tenant)
        self._runtime = Runtime(settings, lambda: self.now, self.provider, keeps_up=False)
        self._runtime.ledger_cache.within = _without_deadline

    def use_cache(self, terms: CacheTerms) -> None:
        """For the next requests. A log may hold those of several providers."""
        if terms not in self._caches:
            self._caches[terms] = KINDS[terms.kind](lifetime=terms.seconds, minimum=terms.minimum)
        self.provider.cache = self._caches[terms]

    def send_directly(self, step: Step, body: Json) -> None:
        self._expect(step)
        self.provider.answer_to(step.path, step.headers, body | {"stream": False})

    async def send(self, step: Step, body: bytes = b"") -> Head:
        """`body` is by default the step's own. An httpx transport would keep each until the next collection."""
        self._expect(step)
        body, (path, _, query) = body or write(step.body), step.path.partition("?")
        headers = [(name.encode(), value.encode()) for name, value in step.headers.items()]
        headers.append((b"content-length", b"%d" % len(body)))
        scope = {"type": "http", "method": "POST", "headers": headers, "query_string": query.encode()}
        request, response = asyncio.Queue[Message](), asyncio.Queue[Message]()
        request.put_nowait({"type": "http.request", "body": body})
        await serve(self._runtime, scope, request.get, response.put, path)
        # Nothing here waits for a socket, and the proxy's cancelled tasks hold their request until the loop turns.
        await asyncio.sleep(0)
        given = dict((head := response.get_nowait())["headers"])
        ours = (given.get(b"x-agentbar-" + name, b"").decode() for name in (b"result", b"conversation", b"thread"))
        return Head(head["status"], *ours)

    def block(self) -> str:
        """The newest in the last request that reached the provider."""
        blocks = self.provider.seen[-1].blocks if self.provider.seen else []
        text = next((block.text for block in reversed(blocks) if block.text.endswith(CLOSE)), "")
        return text[text.rfind(OPEN) :]

    async def report(self, head: Head) -> Json:
        """The sections' state in the thread that `head` names."""
        ledger = Ledger(self._runtime.ledger_cache, DEFAULT_TENANT, 0)
        tenant = self._runtime.tenants.by_name[DEFAULT_TENANT]
        found = await thread_state(ledger, tenant.tracker, head.conversation, head.thread, self._asked_at)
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
