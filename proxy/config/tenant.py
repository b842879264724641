"""One tenant's settings."""

import re
from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, ValidationInfo, field_validator, model_validator

from injectors.guards import check_rules
from injectors.options import Options, StatusOptions
from injectors.registry import build_injectors
from proxy.config.credentials import HeaderValue, credentials_in_url, is_credential
from proxy.config.values import HeaderName, Key, Number, SentSecret, Url, Whole
from proxy.config.webhook import Webhook
from proxy.providers import profiles
from proxy.providers.profiles import Profile

Positive = Annotated[Whole, Field(gt=0)]
LabelName = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]{0,31}$")]
Rate = Annotated[Number, Field(ge=0)]
GOOGLE_KEY_HEADER = "x-goog-api-key"
KEY_HEADERS = ("authorization", "x-api-key", "api-key", GOOGLE_KEY_HEADER)
KeyHeader = Literal["auto", "authorization", "x-api-key", "api-key", "x-goog-api-key"]


class Route(Options):
    models: str = "*"
    """A shell pattern, such as `claude-*`."""
    dialect: Literal["chat", "responses", "messages", "gemini"] | None = None
    upstream: Url
    upstream_key: SentSecret | None = None
    upstream_key_header: KeyHeader = "auto"
    headers: dict[HeaderName, HeaderValue] = {}

    @model_validator(mode="after")
    def _says_what_it_takes(self) -> Self:
        if "models" not in self.model_fields_set and not self.dialect:
            raise ValueError("a route needs `models`, `dialect` or both; add one")
        return self


class Price(Options):
    """US dollars for a million tokens."""

    input: Rate
    output: Rate
    read: Rate | None = None
    write: Rate | None = None


class PeriodBudget(Options):
    usd: Annotated[Number, Field(gt=0, allow_inf_nan=False)]
    period: Literal["day", "week", "month"]
    per: LabelName | None = None
    """A label, each value of which has this budget."""


class Pruning(Options):
    after_tokens: Positive
    batch_tokens: Positive | None = None
    """By default half of `after_tokens`."""
    keep_steps: Positive = 8


def _pruning(value: Any) -> Literal["auto"] | Pruning | None:
    """A plain union would complain of a mistake once for each of its members."""
    if value is None or value == "auto":
        return value and "auto"
    if not isinstance(value, dict | Pruning):
        raise ValueError('expected "auto", or a table with `after_tokens`')
    return Pruning.model_validate(value)


class TenantSettings(StatusOptions):
    upstream: Url | None = None
    upstream_key: SentSecret | None = None
    upstream_key_header: KeyHeader = "auto"
    headers: dict[HeaderName, HeaderValue] = {}
    routes: tuple[Route, ...] = ()
    keys: tuple[Key, ...] = ()
    admin_keys: tuple[Key, ...] = ()
    allow_routes: tuple[str, ...] = ()
    max_concurrent: Positive | None = None
    requests_per_minute: Positive | None = None

    mode: Literal["auto", "replace", "append", "observe"] = "auto"
    placement: Literal["auto", "user", "inline", "system"] = "auto"
    refresh: Literal["auto", "always", "on_change"] = "auto"
    inject: Literal["agents", "all"] = "agents"
    cache_markers: Literal["keep", "add"] = "keep"
    timestamps: bool = False
    number_calls: bool = False
    serve_tools: tuple[Literal["todos", "slots"], ...] = ()
    keep_history: Annotated[Whole, Field(ge=0, le=1000)] = 0
    holdout: Annotated[Number, Field(ge=0, le=1)] = 0.0
    repair: tuple[Literal["clock", "tool_order"], ...] = ()
    volatile_lines: tuple[re.Pattern[str], ...] = ()
    budgets: tuple[PeriodBudget, ...] = ()
    labels: Annotated[tuple[LabelName, ...], Field(max_length=8, validate_default=True)] = ()
    webhooks: tuple[Webhook, ...] = ()
    prune: Annotated[Literal["auto"] | Pruning | None, BeforeValidator(_pruning)] = None
    profiles: dict[str, Profile] = {}
    prices: dict[str, Price] = {}
    """By shell pattern of the model's name."""

    @field_validator("sections")
    @classmethod
    def _sections_exist(cls, sections: tuple[str, ...]) -> tuple[str, ...]:
        build_injectors(StatusOptions(sections=sections))
        return sections

    @field_validator("labels")
    @classmethod
    def _with_those_of_budgets(cls, labels: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*labels, *(each.per for each in info.data.get("budgets", ()) if each.per)]))

    @field_validator("allow_routes")
    @classmethod
    def _name_paths(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        if not all(pattern.rpartition(" ")[2].startswith(("/", "*")) for pattern in patterns):
            raise ValueError('each is a path, with or without a method, such as "/v1/files" or "GET /v1/batches/*"')
        return patterns

    @model_validator(mode="after")
    def _rules_can_fire(self) -> Self:
        check_rules(self)
        return self

    @property
    def whole_bar(self) -> bool:
        return self.refresh == "always" or self.inject == "all"

    @property
    def serves_slots(self) -> bool:
        return "slots" in self.serve_tools

    @property
    def may_refuse(self) -> bool:
        """A tenant that only observes changes no reply."""
        return self.mode != "observe"

    @property
    def lends_keys(self) -> bool:
        """A key of its own takes the place of the client's. A gateway's, in another header, goes beside it."""
        if not (self.upstream_key or self.headers or self.routes):
            return False
        holders: tuple[Route | TenantSettings, ...] = (self, *self.routes)
        names = {name.lower() for each in holders for name in each.headers}
        return any(each.upstream_key for each in holders) or not names.isdisjoint(KEY_HEADERS)

    @property
    def credentials(self) -> dict[str, SecretStr]:
        """All that it sends upstream, by where each is written."""
        found: dict[str, SecretStr] = {}
        holders: dict[str, Route | TenantSettings] = {"": self}
        for place, each in (holders | {f"routes[{n}].": route for n, route in enumerate(self.routes)}).items():
            found |= {f"{place}upstream_key": each.upstream_key} if each.upstream_key else {}
            found |= {f"{place}headers.{n}": value for n, value in each.headers.items() if is_credential(n, value)}
            found |= {f"{place}upstream": value for value in credentials_in_url(each.upstream or "")}
        return found

    @cached_property
    def profile(self) -> Callable[[str, str], Profile | None]:
        """From a model's name and a dialect's to the profile that applies."""
        ordered = [*self.profiles.values(), *(v for k, v in profiles.BUILT_IN.items() if k not in self.profiles)]
        return lru_cache(maxsize=256)(partial(profiles.match, ordered))
