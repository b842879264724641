"""The app of one run: the same proxy behind several ports, each of which leads to an upstream of its own."""

import copy
import re
import secrets
from urllib.parse import unquote, urlsplit

from starlette.types import Message, Receive, Scope, Send

from proxy.admin.answers import json_response
from proxy.app import App
from proxy.launch.start import Port
from proxy.launch.summary import Totals
from proxy.runtime import Runtime

_ENDPOINT = re.compile(r"(?:/chat/completions|/responses|/v1/messages)$")  # LiteLLM takes a base URL that has one.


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
            self._totals.note(message, is_error=status >= 400 and scope["method"] == "POST")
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
