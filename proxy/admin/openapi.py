"""The admin API's OpenAPI document."""

from importlib.metadata import version
from typing import get_args

from injectors.options import HandoffForm
from proxy.admin.lists import CAUSES
from proxy.admin.schemas import COUNT, SCHEMAS, TEXT, Schema, named
from proxy.admin.statistics import GROUPINGS
from proxy.conversations.facts import FactsPatch

_MOMENT = TEXT | {"description": "An ISO time, epoch seconds, or a duration before now such as 24h"}
_LABEL = TEXT | {"description": "NAME:VALUE"}


def _json(name: str) -> Schema:
    return {"content": {"application/json": {"schema": named(name)}}}


def _operation(summary: str, answer: str | None, **query: Schema) -> Schema:
    success = {"200": {"description": summary, **_json(answer)}} if answer else {"204": {"description": "Done"}}
    return {
        "summary": summary,
        "parameters": [{"name": name, "in": "query", "schema": of} for name, of in {"tenant": TEXT, **query}.items()],
        "responses": success | {"default": {"description": "The cause, and the field if it has one", **_json("Error")}},
    }


def _page() -> Schema:
    return _operation(
        "The conversations that meet every filter, newest first",
        "Page",
        limit=COUNT,
        offset=COUNT,
        label={"type": "array", "items": _LABEL},
        alert={"enum": ["open"]},
        cause={"enum": list(CAUSES)},
        q=TEXT | {"description": "Part of an id"},
        prefix=TEXT,
        since=_MOMENT,
        until=_MOMENT,
    )


def _state() -> Schema:
    state = _operation("A thread's state, by default the main one's, with an ETag", "State", thread=TEXT)
    state["parameters"].append({"name": "If-None-Match", "in": "header", "schema": TEXT})
    state["responses"]["304"] = {"description": "Nothing has changed since that ETag"}
    return state


def _stats() -> Schema:
    stats = _operation(
        "Totals",
        "Stats",
        since=_MOMENT,
        until=_MOMENT,
        by={"anyOf": [{"enum": list(GROUPINGS)}, TEXT | {"pattern": "^label:"}]},
        format={"enum": ["json", "csv"]},
        holdout={"enum": ["on", "off"]},
    )
    stats["responses"]["200"]["content"]["text/csv"] = {"schema": TEXT}
    return stats


def document() -> Schema:
    patch_schema = FactsPatch.model_json_schema(ref_template="#/components/schemas/{model}")
    patch = _operation("Write facts; 409 without an id, 412 on a stale If-Match, 422 on a bad field", "State")
    patch["parameters"].append({"name": "If-Match", "in": "header", "schema": TEXT})
    patch["requestBody"] = {"required": True, **_json("Facts")}
    one = {"parameters": [{"name": "id", "in": "path", "required": True, "schema": TEXT}]}
    erase = _operation("Erase every conversation of one label, and its own totals", "Erased", label=_LABEL)
    steps = _operation("A thread's requests, oldest first", "Steps", thread=TEXT, limit=COUNT, offset=COUNT, step=COUNT)
    handoff = _operation("What the next step would be given", "Handoff", form={"enum": list(get_args(HandoffForm))})
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentbar admin API", "version": version("agentbar")},
        "security": [{"token": []}],
        "paths": {
            "/admin/conversations": {"get": _page(), "delete": erase},
            "/admin/conversations/{id}": one
            | {"get": _state(), "patch": patch, "delete": _operation("Erase it", None)},
            "/admin/conversations/{id}/steps": one | {"get": steps},
            "/admin/conversations/{id}/handoff": one | {"get": handoff},
            "/admin/labels": {"get": _operation("The names of the labels that the tenant keeps", "Labels")},
            "/admin/stats": {"get": _stats()},
            "/admin/tenants": {"get": _operation("The tenants that this key opens", "Tenants")},
        },
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": SCHEMAS | patch_schema.pop("$defs") | {"Facts": patch_schema},
        },
    }
