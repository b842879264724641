"""What the tests of a running proxy share."""

import asyncio
import json
import signal
import threading
from types import SimpleNamespace

import httpx
from prometheus_client.parser import text_string_to_metric_families

from tests.support.provider import StrictProvider
from tests.support.servers import wait_for

PATIENT = {"store_timeout": "60s"}
CHAT = "/v1/chat/completions"
OPENING = {
    "model": "any-model",
    "messages": [{"role": "user", "content": "Fix it"}],
    "tools": [{"type": "function", "function": {"name": "read"}}],
}


def write_config(file, config):
    def toml(value):
        if isinstance(value, dict):
            return "{" + ", ".join(f"{json.dumps(key)} = {toml(each)}" for key, each in value.items()) + "}"
        return f"[{', '.join(map(toml, value))}]" if isinstance(value, list) else json.dumps(value)

    file.write_text("".join(f"{key} = {toml(value)}\n" for key, value in config.items()))
    return file


def client_of(url, **options):
    """Each request has a connection of its own, so that none meets a process that has been killed."""
    limits = httpx.Limits(max_keepalive_connections=0)
    return httpx.AsyncClient(base_url=url, timeout=120, limits=limits, verify=False, **options)


def remote(url, provider):
    """A world for an `Agent`, where the proxy is another process."""
    return SimpleNamespace(http=client_of(url), provider=provider)


def metric(proxy, name, **labels):
    samples = [each for family in text_string_to_metric_families(proxy.get("/metrics").text) for each in family.samples]
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def reloads(proxy, outcome="applied"):
    return metric(proxy, "agentbar_config_reloads_total", outcome=outcome)


def hang_up(proxy, workers=1):
    before = reloads(proxy)
    proxy.process.send_signal(signal.SIGHUP)
    wait_for(lambda: reloads(proxy) >= before + workers, "the reload")


def bearer(key):
    return {"authorization": f"Bearer {key}"}


async def status_with(proxy, key):
    return (await client_of(proxy.url).post(CHAT, json=OPENING, headers=bearer(key))).status_code


class Gate:
    """The simulated provider, with every stream held after its first event until `opened` is set."""

    def __init__(self):
        self.provider, self.opened = StrictProvider(), threading.Event()

    async def __call__(self, scope, receive, send):
        sent = []

        async def held(message):
            while sent and message.get("body") and not self.opened.is_set():
                await asyncio.sleep(0.01)
            sent.extend(filter(None, [message.get("body")]))
            await send(message)

        await self.provider(scope, receive, held)


class HeldStream:
    """A streamed request whose first event has arrived."""

    @classmethod
    async def through(cls, url, headers=None):
        self, http = cls(), client_of(url)
        request = http.build_request("POST", CHAT, json=OPENING | {"stream": True}, headers=headers)
        self.response = await http.send(request, stream=True)
        assert self.response.status_code == 200
        self._lines = self.response.aiter_lines()
        assert (await anext(self._lines)).startswith("data: ")
        return self

    async def ends_whole(self):
        return "data: [DONE]" in [line async for line in self._lines]
