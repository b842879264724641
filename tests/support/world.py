"""The whole proxy in this process, on a clock that the test moves, in front of the simulated provider."""

import re

import httpx

from proxy.app import App
from proxy.config.settings import Settings
from proxy.runtime import Runtime
from tests.support.agent import Agent
from tests.support.provider import StrictProvider

TOKEN = "admin-token-for-tests"
ADMIN = {"authorization": f"Bearer {TOKEN}"}
START = 1_800_000_000.0  # 2027-01-15 08:00:00 UTC
# The test agent's model starts in replace mode with a block of its own, in Gemini's dialect as in the others.
_PROFILES = {"any-model": {"models": "^any-model$", "dialects": ["gemini"]}}
_BLOCK = re.compile(r"<agent_status>\n.*?\n</agent_status>", re.S)


def blocks_in(seen):
    """Every status block of a request that the provider saw, in order."""
    return [found for block in seen.blocks for found in _BLOCK.findall(block.text)]


def prompt_of(seen):
    return [(block.role, block.id, block.text) for block in seen.blocks]


def extends(later, earlier):
    return prompt_of(later)[: len(earlier.blocks)] == prompt_of(earlier)


class World:
    """Keywords are `[defaults]`; `top` is the config's top level, and `provider` the simulator's options."""

    def __init__(self, top=None, provider=None, **defaults):
        self.now = START
        self.provider = StrictProvider(clock=lambda: self.now, **(provider or {}))
        self.config = {
            "store": "memory://",
            "defaults": {"upstream": "http://upstream.test", "profiles": _PROFILES, **defaults},
            **(top or {}),
        }
        self.runtime = self._start()

    def _start(self):
        runtime = Runtime(Settings.model_validate(self.config), lambda: self.now, self.provider, keeps_up=False)
        runtime.fails_open = False
        self.http = httpx.AsyncClient(transport=httpx.ASGITransport(App(runtime, TOKEN)), base_url="http://proxy.test")
        return runtime

    async def restart(self):
        """As a new process would be. A memory store is lost."""
        await self.runtime.close()
        self.runtime = self._start()

    def reconfigure(self, **defaults):
        self.config["defaults"] |= defaults
        self.runtime.configure(Settings.model_validate(self.config))

    async def close(self):
        await self.runtime.close()

    def agent(self, dialect="chat", **options):
        return Agent(self, dialect, **options)

    @property
    def seen(self):
        return self.provider.seen

    @property
    def block(self):
        """The newest block in the last request, or None."""
        return (blocks_in(self.seen[-1]) or [None])[-1]

    async def admin(self, method, path, headers=None, **options):
        return await self.http.request(method, f"/admin/{path}", headers=ADMIN | (headers or {}), **options)

    async def get(self, path, **query):
        response = await self.admin("GET", path, params=query)
        assert response.status_code == 200, response.text
        return response.json()
