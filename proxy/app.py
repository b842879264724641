"""The ASGI application. API traffic goes straight to its entrance, and everything else to Starlette."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import quote

from starlette.types import Receive, Scope, Send

from proxy.admin.routes import admin_app
from proxy.config.settings import Settings
from proxy.exchange.entrance import serve
from proxy.runtime import Runtime

_OURS = frozenset(("", "admin", "healthz", "readyz", "metrics", "favicon.ico"))


class App:
    def __init__(self, runtime: Runtime, admin_token: str | None = None) -> None:
        self._runtime = runtime
        self._admin = admin_app(runtime, admin_token)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self._live(receive, send)
            return
        self._runtime.start()
        path = _own_path(scope)
        if scope["type"] == "websocket":
            await _decline_websocket(self._runtime, scope, receive, send, path)
        elif path.lstrip("/").partition("/")[0] in _OURS:
            await self._admin(scope, receive, send)
        else:
            await serve(self._runtime, scope, receive, send, path)

    async def aclose(self) -> None:
        """Writes the last stats and closes the store. A program that mounts the app calls this as it stops."""
        await self._runtime.close()

    async def _live(self, receive: Receive, send: Send) -> None:
        await receive()
        self._runtime.start()
        await send({"type": "lifespan.startup.complete"})
        await receive()
        await self.aclose()
        await send({"type": "lifespan.shutdown.complete"})


def create_app(settings: Settings | Mapping[str, Any]) -> App:
    """`settings` comes from `load_settings`, or is a mapping with the config file's keys."""
    checked = settings if isinstance(settings, Settings) else Settings.model_validate(dict(settings))
    checked.check_servable()
    return App(Runtime(checked, sends_spans=True))


def _own_path(scope: Scope) -> str:
    """Still percent-encoded, and without the prefix at which the app is mounted."""
    raw_path: bytes | None = scope.get("raw_path")
    path = raw_path.decode("latin-1").partition("?")[0] if raw_path else quote(scope["path"])
    mount = quote(scope.get("root_path", ""))
    return (path[len(mount) :] if mount and f"{path}/".startswith(f"{mount}/") else path) or "/"


async def _decline_websocket(runtime: Runtime, scope: Scope, receive: Receive, send: Send, path: str) -> None:
    async def as_denial(message: Any) -> None:
        await send(message | {"type": f"websocket.{message['type']}"})

    await receive()
    if "websocket.http.response" in scope.get("extensions", {}):
        await serve(runtime, {**scope, "method": "GET"}, receive, as_denial, path)
    else:
        with suppress(OSError):
            await send({"type": "websocket.close"})
