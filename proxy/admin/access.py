"""An admin request: who may make it, for which tenant, and what it asks."""

import asyncio
import hmac
import logging
import os
import secrets
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError
from starlette.requests import Request

from proxy.admin.stored import StoredConversation
from proxy.admission.tenants import Tenant
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.values import configured_digest, key_digest
from proxy.runtime import Runtime

Q = TypeVar("Q", bound=BaseModel)

_log = logging.getLogger("agentbar")
_MAX_BODY_BYTES = 1 << 20


class AdminError(Exception):
    def __init__(self, status: int, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.field = field


def invalid(field: str | None, message: str) -> AdminError:
    return AdminError(422, "invalid", message, field)


def _stored_token(file: Path) -> str:
    """Made on first use. Of several processes that start together, one's token wins and all read it."""
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = file.with_name(f"{file.name}.{secrets.token_hex(4)}")
        draft.touch(mode=0o600)
        try:
            draft.write_text(secrets.token_urlsafe(32) + "\n")
            os.link(draft, file)
        except FileExistsError:
            pass
        except OSError:  # Some file systems have no links.
            draft.replace(file)
        finally:
            draft.unlink(missing_ok=True)
    return file.read_text().strip()


def generated_token(settings: Settings) -> str | None:
    """None where the settings give one, or none can be kept."""
    try:
        return None if settings.admin_token else _stored_token(settings.token_file)
    except OSError as error:
        _log.warning("the admin API is closed, since no token can be kept (%s); set AGENTBAR_ADMIN_TOKEN", error)
        return None


class AdminRequest(Request):
    """One cannot be made without the admin token or a tenant's admin key."""

    def __init__(self, request: Request, runtime: Runtime, own_token: str | None) -> None:
        super().__init__(request.scope, request.receive)
        scheme, _, key = self.headers.get("authorization", "").partition(" ")
        presented = key_digest(key.strip()) if scheme.lower() == "bearer" and key.strip() else b""
        configured = runtime.settings.admin_token
        expected = configured_digest(configured) if configured else own_token and key_digest(own_token)
        self.runtime = runtime
        self.is_operator = bool(expected and hmac.compare_digest(presented, expected))
        self.tenants = runtime.tenants.by_name
        """Those that the key opens."""
        if not self.is_operator:
            if not (tenant := runtime.tenants.by_admin_key.get(presented)):
                raise AdminError(401, "unauthorized", "send the admin token as `Authorization: Bearer TOKEN`")
            self.tenants = {tenant.name: tenant}

    @cached_property
    def tenant(self) -> Tenant:
        named = self.query_params.get("tenant")
        if (name := named or (next(iter(self.tenants)) if len(self.tenants) == 1 else DEFAULT_TENANT)) in self.tenants:
            return self.tenants[name]
        if not self.is_operator:
            raise AdminError(403, "forbidden", "this key opens its own tenant alone")
        cause = "no such tenant" if named else "there are several tenants"
        raise AdminError(404, "unknown_tenant", f"{cause}; pass ?tenant= with one of {', '.join(self.tenants)}")

    def conversation(self, name: str) -> StoredConversation:
        return StoredConversation(self.runtime, self.tenant, name)

    def query(self, model: type[Q]) -> Q:
        """An empty parameter counts as none, and a bad one is a 422 that names it."""
        given = {name: value for name, value in self.query_params.items() if value}
        labels = [each for each in self.query_params.getlist("label") if each]
        try:
            return model.model_validate(given | {"label": labels}, context=self.runtime.clock())
        except ValidationError as errors:
            error = errors.errors()[0]
            complaint = error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
            raise invalid(str(error["loc"][0]), f"{error['loc'][0]} {complaint}") from None

    async def capped_body(self) -> bytes:
        body = b""
        try:
            async with asyncio.timeout(self.runtime.settings.idle_timeout):
                async for chunk in self.stream():
                    if len(body := body + chunk) > _MAX_BODY_BYTES:
                        raise AdminError(413, "too_large", f"a body is at most {_MAX_BODY_BYTES} bytes")
        except TimeoutError:
            raise AdminError(408, "request_timeout", "the body took longer than idle_timeout") from None
        return body
