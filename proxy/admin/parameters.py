"""Query parameters and bodies. A bad parameter is a 422 that names it."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from starlette.requests import Request

from proxy.accounting.totals import Series, days_of
from proxy.admin.access import AdminError
from proxy.admission.tenants import Tenant
from proxy.config.values import seconds
from proxy.conversations.labels import kept_value
from state_store import Store

T = TypeVar("T", bound=str)

_EPOCH_SECONDS = 10**9  # A bare number from here on is a moment, not a length of time.
_MAX_BODY_BYTES = 1 << 20
_LAST_MOMENT = 2**35
_DATE_IN_DIGITS = re.compile(r"20[2-9]\d(?:0[1-9]|1[0-2])?|(?:19|20)\d{6}")  # Nobody means these as seconds.


def invalid(field: str, message: str) -> AdminError:
    return AdminError(422, "invalid", message, field)


async def capped_body(request: Request, seconds: float) -> bytes:
    body = b""
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                if len(body := body + chunk) > _MAX_BODY_BYTES:
                    raise AdminError(413, "too_large", f"a body is at most {_MAX_BODY_BYTES} bytes")
    except TimeoutError:
        raise AdminError(408, "request_timeout", "the body took longer than idle_timeout") from None
    return body


def choice(request: Request, name: str, allowed: Sequence[T]) -> T | None:
    if not (given := request.query_params.get(name)):
        return None
    if given not in allowed:
        raise invalid(name, f"{name} must be one of {', '.join(allowed)}")
    return allowed[allowed.index(given)]


def number(request: Request, name: str, default: int, lowest: int, highest: int) -> int:
    given = request.query_params.get(name) or str(default)
    if not (given.isascii() and given.isdecimal() and len(given) < 12 and lowest <= int(given) <= highest):
        raise invalid(name, f"{name} must be a whole number from {lowest} to {highest}")
    return int(given)


def moment(request: Request, name: str, now: float) -> float | None:
    """From epoch seconds, an ISO time, or a duration before now."""
    if not (given := request.query_params.get(name)):
        return None
    try:
        return min(max(0, _moment(given, now)), _LAST_MOMENT)
    except (ValueError, OverflowError):
        forms = "a duration such as 24h, an ISO time such as 2026-12-01, or epoch seconds"
        raise invalid(name, f"{name} must be {forms}") from None


def _moment(given: str, now: float) -> float:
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


def bounds(request: Request, now: float) -> tuple[float | None, float | None]:
    """`since` and `until`."""
    since, until = moment(request, "since", now), moment(request, "until", now)
    if since is not None and until is not None and until <= since:
        raise invalid("until", "until must be later than since")
    return since, until


async def labels(request: Request, store: Store, tenant: Tenant) -> list[tuple[str, str]]:
    """Each `label=NAME:VALUE`."""
    found = []
    for given in filter(None, request.query_params.getlist("label")):
        name, _, value = given.partition(":")
        if not (value := kept_value(value)):
            raise invalid("label", "label must be NAME:VALUE, such as user:42")
        await check_label(name, "label", store, [tenant])
        found.append((name, value))
    return found


async def check_label(name: str, field: str, store: Store, tenants: Sequence[Tenant]) -> None:
    """A mistyped name would otherwise look like a label that nobody has. One that was kept earlier still counts."""
    for tenant in tenants if name.isidentifier() else ():
        if name in tenant.settings.labels or await days_of(store, Series(tenant.name, name)):
            return
    raise invalid(field, f"no label called {name[:40]!r} is kept; list its name under `labels` in the config")
