"""The admin API's OpenAPI document."""

from importlib.metadata import version
from typing import Any, get_args

from msgspec.json import schema_components

from injectors.options import HandoffForm
from proxy.admin.answers import (
    Budgets,
    Decided,
    Erased,
    Error,
    Handoff,
    Labels,
    Page,
    State,
    Stats,
    Steps,
    Tenants,
    Waiting,
)
from proxy.admin.approvals import Decision
from proxy.admin.lists import CAUSES
from proxy.admin.statistics import GROUPINGS
from proxy.conversations.facts import FactsPatch

Schema = dict[str, Any]

_ANSWERS = (State, Page, Steps, Handoff, Stats, Budgets, Waiting, Decision, Decided, Erased, Tenants, Labels, Error)
_COMPONENTS = "#/components/schemas/"
_TEXT: Schema = {"type": "string"}
_COUNT: Schema = {"type": "integer"}
_MOMENT = _TEXT | {"description": "An ISO time, epoch seconds, or a duration before now such as 24h"}
_LABEL = _TEXT | {"description": "NAME:VALUE"}


def _json(name: str) -> Schema:
    return {"content": {"application/json": {"schema": {"$ref": _COMPONENTS + name}}}}


def _operation(summary: str, answer: type | None, **query: Schema) -> Schema:
    success: Schema = {"204": {"description": "Done"}}
    if answer:
        success = {"200": {"description": summary, **_json(answer.__name__)}}
    return {
        "summary": summary,
        "parameters": [{"name": name, "in": "query", "schema": of} for name, of in {"tenant": _TEXT, **query}.items()],
        "responses": success | {"default": {"description": "The cause, and the field if it has one", **_json("Error")}},
    }


def _page() -> Schema:
    return _operation(
        "The conversations that meet every filter, newest first",
        Page,
        limit=_COUNT,
        offset=_COUNT,
        label={"type": "array", "items": _LABEL},
        alert={"enum": ["open"]},
        cause={"enum": list(CAUSES)},
        rule=_TEXT,
        month=_TEXT | {"description": "Such as 2027-01"},
        q=_TEXT | {"description": "Part of an id"},
        prefix=_TEXT,
        since=_MOMENT,
        until=_MOMENT,
    )


def _state() -> Schema:
    state = _operation("A thread's state, by default the main one's, with an ETag", State, thread=_TEXT)
    state["parameters"].append({"name": "If-None-Match", "in": "header", "schema": _TEXT})
    state["responses"]["304"] = {"description": "Nothing has changed since that ETag"}
    return state


def _stats() -> Schema:
    stats = _operation(
        "Totals",
        Stats,
        since=_MOMENT,
        until=_MOMENT,
        by={"anyOf": [{"enum": list(GROUPINGS)}, _TEXT | {"pattern": "^label:"}]},
        format={"enum": ["json", "csv"]},
        holdout={"enum": ["on", "off"]},
    )
    stats["responses"]["200"]["content"]["text/csv"] = {"schema": _TEXT}
    return stats


def document() -> Schema:
    _, answers = schema_components(_ANSWERS, ref_template=_COMPONENTS + "{name}")
    patch_schema = FactsPatch.model_json_schema(ref_template=_COMPONENTS + "{model}")
    patch = _operation("Write facts; 409 without an id, 412 on a stale If-Match, 422 on a bad field", State)
    patch["parameters"].append({"name": "If-Match", "in": "header", "schema": _TEXT})
    patch["requestBody"] = {"required": True, **_json("Facts")}
    one = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": _TEXT}]}
    erase = _operation("Erase every conversation of one label, and its own totals", Erased, label=_LABEL)
    steps = _operation(
        "A thread's requests, oldest first",
        Steps,
        thread=_TEXT,
        limit=_COUNT,
        offset=_COUNT,
        step=_COUNT,
        which={"enum": ["first", "last"]},
    )
    handoff = _operation("What the next step would be given", Handoff, form={"enum": list(get_args(HandoffForm))})
    decide = _operation("Let that very call through once, or decline it; 409 once it is used or declined", Decided)
    decide["requestBody"] = {"required": True, **_json("Decision")}
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentbar admin API", "version": version("agentbar")},
        "security": [{"token": []}],
        "paths": {
            "/admin/approvals": {"get": _operation("The calls that wait for a person, oldest first", Waiting)},
            "/admin/approvals/{id}": one | {"post": decide},
            "/admin/budgets": {"get": _operation("What is used of the tenant's budgets", Budgets, limit=_COUNT)},
            "/admin/conversations": {"get": _page(), "delete": erase},
            "/admin/conversations/{id}": one
            | {"get": _state(), "patch": patch, "delete": _operation("Erase it", None)},
            "/admin/conversations/{id}/steps": one | {"get": steps},
            "/admin/conversations/{id}/handoff": one | {"get": handoff},
            "/admin/labels": {"get": _operation("The names of the labels that the tenant keeps", Labels)},
            "/admin/stats": {"get": _stats()},
            "/admin/tenants": {"get": _operation("The tenants that this key opens", Tenants)},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": answers | patch_schema.pop("$defs") | {"Facts": patch_schema},
        },
    }
