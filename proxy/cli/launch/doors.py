"""The app of one run: the same proxy behind several ports, each of which leads to an upstream of its own."""

import copy
import secrets
from urllib.parse import unquote, urlsplit

from starlette.types import Message, Receive, Scope, Send

from proxy.admin.queries import json_response
from proxy.app import App
from proxy.cli.launch.machine import Door
from proxy.cli.launch.totals import Totals
from proxy.runtime import Runtime

_ONLY_RELAYED = (b"=relay_only", b"=signed")


class Doors:
    def __init__(self, runtime: Runtime, by_port: dict[int, Door], totals: Totals) -> None:
        self.status_path = f"/run/{secrets.token_urlsafe(16)}"
        self._runtime = runtime
        self._by_port = by_port
        self._totals = totals
        self._apps: dict[str, App] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def noting(message: Message) -> None:
            for name, value in message.get("headers", ()):
                if name == b"x-agentbar-conversation":
                    self._totals.note(value.decode(errors="replace"))
                elif name == b"x-agentbar-result" and value.endswith(_ONLY_RELAYED):
                    self._totals.only_relayed += 1
            await send(message)

        if secrets.compare_digest(scope["raw_path"], self.status_path.encode()):
            await json_response(await self._totals.newest_state())(scope, receive, send)
            return
        door = self._by_port[scope["server"][1]]
        names = (name.decode("latin-1") for name, _ in scope["headers"] if door.with_header)
        upstream = next((door.with_header[name] for name in names if name in door.with_header), door.upstream)
        await self._app(upstream)(_below_base(scope, door), receive, noting)

    def _app(self, upstream: str) -> App:
        if upstream not in self._apps:
            # Started before it is copied, so that all share one upkeep, as they do the store, caches and limits.
            self._runtime.start()
            runtime, settings = copy.copy(self._runtime), self._runtime.settings
            tenant = settings.defaults.model_copy(update={"upstream": upstream})
            runtime.configure(settings.model_copy(update={"defaults": tenant}))
            self._apps[upstream] = App(runtime)
        return self._apps[upstream]


def _below_base(scope: Scope, door: Door) -> Scope:
    """The client's base URL has the upstream's path, which must not be sent twice."""
    base = unquote(urlsplit(door.upstream).path).rstrip("/").removesuffix("/v1")
    return {**scope, "root_path": base} if base and scope["path"].startswith(f"{base}/") else scope
