"""The settings of a whole proxy."""

import re
import ssl
from pathlib import Path
from typing import Annotated, Any, Self

from platformdirs import user_data_path
from pydantic import AfterValidator, BeforeValidator, Field, FilePath, field_validator, model_validator

from injectors.options import Options
from injectors.sections import undeclared_names
from proxy.config.credentials import FOR_ONE_HOST, PUBLIC_HEADER, changes_host, origin
from proxy.config.tenant import Positive, TenantSettings
from proxy.config.values import MASKED_URL, QUANTITY, Duration, Key, Size, Whole, configured_digest, seconds
from state_store import check_url, sqlite_path

DEFAULT_TENANT = "default"
_STATS_RETENTION = 400 * 86400  # So that a month can be set beside the same one a year before.


def _check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", name):
        raise ValueError("a name goes into URLs, so use up to 64 letters, digits, dots, dashes and underscores")
    return name


def _data_folder() -> Path:
    return user_data_path("agentbar", appauthor=False)


def inherit(base: Any, over: Any) -> Any:
    """Tables merge, key by key. Any other value, a list included, replaces the one in `base`."""
    if isinstance(base, dict) and isinstance(over, dict):
        return base | {key: inherit(base.get(key), value) for key, value in over.items()}
    return over


def _with_defaults(defaults: Any, tenant: Any) -> Any:
    if changes_host(defaults, tenant):
        defaults = {key: value for key, value in defaults.items() if key not in FOR_ONE_HOST}
    return inherit(defaults, tenant)


class Settings(Options):
    store: Annotated[str, AfterValidator(check_url), MASKED_URL] = Field(
        default_factory=lambda: f"sqlite:///{_data_folder() / 'state.db'}", repr=False
    )
    retention: Duration = 30 * 86400
    stats_retention: Duration | None = None
    max_label_values: Positive = 1000
    max_body: Size = 64 << 20
    max_in_flight: Size = 192 << 20
    max_queued: Annotated[Whole, Field(ge=0)] = 1000
    queue_timeout: Duration = 120
    host: str = "127.0.0.1"
    port: Annotated[Whole, Field(ge=0, le=65535)] = 8400
    workers: Positive = 1
    admin_token: Key | None = None
    ca_file: FilePath | None = None
    idle_timeout: Duration = 600
    store_timeout: Duration = 0.25
    shutdown_timeout: Annotated[float, BeforeValidator(seconds), Field(ge=0, le=86400), QUANTITY] = 60
    defaults: TenantSettings = TenantSettings()
    tenants: dict[Annotated[str, AfterValidator(_check_name)], TenantSettings] = {}

    @field_validator("ca_file")
    @classmethod
    def _holds_certificates(cls, file: Path | None) -> Path | None:
        try:
            if file:
                ssl.create_default_context(cafile=file)
        except OSError as error:
            raise ValueError("expected certificates in PEM form") from error
        return file

    @model_validator(mode="before")
    @classmethod
    def _tenants_inherit(cls, values: Any) -> Any:
        if not isinstance(values, dict) or not isinstance(tenants := values.get("tenants"), dict):
            return values
        defaults = values.get("defaults", {})
        return values | {"tenants": {name: _with_defaults(defaults, tenant) for name, tenant in tenants.items()}}

    @model_validator(mode="after")
    def _is_safe_to_serve(self) -> Self:
        if self.workers > 1 and self.store == "memory://":
            raise ValueError("workers: several workers cannot share a memory store; use SQLite or Redis")
        owners = {configured_digest(self.admin_token): "admin_token"} if self.admin_token else {}
        for place, tenant in self.tenants_by_place.items():
            for field in ("keys", "admin_keys"):
                for key in getattr(tenant, field):
                    if (owner := owners.setdefault(configured_digest(key), f"{place}.{field}")) != f"{place}.{field}":
                        raise ValueError(f"{place}.{field}: holds a key that is also in {owner}; a key has one use")
        return self

    @model_validator(mode="after")
    def _each_key_has_one_host(self) -> Self:
        """Where `[defaults]` has no `upstream`, only the tenants say which host its keys are for."""
        for place, key in self.defaults.credentials.items():
            heirs = (each for each in self.tenants.values() if each.credentials.get(place) == key)
            hosts = {origin(each.upstream) for each in heirs if each.upstream}
            if len(hosts) > 1 and not self.defaults.upstream and not place.startswith("routes"):
                raise ValueError(
                    f"defaults.{place}: tenants with different hosts would all get it; "
                    "write its `upstream` beside it, or move it to the tenants that it is for"
                )
        return self

    @property
    def effective_tenants(self) -> dict[str, TenantSettings]:
        return self.tenants or {DEFAULT_TENANT: self.defaults}

    @property
    def tenants_by_place(self) -> dict[str, TenantSettings]:
        """By the table in which each is written."""
        return {f"tenants.{name}": tenant for name, tenant in self.tenants.items()} or {"defaults": self.defaults}

    @property
    def effective_stats_retention(self) -> float:
        return self.stats_retention or max(self.retention, _STATS_RETENTION)

    @property
    def token_file(self) -> Path:
        database = sqlite_path(self.store)
        return (database.parent if database else _data_folder()) / "admin-token"

    def check_servable(self, *, needs_upstream: bool = True) -> None:
        for place, tenant in self.tenants_by_place.items():
            if not tenant.keys and (lent := next(iter(tenant.credentials), None)):
                other = f", or if it holds none, write it as {PUBLIC_HEADER}" if "headers." in lent else ""
                raise ValueError(f"{place}.{lent}: without `keys`, anyone could spend the key in it; add `keys`{other}")
            undeclared = undeclared_names(tenant, serves_slots=tenant.serves_slots)
            if mistakes := [f"{place}.{each.text}" for each in undeclared if each.is_mistake]:
                raise ValueError("\n".join(mistakes))
            if needs_upstream and not tenant.upstream and not tenant.routes:
                raise ValueError(
                    f"{place}.upstream: there is none; pass --upstream with the base URL that the app used before, "
                    "or set it in the config file. A file for `agentbar run` needs none: use `check --no-secrets`"
                )
