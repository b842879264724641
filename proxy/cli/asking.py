"""Where `stats` and `show` get their answers: the admin API, of a running proxy or of one made for the moment."""

import asyncio
import secrets
from pathlib import Path
from typing import Any

import httpx

from proxy.app import App
from proxy.cli.failure import CommandError, explained
from proxy.config.loading import ConfigError, load_settings
from proxy.config.settings import Settings
from proxy.runtime import Runtime
from proxy.wire.slices import Json, as_object, decode_object
from state_store import StoreError, sqlite_path

_SECONDS = 60


def ask(config: Path | None, store: str | None, url: str | None, paths: list[str], query: Json) -> list[Json]:
    with explained(ConfigError, StoreError):
        settings = load_settings(config, store=store)
        given = {name: value for name, value in query.items() if value is not None}
        return asyncio.run(_ask(settings, url, paths, given))


async def _ask(settings: Settings, url: str | None, paths: list[str], query: Json) -> list[Json]:
    file = sqlite_path(settings.store)
    can_read = not url and settings.store != "memory://" and (file is None or file.exists())
    if can_read and "store" in settings.model_fields_set:
        return await _from_store(settings, paths, query)
    address = (url or f"http://{settings.host.replace('0.0.0.0', '127.0.0.1')}:{settings.port}").rstrip("/")
    try:
        async with httpx.AsyncClient(
            base_url=address.removesuffix("/v1"), timeout=_SECONDS, trust_env=bool(url)
        ) as client:
            return await _get(client, _token(settings), paths, query)
    except (httpx.TransportError, httpx.InvalidURL) as error:
        if can_read:
            return await _from_store(settings, paths, query)
        missing = f", and there is no store at {file}" if file and not url else ""
        raise CommandError(f"no proxy answers at {address}{missing}; pass --url, --store or --config") from error


async def _from_store(settings: Settings, paths: list[str], query: Json) -> list[Json]:
    changes: dict[str, Any] = {"admin_token": None}
    if "tenant" in query and not settings.tenants:  # The store alone was named, and it may hold any tenant.
        changes["tenants"] = {query["tenant"]: settings.defaults}
    if "retention" not in settings.model_fields_set:  # Nor do we know how long its owner keeps things.
        changes["retention"] = 100 * 365 * 86400
    runtime, token = Runtime(settings.model_copy(update=changes), keeps_up=False), secrets.token_hex()
    try:
        transport = httpx.ASGITransport(App(runtime, token))
        async with httpx.AsyncClient(transport=transport, base_url="http://store") as client:
            return await _get(client, token, paths, query)
    finally:
        await runtime.close()


def _token(settings: Settings) -> str:
    try:
        return (
            settings.admin_token.get_secret_value() if settings.admin_token else settings.token_file.read_text().strip()
        )
    except OSError:
        return "none"


async def _get(client: httpx.AsyncClient, token: str, paths: list[str], query: Json) -> list[Json]:
    answers = []
    for path in paths:
        response = await client.get(f"/admin/{path}", params=query, headers={"authorization": f"Bearer {token}"})
        if response.status_code == 401:
            raise CommandError("the proxy refused the admin token; set AGENTBAR_ADMIN_TOKEN, or pass its --config")
        answers.append(answer := decode_object(response.content))
        if not response.is_success or not answer:
            cause = as_object(answer.get("error")).get("message")
            raise CommandError(cause or f"{response.url} answered {response.status_code}; is it agentbar?")
    return answers
