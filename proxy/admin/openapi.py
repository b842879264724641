"""The admin API's OpenAPI document."""

from importlib.metadata import version
from typing import Any, get_args

from injectors.facts import Status
from injectors.options import HandoffForm
from injectors.runners.judging import CheckOutcome
from injectors.sections.jobs import JobStatus
from proxy.admin.statistics import GROUPINGS
from proxy.conversations.facts import FactsPatch

Schema = dict[str, Any]

_TEXT: Schema = {"type": "string"}
_COUNT: Schema = {"type": "integer"}
_NUMBER: Schema = {"type": "number"}


def _maybe(schema: Schema) -> Schema:
    return {"anyOf": [schema, {"type": "null"}]}


def _list(schema: Schema) -> Schema:
    return {"type": "array", "items": schema}


def _table(schema: Schema) -> Schema:
    return {"type": "object", "additionalProperties": schema}


def _object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _named(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


_CACHE = _object(
    input_tokens=_maybe(_COUNT), read_tokens=_maybe(_COUNT), written_tokens=_maybe(_COUNT), hit_rate=_maybe(_NUMBER)
)
_ALERTS = _list(_object(kind=_TEXT, tool=_maybe(_TEXT), count=_maybe(_COUNT)))
_TODOS = _list(_object(id=_TEXT, content=_TEXT, status={"enum": list(get_args(Status))}, updated_at=_maybe(_TEXT)))
_SLOTS = _table(_object(value={}, source={"enum": ["user", "tool", "app"]}))
_FLOW: dict[str, Schema] = {
    "name": _TEXT,
    "step": _maybe(_TEXT),
    "missing": _list(_TEXT),
    "cancelled": {"type": "boolean"},
}
_ERRORS = _list(_object(tool=_TEXT, arguments=_TEXT, message=_TEXT, count=_COUNT))
_CHECKS = _list(
    _object(
        command=_TEXT,
        outcome={"enum": list(get_args(CheckOutcome))},
        step=_COUNT,
        edits_since=_COUNT,
        failing=_list(_TEXT),
        directory=_maybe(_TEXT),
    )
)
_JOBS = _list(
    _object(
        id=_TEXT,
        command=_maybe(_TEXT),
        status={"enum": list(get_args(JobStatus))},
        exit_code=_maybe(_COUNT),
        step=_COUNT,
        started_at=_maybe(_TEXT),
    )
)
_SPENDING = {"requests": _COUNT, "cache": _CACHE, "cost_usd": _maybe(_NUMBER)}
_HEADING = {"id": _TEXT, "tenant": _TEXT, "threads": _list(_TEXT), "model": _maybe(_TEXT), "alerts": _ALERTS}
_NAMING = {"directory": _maybe(_TEXT), "request": _maybe(_TEXT), "updated_at": _maybe(_TEXT)}
_FIGURES = {**_SPENDING, "errors": _COUNT, "output_tokens": _maybe(_COUNT), "misses": _table(_COUNT)}
_SCHEMAS = {
    "State": _object(
        **_HEADING,
        **_SPENDING,
        thread=_maybe(_TEXT),
        step=_COUNT,
        goal=_maybe(_TEXT),
        constraints=_list(_TEXT),
        deadline=_maybe(_TEXT),
        tools=_table(_object(calls=_COUNT, failures=_COUNT)),
        pending=_list(_TEXT),
        errors=_ERRORS,
        checks=_CHECKS,
        files=_list(_TEXT),
        files_total=_COUNT,
        jobs=_JOBS,
        todos=_TODOS,
        slots=_SLOTS,
        flow=_maybe(_object(**_FLOW)),
        flows=_list(_object(**_FLOW, key={}, slots=_SLOTS)),
        environment=_table(_TEXT),
        block=_maybe(_TEXT),
        history=_list(_object(role=_TEXT, content=_TEXT)),
    ),
    "Page": _object(conversations=_list(_object(**_HEADING, **_NAMING, **_SPENDING)), next_offset=_maybe(_COUNT)),
    "Steps": _object(
        total=_COUNT,
        steps=_list(
            _object(
                step=_COUNT,
                at=_TEXT,
                status=_COUNT,
                rule=_maybe(_TEXT),
                cache=_CACHE,
                block=_maybe(_TEXT),
                miss=_maybe(_object(cause=_TEXT, place=_TEXT, hint=_TEXT)),
            )
        ),
    ),
    "Handoff": _object(
        id=_TEXT, form=_TEXT, text=_TEXT, goal=_maybe(_TEXT), slots=_SLOTS, todos=_TODOS, errors=_ERRORS
    ),
    "Stats": _object(
        **_FIGURES,
        requests_only_relayed=_COUNT,
        groups=_list(_object(key=_TEXT, **_NAMING, **_FIGURES)),
        holdout=_object(),
    ),
    "Tenants": _object(tenants=_list(_TEXT)),
    "Error": _object(error=_object(code=_TEXT, message=_TEXT, field=_maybe(_TEXT))),
}


def _json(name: str) -> Schema:
    return {"content": {"application/json": {"schema": _named(name)}}}


def _operation(summary: str, answer: str | None, **query: Schema) -> Schema:
    success = {"200": {"description": summary, **_json(answer)}} if answer else {"204": {"description": "Done"}}
    return {
        "summary": summary,
        "parameters": [{"name": name, "in": "query", "schema": of} for name, of in {"tenant": _TEXT, **query}.items()],
        "responses": success | {"default": {"description": "The cause, and the field if it has one", **_json("Error")}},
    }


def document() -> Schema:
    patch_schema = FactsPatch.model_json_schema(ref_template="#/components/schemas/{model}")
    patch = _operation("Write facts; 409 without an id, 412 on a stale If-Match, 422 on a bad field", "State")
    patch["parameters"].append({"name": "If-Match", "in": "header", "schema": _TEXT})
    patch["requestBody"] = {"required": True, **_json("Facts")}
    one = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": _TEXT}]}
    page = _operation("Newest first", "Page", limit=_COUNT, offset=_COUNT, prefix=_TEXT)
    state = _operation("A thread's state, by default the main one's, with an ETag", "State", thread=_TEXT)
    steps = _operation("A thread's requests, oldest first", "Steps", thread=_TEXT, limit=_COUNT)
    handoff = _operation("What the next step would be given", "Handoff", form={"enum": list(get_args(HandoffForm))})
    stats = _operation("Totals", "Stats", since=_TEXT, by={"enum": list(GROUPINGS)}, holdout={"enum": ["on", "off"]})
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentbar admin API", "version": version("agentbar")},
        "security": [{"token": []}],
        "paths": {
            "/admin/conversations": {"get": page},
            "/admin/conversations/{id}": one | {"get": state, "patch": patch, "delete": _operation("Erase it", None)},
            "/admin/conversations/{id}/steps": one | {"get": steps},
            "/admin/conversations/{id}/handoff": one | {"get": handoff},
            "/admin/stats": {"get": stats},
            "/admin/tenants": {"get": _operation("The tenants that this key opens", "Tenants")},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": _SCHEMAS | patch_schema.pop("$defs") | {"Facts": patch_schema},
        },
    }
