"""Where the commands that report get their answers: the admin API, of a running proxy or one made for the moment."""

import asyncio
import secrets
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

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


class NotThereError(CommandError):
    """What was asked for may yet come: a proxy, a store or a conversation."""


class Admin:
    """Asks a proxy, unless a store was named or none answers."""

    def __init__(self, settings: Settings, url: str | None, tenant: str | None, stack: ExitStack) -> None:
        self.seconds: int | None = None
        """By default it waits without end, since a report, a list or an erasure grows with the store."""
        self._settings = settings
        self._url = url
        self._tenant = tenant
        self._stack = stack
        self._store: Callable[..., httpx.Response] | None = None

    def ask(self, path: str, query: Json, method: str = "GET") -> Json:
        if answer := decode_object((response := self.send(method, path, query)).content):
            return answer
        raise CommandError(_not_ours(response))

    def send(self, method: str, path: str, query: Json, body: Json | None = None) -> httpx.Response:
        """Raises CommandError unless it succeeds."""
        given = {name: value for name, value in (query | {"tenant": self._tenant}).items() if value is not None}
        reminder = threading.Timer(_QUIET_SECONDS, print, [_STILL_WAITING], {"file": sys.stderr})
        if not self.seconds:
            reminder.start()
        try:
            return _checked(self._response(method=method, url=f"/admin/{path}", params=given, json=body))
        finally:
            reminder.cancel()

    def _response(self, **request: Any) -> httpx.Response:
        settings, file = self._settings, sqlite_path(self._settings.store)
        can_read = not self._url and settings.store != "memory://" and (file is None or file.exists())
        if not self._store and not (can_read and "store" in settings.model_fields_set):
            address = (self._url or url_of(settings.host, settings.port)).rstrip("/")
            request_to_proxy = request | {"url": address.removesuffix("/v1") + request["url"]}
            timeout = httpx.Timeout(self.seconds or _SECONDS, read=self.seconds)
            try:
                return self._client.request(**request_to_proxy, headers=_bearer(_token(settings)), timeout=timeout)
            except httpx.ReadTimeout as error:  # It is at work, so this is no reason to turn to the store.
                raise CommandError(f"the proxy at {address} took over {self.seconds} s; try again") from error
            except (httpx.TransportError, httpx.InvalidURL) as error:
                if not can_read:
                    missing = f", and there is no store at {file}" if file and not self._url else ""
                    message = f"no proxy answers at {address}{missing}; pass --url, --store or --config"
                    raise NotThereError(message) from error
        self._store = self._store or self._open_store()
        return self._store(**request)

    @cached_property
    def _client(self) -> httpx.Client:
        return self._stack.enter_context(httpx.Client(trust_env=bool(self._url)))

    def _open_store(self) -> Callable[..., httpx.Response]:
        from proxy.app import App  # Most of our start-up time, which a running proxy spares us.
        from proxy.runtime import Runtime

        changes: dict[str, Any] = {"admin_token": None}
        # Unlike SQLite, Redis does not say how long its owner keeps things.
        if "retention" not in self._settings.model_fields_set and not sqlite_path(self._settings.store):
            changes["retention"] = 100 * 365 * 86400
        settings, run = self._settings.model_copy(update=changes), self._stack.enter_context(asyncio.Runner()).run
        runtime, token = Runtime(settings, keeps_up=False), secrets.token_hex()
        self._stack.callback(lambda: run(runtime.close()))
        if not settings.tenants:  # We do not know which tenants the store's owner has.
            names = (
                [self._tenant] if self._tenant else [name.partition("/")[0] for name in run(runtime.store.tenants())]
            )
            runtime.configure(settings.model_copy(update={"tenants": dict.fromkeys(names, settings.defaults)}))
        transport = httpx.ASGITransport(App(runtime, token))
        client = httpx.AsyncClient(transport=transport, base_url="http://store", headers=_bearer(token))
        return lambda **request: run(client.request(**request))


@contextmanager
def admin_at(config: Path | None, store: str | None, url: str | None, tenant: str | None) -> Iterator[Admin]:
    with explained(ConfigError, StoreError), ExitStack() as stack:
        yield Admin(load_settings(config, store=store), url, tenant, stack)


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}


def _token(settings: Settings) -> str:
    if settings.admin_token:
        return settings.admin_token.get_secret_value()
    try:
        return settings.token_file.read_text().strip()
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


def _not_ours(response: httpx.Response) -> str:
    return f"{response.url} answered {response.status_code}; is it agentbar?"
