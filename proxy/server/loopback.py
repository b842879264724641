"""Serves an app on a loopback port, beside other work in the same event loop."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

import uvicorn
from starlette.types import ASGIApp

from proxy.server.addresses import address_of, listen
from proxy.server.worker import uvicorn_config


class QuietServer(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # Ctrl-C ends the program, not one of its servers.


@asynccontextmanager
async def on_loopback(app: ASGIApp, port: int = 0, lifespan: str = "off") -> AsyncIterator[str]:
    listener = listen("127.0.0.1", port)
    server = QuietServer(uvicorn_config(app, lifespan=lifespan))
    running = asyncio.create_task(server.serve([listener]))
    try:
        yield address_of(listener)
    finally:
        server.should_exit = True
        await running
