"""Where the commands that report get their answers: the admin API, of a running proxy or one made for the moment."""

import asyncio
import secrets
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any, NamedTuple

import httpx

from proxy.config.loading import ConfigError, load_settings
from proxy.config.settings import Settings
from proxy.failure import CommandError, explained
from proxy.server.addresses import url_of
from proxy.wire.slices import Json, as_object, decode_object
from state_store import StoreError, sqlite_path

_SECONDS = 60
_QUIET_SECONDS: float = 10
_STILL_WAITING = "agentbar: still waiting; a large store takes a while, most of all the first time after an upgrade"


class Source(NamedTuple):
    config: Path | None
    store: str | None
    url: str | None


class NotThereError(CommandError):
    """What was asked for may yet come: a proxy, a store or a conversation."""


class Admin:
    """Asks a proxy, unless a store was named or none answers."""

    def __init__(self, settings: Settings, url: str | None, stack: AsyncExitStack, *, is_patient: bool) -> None:
        self._timeout = httpx.Timeout(_SECONDS, read=None if is_patient else _SECONDS)
        self._settings = settings
        self._url = url
        self._stack = stack
        self._proxy: httpx.AsyncClient | None = None
        self._store: httpx.AsyncClient | None = None

    async def get(self, path: str, query: Json) -> Json:
        return _answer(await self.send("GET", path, query))

    async def send(self, method: str, path: str, query: Json, body: Json | None = None) -> httpx.Response:
        """Raises CommandError unless it succeeds."""
        given = {name: value for name, value in query.items() if value is not None}
        settings, file = self._settings, sqlite_path(self._settings.store)
        can_read = not self._url and settings.store != "memory://" and (file is None or file.exists())
        if not self._store and not (can_read and "store" in settings.model_fields_set):
            address = (self._url or url_of(settings.host, settings.port)).rstrip("/")
            try:
                return _checked(await self._from_proxy(method, address, path, given, body))
            except (httpx.TransportError, httpx.InvalidURL) as error:
                if not can_read:
                    missing = f", and there is no store at {file}" if file and not self._url else ""
                    message = f"no proxy answers at {address}{missing}; pass --url, --store or --config"
                    raise NotThereError(message) from error
        self._store = self._store or await self._open_store(given.get("tenant"))
        return _checked(await self._store.request(method, f"/admin/{path}", params=given, json=body))

    async def _from_proxy(self, method: str, address: str, path: str, query: Json, body: Json | None) -> httpx.Response:
        if not self._proxy:
            client = httpx.AsyncClient(
                base_url=address.removesuffix("/v1"), timeout=self._timeout, trust_env=bool(self._url)
            )
            self._proxy = await self._stack.enter_async_context(client)
        headers = _bearer(_token(self._settings))
        try:
            return await self._proxy.request(method, f"/admin/{path}", params=query, json=body, headers=headers)
        except httpx.ReadTimeout as error:  # It is at work, so this is no reason to turn to the store.
            raise CommandError(f"the proxy at {address} took over {_SECONDS} seconds; try again") from error

    async def _open_store(self, tenant: str | None) -> httpx.AsyncClient:
        from proxy.app import App  # Most of our start-up time, which a running proxy spares us.
        from proxy.runtime import Runtime

        settings = self._settings
        changes: dict[str, Any] = {"admin_token": None}
        # Unlike SQLite, Redis does not say how long its owner keeps things.
        if "retention" not in settings.model_fields_set and not sqlite_path(settings.store):
            changes["retention"] = 100 * 365 * 86400
        settings = settings.model_copy(update=changes)
        runtime, token = Runtime(settings, keeps_up=False), secrets.token_hex()
        self._stack.push_async_callback(runtime.close)
        if not settings.tenants:  # We do not know which tenants the store's owner has.
            names = [tenant] if tenant else [name.partition("/")[0] for name in await runtime.store.tenants()]
            runtime.configure(settings.model_copy(update={"tenants": dict.fromkeys(names, settings.defaults)}))
        transport = httpx.ASGITransport(App(runtime, token))
        client = httpx.AsyncClient(transport=transport, base_url="http://store", headers=_bearer(token))
        return await self._stack.enter_async_context(client)


@asynccontextmanager
async def admin_at(source: Source, *, is_patient: bool = False) -> AsyncIterator[Admin]:
    with explained(ConfigError, StoreError):
        async with AsyncExitStack() as stack:
            yield Admin(load_settings(source.config, store=source.store), source.url, stack, is_patient=is_patient)


def ask(source: Source, path: str, query: Json, method: str = "GET") -> Json:
    return _answer(send(source, path, query, method))


def send(source: Source, path: str, query: Json, method: str = "GET", body: Json | None = None) -> httpx.Response:
    """Waits for as long as it takes, since a report, a list or an erasure grows with the store."""

    async def once() -> httpx.Response:
        asyncio.get_running_loop().call_later(_QUIET_SECONDS, lambda: print(_STILL_WAITING, file=sys.stderr))
        async with admin_at(source, is_patient=True) as admin:
            return await admin.send(method, path, query, body)

    return asyncio.run(once())


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def _token(settings: Settings) -> str:
    try:
        return (
            settings.admin_token.get_secret_value() if settings.admin_token else settings.token_file.read_text().strip()
        )
    except OSError:
        return "none"


def _checked(response: httpx.Response) -> httpx.Response:
    if response.is_success:
        return response
    if response.status_code == 401:
        raise CommandError("the proxy refused the admin token; set AGENTBAR_ADMIN_TOKEN, or pass its --config")
    error = as_object(decode_object(response.content).get("error"))
    kind = NotThereError if error.get("code") == "not_found" else CommandError
    raise kind(str(error.get("message") or _not_ours(response)).replace("pass ?tenant=", "pass --tenant"))


def _answer(response: httpx.Response) -> Json:
    if answer := decode_object(response.content):
        return answer
    raise CommandError(_not_ours(response))


def _not_ours(response: httpx.Response) -> str:
    return f"{response.url} answered {response.status_code}; is it agentbar?"
