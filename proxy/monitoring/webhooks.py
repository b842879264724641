"""Signs and delivers webhooks in the background, and counts what becomes of each."""

import asyncio
import base64
import hmac
import logging
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path
from typing import Any, NamedTuple

import httpx
import orjson

from injectors.text import iso_time
from proxy.accounting.counts import WEBHOOK_FAILURES
from proxy.accounting.metrics import Metrics
from proxy.accounting.stats import StatsRecorder
from proxy.config.webhook import EventName, Webhook, signing_keys
from proxy.ledger.records import RequestStats
from proxy.transport.connections import trusting

_log = logging.getLogger("agentbar")
_MAX_WAITING = 1000
_CONNECTIONS = 4
_TRY_SECONDS: float = 10
_RETRY_PAUSES: tuple[float, ...] = (1, 5, 30, 120)  # They outlast a receiver's restart.
_DRAIN_SECONDS: float = 2
_PASSING_STATUSES = (408, 429)
_NEVER_PROXIED = ("http://localhost", "http://127.0.0.1", "http://[::1]")


class Subject(NamedTuple):
    """The request that a notice is about."""

    tenant: str
    conversation: str
    thread: str
    step: int
    model: str
    mode: str


class Notice(NamedTuple):
    id: str
    """The same at every try, so that a receiver can tell a repeat."""
    event: EventName
    at: float
    subject: Subject
    details: dict[str, Any]

    def body(self) -> bytes:
        data = self.subject._asdict() | self.details
        return orjson.dumps({"type": self.event, "timestamp": iso_time(self.at), "data": data})


def _headers_for(hook: Webhook, message_id: str, body: bytes, sent_at: int) -> dict[str, str]:
    """As standardwebhooks.com specifies them."""
    headers = {"content-type": "application/json", "webhook-id": message_id, "webhook-timestamp": str(sent_at)}
    if hook.secret:
        signed = f"{message_id}.{sent_at}.".encode() + body
        digests = (hmac.digest(key, signed, "sha256") for key in signing_keys(hook.secret))
        headers["webhook-signature"] = " ".join(f"v1,{base64.b64encode(each).decode()}" for each in digests)
    return headers


class _Failure(NamedTuple):
    cause: str
    may_pass: bool = False


@dataclass(slots=True)
class _Queue:
    """Each URL has its own, so that a dead receiver holds up no other."""

    waiting: int = 0
    connections: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CONNECTIONS))


class Webhooks:
    def __init__(self, ca_file: Path | None, metrics: Metrics, stats: StatsRecorder, *, is_on: bool) -> None:
        self.is_on = is_on
        self._ca_file, self._metrics, self._stats = ca_file, metrics, stats
        self._queues: defaultdict[str, _Queue] = defaultdict(_Queue)
        self._deliveries: set[asyncio.Task[None]] = set()
        self._client: httpx.AsyncClient | None = None
        self._making_client = asyncio.Lock()
        self._closing = asyncio.Event()

    def send(self, hooks: Iterable[Webhook], notice: Notice) -> None:
        """Returns at once."""
        for hook in hooks:
            if not self.is_on or notice.event not in hook.events:
                continue
            queue = self._queues[hook.url.get_secret_value()]
            if queue.waiting >= _MAX_WAITING:
                self._count_failure(hook, notice, "dropped", f"{_MAX_WAITING} already wait for this receiver")
                continue
            queue.waiting += 1
            self._deliveries.add(task := asyncio.create_task(self._deliver(hook, notice, queue)))
            task.add_done_callback(self._deliveries.discard)

    async def close(self) -> None:
        """What still waits gets one last try, for a moment."""
        self._closing.set()
        if self._deliveries:
            _, late = await asyncio.wait(self._deliveries, timeout=_DRAIN_SECONDS)
            for task in late:
                task.cancel()
            await asyncio.gather(*late, return_exceptions=True)
        if self._client:
            await self._client.aclose()

    async def _deliver(self, hook: Webhook, notice: Notice, queue: _Queue) -> None:
        failure: _Failure | None = _Failure("the proxy stopped first")
        try:
            failure = await self._try(hook, notice, queue)
            for pause in _RETRY_PAUSES:
                if not failure or not failure.may_pass or self._closing.is_set():
                    break
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._closing.wait(), pause)
                failure = await self._try(hook, notice, queue)
        finally:
            queue.waiting -= 1
            if failure:
                self._count_failure(hook, notice, "failed", failure.cause)
            else:
                self._metrics.webhooks.labels(notice.subject.tenant, "delivered").inc()

    async def _try(self, hook: Webhook, notice: Notice, queue: _Queue) -> _Failure | None:
        try:
            async with queue.connections, asyncio.timeout(_TRY_SECONDS):
                status = await self._post(hook, notice)
        except TimeoutError:
            return _Failure(f"no answer in {_TRY_SECONDS:g} s", may_pass=True)
        except Exception as error:  # By its class alone, since its message can hold the URL.
            return _Failure(type(error).__name__, may_pass=isinstance(error, httpx.TransportError))
        if httpx.codes.is_success(status):
            return None
        return _Failure(f"status {status}", may_pass=status >= 500 or status in _PASSING_STATUSES)

    async def _post(self, hook: Webhook, notice: Notice) -> int:
        """The answer's body is never read, so it can be of any size."""
        async with self._making_client:  # In a thread, since loading certificates would stall streams.
            client = self._client = self._client or await asyncio.to_thread(_new_client, self._ca_file)
        body = notice.body()
        headers = _headers_for(hook, notice.id, body, int(time.time()))
        async with client.stream("POST", hook.url.get_secret_value(), content=body, headers=headers) as response:
            return response.status_code

    def _count_failure(self, hook: Webhook, notice: Notice, outcome: str, cause: str) -> None:
        subject = notice.subject
        self._metrics.webhooks.labels(subject.tenant, outcome).inc()
        request = RequestStats(model=subject.model, mode=subject.mode)
        self._stats.add(subject.tenant, request, Counter({WEBHOOK_FAILURES: 1}), answered=False)
        fields = {"event": notice.event, **subject._asdict(), "outcome": outcome}
        _log.warning("a webhook to %s was not delivered: %s", hook.origin, cause, extra={"fields": fields})


def _new_client(ca_file: Path | None) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        verify=trusting(ca_file),
        timeout=None,
        limits=httpx.Limits(max_connections=None),
        mounts=dict.fromkeys(_NEVER_PROXIED),
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),  # Tenants may share a receiver's host.
        headers={"user-agent": "agentbar"},
    )
