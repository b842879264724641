"""Where `stats`, `list` and `show` get their answers: the admin API, of a running proxy or one made for the moment."""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from proxy.cli.failure import CommandError, explained
from proxy.config.loading import ConfigError, load_settings
from proxy.config.settings import Settings
from proxy.wire.slices import Json, as_object, decode_object
from state_store import StoreError, sqlite_path

_SECONDS = 60


class Source(NamedTuple):
    config: Path | None
    store: str | None
    url: str | None


class NotThereError(CommandError):
    """What was asked for may yet come: a proxy, a store or a conversation."""


class Admin:
    """Asks a proxy, unless a store was named or none answers."""

    def __init__(self, settings: Settings, url: str | None, stack: AsyncExitStack) -> None:
        self._settings = settings
        self._url = url
        self._stack = stack
        self._proxy: httpx.AsyncClient | None = None
        self._store: httpx.AsyncClient | None = None

    async def get(self, path: str, query: Json) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        settings, file = self._settings, sqlite_path(self._settings.store)
        can_read = not self._url and settings.store != "memory://" and (file is None or file.exists())
        if not self._store and not (can_read and "store" in settings.model_fields_set):
            address = (self._url or url_of(settings.host, settings.port)).rstrip("/")
            try:
                return await self._from_proxy(address, path, given)
            except (httpx.TransportError, httpx.InvalidURL) as error:
                if not can_read:
                    missing = f", and there is no store at {file}" if file and not self._url else ""
                    message = f"no proxy answers at {address}{missing}; pass --url, --store or --config"
                    raise NotThereError(message) from error
        self._store = self._store or await self._open_store(given.get("tenant"))
        return _answer(await self._store.get(f"/admin/{path}", params=given))

    async def _from_proxy(self, address: str, path: str, query: Json) -> Json:
        if not self._proxy:
            client = httpx.AsyncClient(
                base_url=address.removesuffix("/v1"), timeout=_SECONDS, trust_env=bool(self._url)
            )
            self._proxy = await self._stack.enter_async_context(client)
        return _answer(await self._proxy.get(f"/admin/{path}", params=query, headers=_bearer(_token(self._settings))))

    async def _open_store(self, tenant: str | None) -> httpx.AsyncClient:
        from proxy.app import App  # Most of our start-up time, which a running proxy spares us.
        from proxy.runtime import Runtime

        settings = self._settings
        changes: dict[str, Any] = {"admin_token": None}
        if tenant and not settings.tenants:  # The store alone was named, and it may hold any tenant.
            changes["tenants"] = {tenant: settings.defaults}
        if "retention" not in settings.model_fields_set:  # Nor do we know how long its owner keeps things.
            changes["retention"] = 100 * 365 * 86400
        runtime, token = Runtime(settings.model_copy(update=changes), keeps_up=False), secrets.token_hex()
        self._stack.push_async_callback(runtime.close)
        transport = httpx.ASGITransport(App(runtime, token))
        client = httpx.AsyncClient(transport=transport, base_url="http://store", headers=_bearer(token))
        return await self._stack.enter_async_context(client)


@asynccontextmanager
async def admin_at(source: Source) -> AsyncIterator[Admin]:
    with explained(ConfigError, StoreError):
        async with AsyncExitStack() as stack:
            yield Admin(load_settings(source.config, store=source.store), source.url, stack)


def ask(source: Source, path: str, query: Json) -> Json:
    async def once() -> Json:
        async with admin_at(source) as admin:
            return await admin.get(path, query)

    return asyncio.run(once())


def url_of(host: str, port: int) -> str:
    """Where a proxy that listens there is reached from the same machine."""
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def _token(settings: Settings) -> str:
    try:
        return (
            settings.admin_token.get_secret_value() if settings.admin_token else settings.token_file.read_text().strip()
        )
    except OSError:
        return "none"


def _answer(response: httpx.Response) -> Json:
    if response.status_code == 401:
        raise CommandError("the proxy refused the admin token; set AGENTBAR_ADMIN_TOKEN, or pass its --config")
    if (answer := decode_object(response.content)) and response.is_success:
        return answer
    error = as_object(answer.get("error"))
    kind = NotThereError if error.get("code") == "not_found" else CommandError
    raise kind(error.get("message") or f"{response.url} answered {response.status_code}; is it agentbar?")
