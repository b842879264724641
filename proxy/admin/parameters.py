"""The admin routes' query parameters. These models check them, and the OpenAPI document is made of them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field, PlainValidator, ValidationInfo, field_validator

from injectors.options import HandoffForm
from proxy.accounting.totals import BY_LABEL, PERIODS, Series, days_of
from proxy.admin.access import invalid
from proxy.admission.tenants import Tenant
from proxy.config.values import seconds
from proxy.conversations.labels import kept_value
from state_store import Store

_EPOCH_SECONDS = 10**9  # A bare number from here on is a moment, not a length of time.
_LAST_MOMENT = 2**35
_DATE_IN_DIGITS = re.compile(r"20[2-9]\d(?:0[1-9]|1[0-2])?|(?:19|20)\d{6}")  # Nobody means these as seconds.
_MOMENTS = "a duration such as 24h, an ISO time such as 2026-12-01, or epoch seconds"
_GROUPINGS = ("model", "mode", "tenant", "conversation", *PERIODS, f"{BY_LABEL}NAME")


def _moment(given: str, info: ValidationInfo) -> float:
    """The validation's context is the time now."""
    try:
        return min(max(0, _seconds_since_1970(given, info.context or 0)), _LAST_MOMENT)
    except (ValueError, OverflowError):
        raise ValueError(f"must be {_MOMENTS}") from None


def _seconds_since_1970(given: str, now: float) -> float:
    if not _DATE_IN_DIGITS.fullmatch(given):
        with suppress(ValueError):
            length = seconds(given)
            if not given.replace(".", "").isdecimal() or length < _EPOCH_SECONDS:
                return now - length
            if length <= _LAST_MOMENT:
                return length
            raise OverflowError  # Milliseconds, or a date and a time without the T.
    written = datetime.fromisoformat(given.replace(" ", "+") if "T" in given else given)
    return written.replace(tzinfo=written.tzinfo or UTC).timestamp()


def _label(given: str) -> tuple[str, str]:
    name, _, value = given.partition(":")
    if not (value := kept_value(value)):
        raise ValueError("must be NAME:VALUE, such as user:42")
    return name, value


def _grouping(by: str) -> str:
    if by not in _GROUPINGS and not by.startswith(BY_LABEL):
        raise ValueError(f"must be one of {', '.join(_GROUPINGS)}")
    return by


async def check_label(name: str, field: str, store: Store, tenants: Sequence[Tenant]) -> None:
    """A mistyped name would otherwise look like a label that nobody has. One that was kept earlier still counts."""
    for tenant in tenants if name.isidentifier() else ():
        if name in tenant.settings.labels or await days_of(store, Series(tenant.name, name)):
            return
    raise invalid(field, f"no label called {name[:40]!r} is kept; list its name under `labels` in the config")


Moment = Annotated[float | None, PlainValidator(_moment, json_schema_input_type=str), Field(description=_MOMENTS)]
Label = Annotated[tuple[str, str], PlainValidator(_label, json_schema_input_type=str), Field(description="NAME:VALUE")]
Position = Annotated[int, Field(ge=0, le=10**9)]
Cause = Literal[
    "first_request",
    "expired",
    "model_changed",
    "tools_changed",
    "system_changed",
    "history_changed",
    "pruned",
    "status_block",
    "too_short",
    "no_marker",
    "unknown",
]
"""A mistyped one would otherwise look like a cause that no conversation has."""


class Query(BaseModel, defer_build=True):
    tenant: str = ""


class PeriodQuery(Query):
    since: Moment = None
    until: Moment = None

    @field_validator("until")
    @classmethod
    def _is_later(cls, until: float, info: ValidationInfo) -> float:
        if (since := info.data.get("since")) is not None and until <= since:
            raise ValueError("must be later than since")
        return until


class StatsQuery(PeriodQuery):
    by: Annotated[str, AfterValidator(_grouping), Field(description=", ".join(_GROUPINGS))] = ""
    format: Literal["json", "csv"] = "json"
    holdout: Literal["on", "off"] = "on"


class LabelQuery(Query):
    label: list[Label] = []


class PageQuery(PeriodQuery, LabelQuery):
    limit: int = Field(50, ge=1, le=500)
    offset: Position = 0
    alert: Literal["open"] | None = None
    cause: Cause | None = None
    rule: str = ""
    month: str | None = Field(None, pattern="^[0-9]{4}-(0[1-9]|1[0-2])$", description="Such as 2027-01")
    q: str = Field("", description="Part of an id")
    prefix: str = ""


class ThreadQuery(Query):
    thread: str = ""


class StepsQuery(ThreadQuery):
    limit: int = Field(200, ge=1, le=2000)
    offset: Position | None = None
    step: Position | None = None
    which: Literal["first", "last"] = "first"


class HandoffQuery(Query):
    form: HandoffForm | None = None


class BudgetsQuery(Query):
    limit: int = Field(100, ge=1, le=10_000)
