"""Who may use the admin API, and for which tenant."""

import hmac
import logging
import os
import secrets
from pathlib import Path

from starlette.requests import Request

from proxy.admission.tenants import Tenant
from proxy.config.settings import DEFAULT_TENANT, Settings
from proxy.config.values import configured_digest, key_digest
from proxy.runtime import Runtime

_log = logging.getLogger("agentbar")


class AdminError(Exception):
    def __init__(self, status: int, code: str, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.field = field


def stored_token(file: Path) -> str:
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
        return None if settings.admin_token else stored_token(settings.token_file)
    except OSError as error:
        _log.warning("the admin API is closed, since no token can be kept (%s); set AGENTBAR_ADMIN_TOKEN", error)
        return None


class Access:
    def __init__(self, runtime: Runtime, token: str | None) -> None:
        self._runtime = runtime
        self._own_token = token or generated_token(runtime.settings)

    def tenants(self, request: Request, *, operator_only: bool = False) -> dict[str, Tenant]:
        """The tenants that the request's key opens."""
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        presented = key_digest(key.strip()) if scheme.lower() == "bearer" and key.strip() else b""
        configured = self._runtime.settings.admin_token
        expected = configured_digest(configured) if configured else self._own_token and key_digest(self._own_token)
        if expected and hmac.compare_digest(presented, expected):
            return self._runtime.tenants.by_name
        if not (tenant := self._runtime.tenants.by_admin_key.get(presented)):
            raise AdminError(401, "unauthorized", "send the admin token as `Authorization: Bearer TOKEN`")
        if operator_only:
            raise AdminError(403, "forbidden", "this route shows every tenant, and needs the admin token")
        return {tenant.name: tenant}

    def tenant(self, request: Request) -> Tenant:
        opened = self.tenants(request)
        is_operator = opened is self._runtime.tenants.by_name
        name = request.query_params.get("tenant") or (next(iter(opened)) if len(opened) == 1 else DEFAULT_TENANT)
        if name in opened:
            return opened[name]
        if not is_operator:
            raise AdminError(403, "forbidden", "this key opens its own tenant alone")
        cause = "no such tenant" if request.query_params.get("tenant") else "there are several tenants"
        raise AdminError(404, "unknown_tenant", f"{cause}; pass ?tenant= with one of {', '.join(opened)}")
