"""The shapes of the admin API's answers, for its OpenAPI document."""

from typing import Any, get_args

from injectors.facts import Status
from injectors.runners.judging import CheckOutcome
from injectors.sections.jobs import JobStatus
from proxy.admin.events import EventKind

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
COUNT: Schema = {"type": "integer"}
_NUMBER: Schema = {"type": "number"}


def _maybe(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _list(schema: Schema) -> Schema:
    return {"type": "array", "items": schema}


def _table(schema: Schema) -> Schema:
    return {"type": "object", "additionalProperties": schema}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


_CACHE = _object(
    input_tokens=_maybe(COUNT), read_tokens=_maybe(COUNT), written_tokens=_maybe(COUNT), hit_rate=_maybe(_NUMBER)
)
_ALERTS = _list(_object(kind=TEXT, tool=_maybe(TEXT), count=_maybe(COUNT), rule=TEXT))
_BREACHES = _list(_object(tool=TEXT, rule=TEXT, step=COUNT))
_STEPS_AND_DOLLARS = _maybe(_object(steps=_maybe(COUNT), usd=_maybe(_NUMBER)))
_TODOS = _list(_object(id=TEXT, content=TEXT, status={"enum": list(get_args(Status))}, updated_at=_maybe(TEXT)))
_SLOTS = _table(_object(value={}, source={"enum": ["user", "tool", "app"]}))
_FLOW: dict[str, Schema] = {
    "name": TEXT,
    "step": _maybe(TEXT),
    "missing": _list(TEXT),
    "cancelled": {"type": "boolean"},
}
_ERRORS = _list(_object(tool=TEXT, arguments=TEXT, message=TEXT, count=COUNT))
_CHECKS = _list(
    _object(
        command=TEXT,
        outcome={"enum": list(get_args(CheckOutcome))},
        step=COUNT,
        edits_since=COUNT,
        failing=_list(TEXT),
        directory=_maybe(TEXT),
    )
)
_JOBS = _list(
    _object(
        id=TEXT,
        command=_maybe(TEXT),
        status={"enum": list(get_args(JobStatus))},
        exit_code=_maybe(COUNT),
        step=COUNT,
        started_at=_maybe(TEXT),
    )
)
_SPENDING = {
    "requests": COUNT,
    "cache": _CACHE,
    "output_tokens": _maybe(COUNT),
    "cost_usd": _maybe(_NUMBER),
    "requests_without_usage": COUNT,
    "requests_without_price": COUNT,
    "misses": _table(COUNT),
}
_HEADING = {
    "id": TEXT,
    "tenant": TEXT,
    "threads": _list(TEXT),
    "model": _maybe(TEXT),
    "alerts": _ALERTS,
    "labels": _table(TEXT),
}
_NAMING = {"directory": _maybe(TEXT), "request": _maybe(TEXT), "updated_at": _maybe(TEXT)}
_AMOUNT = {"requests": COUNT, "tokens": COUNT, "usd": _maybe(_NUMBER)}
_LOSS = _object(**_AMOUNT, cure=_maybe(TEXT), cures=_table(_object(**_AMOUNT)), conversations=_maybe(TEXT))
_FIGURES = {
    **_SPENDING,
    "errors": COUNT,
    "requests_only_relayed": _maybe(COUNT),
    "webhook_failures": _maybe(COUNT),
    "block_tokens_estimate": _maybe(COUNT),
    "losses": _table(_LOSS),
    "estimates": _object(blocks=_object(**_AMOUNT), saved=_table(_object(**_AMOUNT))),
    **{name: _table(COUNT) for name in ("refused", "violations", "alerts")},
    **{name: _maybe(_table(COUNT)) for name in ("results", "reasons")},
}
_THREAD = _object(
    id=TEXT,
    name=TEXT,
    role={"enum": ["main", "sub-agent", "earlier run", "side request"]},
    request=_maybe(TEXT),
    model=TEXT,
    alerts=_ALERTS,
    updated_at=TEXT,
    **_SPENDING,
)
_STEP = _object(
    step=COUNT,
    at=TEXT,
    status=COUNT,
    model=TEXT,
    mode=TEXT,
    rule=_maybe(TEXT),
    placement=_maybe(TEXT),
    block=_maybe(TEXT),
    cache=_CACHE,
    output_tokens=_maybe(COUNT),
    cost_usd=_maybe(_NUMBER),
    rounds=COUNT,
    miss=_maybe(_object(cause=TEXT, place=TEXT, hint=TEXT, tokens=COUNT, cure=TEXT)),
    lost_usd=_maybe(_NUMBER),
    **{name: _list(TEXT) for name in ("alerts", "refused", "violations")},
)
_EVENT = _object(kind={"enum": list(get_args(EventKind))}, name=TEXT, step=COUNT, offset=COUNT, requests=COUNT)
SCHEMAS = {
    "State": _object(
        **_HEADING,
        **_SPENDING,
        conversation=_object(**_SPENDING),
        updated_at=_maybe(TEXT),
        thread=_maybe(TEXT),
        step=COUNT,
        goal=_maybe(TEXT),
        constraints=_list(TEXT),
        refused=_BREACHES,
        violations=_BREACHES,
        budget=_STEPS_AND_DOLLARS,
        spent=_STEPS_AND_DOLLARS,
        deadline=_maybe(TEXT),
        tools=_table(_object(calls=COUNT, failures=COUNT)),
        pending=_list(TEXT),
        errors=_ERRORS,
        checks=_CHECKS,
        files=_list(TEXT),
        files_total=COUNT,
        jobs=_JOBS,
        todos=_TODOS,
        slots=_SLOTS,
        flow=_maybe(_object(**_FLOW)),
        flows=_list(_object(**_FLOW, key={}, slots=_SLOTS)),
        environment=_table(TEXT),
        block=_maybe(TEXT),
        history=_list(_object(role=TEXT, content=TEXT)),
    ),
    "Page": _object(
        conversations=_list(_object(**_HEADING, **_NAMING, **_SPENDING, alerted_threads=_list(TEXT))),
        total=COUNT,
        next_offset=_maybe(COUNT),
    ),
    "Erased": _object(tenant=TEXT, erased=COUNT),
    "Steps": _object(
        id=TEXT,
        thread=_maybe(TEXT),
        threads=_list(_THREAD),
        total=COUNT,
        offset=COUNT,
        steps=_list(_STEP),
        events=_list(_EVENT),
        events_total=COUNT,
    ),
    "Handoff": _object(id=TEXT, form=TEXT, text=TEXT, goal=_maybe(TEXT), slots=_SLOTS, todos=_TODOS, errors=_ERRORS),
    "Stats": _object(
        **_FIGURES,
        tenant=_maybe(TEXT),
        since=TEXT,
        until=_maybe(TEXT),
        by=TEXT,
        groups=_list(_object(key=TEXT, tenant=TEXT, **_NAMING, **_FIGURES)),
        conversations_not_read=COUNT,
        holdout=_object(),
    ),
    "Tenants": _object(tenants=_list(TEXT)),
    "Labels": _object(tenant=TEXT, labels=_list(TEXT)),
    "Error": _object(error=_object(code=TEXT, message=TEXT, field=_maybe(TEXT))),
}
