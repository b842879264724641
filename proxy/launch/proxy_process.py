"""The proxy of one run, as a process. It reads an order and answers; when its input ends, it sums up."""

import asyncio
import json
import logging
import os
import shutil
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from proxy import logs
from proxy.admin.access import generated_token
from proxy.config.loading import ConfigError, config_of_run, config_path, load_settings
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.tenant import TenantSettings
from proxy.launch.ports import Ports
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
