"""An in-process proxy on a loopback port, and a browser tab that looks at it."""

import asyncio
import socket
from contextlib import nullcontext

import uvicorn
from starlette.responses import PlainTextResponse
from starlette.routing import Mount, Router

from proxy.app import App
from proxy.server.worker import uvicorn_config
from tests.support.world import TOKEN


class Site:
    def __init__(self, world, page, prefix):
        self.world, self.page = world, page
        self.is_down = False
        self.faults, self.requested = [], []
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}{prefix}/admin/"
        app = App(world.runtime, TOKEN)
        self._app = Router([Mount(prefix, app)]) if prefix else app
        page.on("request", lambda request: self.requested.append(request.url))
        page.on("pageerror", lambda error: self.faults.append(error))
        page.on("console", self._hear)

    async def start(self):
        self._server = uvicorn.Server(uvicorn_config(self._answer, lifespan="off", timeout_graceful_shutdown=1))
        self._server.capture_signals = nullcontext
        self._serving = asyncio.create_task(self._server.serve([self._listener]))

    async def close(self):
        await self.page.close()
        self._server.should_exit = True
        await self._serving
        await self.world.close()

    async def open(self, place="", token=TOKEN):
        await self.page.goto(f"{self.url}#token={token}{place and '&'}{place}")
        await self.page.locator("main[aria-busy=false]").wait_for(state="attached")

    async def tick(self):
        """Lets the page's timer fire. Its clock must have been installed."""
        await self.page.clock.fast_forward(10_000)

    async def reopen(self):
        """As someone would who was sent the address."""
        address = self.page.url
        await self.page.goto("about:blank")
        await self.page.goto(address)

    def names(self, card="Conversations"):
        """The links to the conversations that are listed."""
        return self.card(card).locator(".named a")

    def card(self, title):
        return self.page.get_by_role("region", name=title, exact=True)

    def tile(self, name):
        return self.page.locator(f'.tiles dt:text-is("{name}") + dd')

    async def _answer(self, scope, receive, send):
        await (PlainTextResponse("Bad Gateway", 502) if self.is_down else self._app)(scope, receive, send)

    def _hear(self, message):
        # Anything else, such as a breach of the content security policy, is a fault.
        if message.type == "error" and "the server responded with a status" not in message.text:
            self.faults.append(message.text)
