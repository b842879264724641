"""The proxy of one run, as a process. It reads an order and answers; when its input ends, it sums up."""

import asyncio
import copy
import json
import logging
import os
import re
import secrets
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from starlette.types import Message, Receive, Scope, Send

from proxy import logs
from proxy.admin.access import generated_token
from proxy.admin.answers import json_response
from proxy.app import App
from proxy.config.loading import ConfigError, config_of_run, config_path, load_settings
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.tenant import TenantSettings
from proxy.launch.start import CERTIFICATE_VARIABLES, Port
from proxy.launch.summary import Totals
from proxy.runtime import Runtime
from proxy.server import tuning
from proxy.server.addresses import address_of
from proxy.server.expiry import erasure_warning
from proxy.server.loopback import QuietServer
from proxy.server.worker import uvicorn_config
from state_store import StoreError

_GRACE_SECONDS = 1
# They say where requests go and with whose key, which here is for the client to say.
_UNUSED = ("upstream", "routes", "upstream_key", "headers", "keys")
_ENDPOINT = re.compile(r"(?:/chat/completions|/responses|/v1/messages)$")  # LiteLLM takes a base URL that has one.


class Ports:
    """The app: the same proxy behind several ports, each of which leads to an upstream of its own."""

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


def _settings(order: dict[str, Any]) -> tuple[Settings, list[str]]:
    """The settings for a run, and what the user should know of them."""
    settings = load_settings(file := config_of_run(order["config"]), store=order["store"])
    tenant = settings.effective_tenants.get(DEFAULT_TENANT, settings.defaults)
    unused = [name for name in _UNUSED if getattr(tenant, name)]
    tenant = tenant.model_copy(update={name: TenantSettings.model_fields[name].default for name in unused})
    named = (Path(os.environ[name]) for name in CERTIFICATE_VARIABLES if os.path.isfile(os.environ.get(name, "")))
    changes = {"defaults": tenant, "tenants": {}, "ca_file": settings.ca_file or next(named, None)}
    note = f"`run` sends requests where the client would, with its own key, and so does not use: {', '.join(unused)}"
    found = [f"settings: {file}"] if file and not config_path(order["config"]) else []
    return settings.model_copy(update=changes), found + [note] * bool(unused)


async def _accompany(order: dict[str, Any]) -> None:
    try:
        settings, notes = _settings(order)
        erasure, runtime = erasure_warning(settings), Runtime(settings, sends_spans=True)
    except (ConfigError, StoreError) as error:
        _answer({"error": str(error)})
        return
    ports = [Port(*each) for each in order["ports"]]
    listeners, totals = [_listener(port) for port in ports], Totals(runtime)
    app = Ports(runtime, {each.getsockname()[1]: port for each, port in zip(listeners, ports, strict=True)}, totals)
    config = uvicorn_config(
        app, lambda: settings.idle_timeout, lifespan="off", timeout_graceful_shutdown=_GRACE_SECONDS
    )
    server, address, token = QuietServer(config), address_of(listeners[0]), generated_token(settings)
    tuning.tune_memory()
    asyncio.get_running_loop().add_reader(0, _stop, server)
    links = {"dashboard": f"{address}/admin/{f'#token={token}' if token else ''}", "status": address + app.status_path}
    _answer(links | {"notes": [*notes, erasure] if erasure else notes, "erases": bool(erasure)})
    try:
        await server.serve(listeners)
        shutil.rmtree(order["folder"], ignore_errors=True)  # A launcher that was killed cannot.
        _answer(await totals.summary(order["resume"]))
    except StoreError as error:
        _answer([f"there is no summary: {error}"])
    finally:
        await runtime.close()


def _listener(port: Port) -> socket.socket:
    listener = socket.socket(fileno=port.descriptor)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _stop(server: QuietServer) -> None:
    asyncio.get_running_loop().remove_reader(0)
    server.should_exit = True


def _answer(message: object) -> None:
    with suppress(BrokenPipeError), open(1, "w", closefd=False) as launcher:
        launcher.write(json.dumps(message) + "\n")


def main() -> None:
    if not (line := sys.stdin.readline()):
        return
    order = json.loads(line)
    logs.configure()
    if not order["logs_requests"]:
        logging.getLogger("agentbar").setLevel(logging.WARNING)
    tuning.allow_many_connections()
    tuning.favour_the_loop()
    asyncio.run(_accompany(order))


if __name__ == "__main__":
    main()
