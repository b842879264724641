"""The admin API's routes that need a key. The router and the OpenAPI document are both made of this one table."""

from collections.abc import Awaitable, Callable
from importlib.metadata import version
from inspect import getdoc

from msgspec.json import schema_components

from proxy.admin import answers, approvals, budgets, conversations, lists, statistics
from proxy.admin.access import AdminRequest
from proxy.admin.parameters import (
    BudgetsQuery,
    HandoffQuery,
    LabelQuery,
    PageQuery,
    Query,
    StatsQuery,
    StepsQuery,
    ThreadQuery,
)
from proxy.conversations.facts import FactsPatch
from proxy.wire.slices import Json

Handler = Callable[[AdminRequest], Awaitable[object]]

_COMPONENTS = "#/components/schemas/"
_ONE = "/admin/conversations/{id}"
_TEXT = {"type": "string"}

ENDPOINTS: list[tuple[str, str, Handler, type[Query], type | None]] = [
    ("get", "/admin/approvals", approvals.waiting, Query, answers.Waiting),
    ("post", "/admin/approvals/{id}", approvals.decide, Query, answers.Decided),
    ("get", "/admin/budgets", budgets.budgets, BudgetsQuery, answers.Budgets),
    ("get", "/admin/conversations", lists.page, PageQuery, answers.Page),
    ("delete", "/admin/conversations", lists.erase_label, LabelQuery, answers.Erased),
    ("get", f"{_ONE}/steps", conversations.steps, StepsQuery, answers.Steps),
    ("get", f"{_ONE}/handoff", conversations.handoff, HandoffQuery, answers.Handoff),
    ("get", _ONE, conversations.state, ThreadQuery, answers.State),
    ("patch", _ONE, conversations.patch, Query, answers.State),
    ("delete", _ONE, conversations.delete, Query, None),
    ("get", "/admin/labels", lists.labels, Query, answers.Labels),
    ("get", "/admin/stats", statistics.stats, StatsQuery, answers.Stats),
    ("get", "/admin/tenants", lists.tenants, Query, answers.Tenants),
]
"""The method, the path, the handler, its parameters and its answer. The handler's docstring opens with a summary."""


def document() -> Json:
    paths: Json = {}
    for method, path, handler, query, answer in ENDPOINTS:
        in_path = [{"name": "id", "in": "path", "required": True, "schema": _TEXT}] if "{id}" in path else []
        paths.setdefault(path, {"parameters": in_path})[method] = _operation(handler, query, answer)
    paths[_ONE]["get"]["parameters"].append({"name": "If-None-Match", "in": "header", "schema": _TEXT})
    paths[_ONE]["get"]["responses"]["304"] = {"description": "Nothing has changed since that ETag"}
    paths[_ONE]["patch"]["parameters"].append({"name": "If-Match", "in": "header", "schema": _TEXT})
    paths[_ONE]["patch"]["requestBody"] = {"required": True, **_json("Facts")}
    paths["/admin/approvals/{id}"]["post"]["requestBody"] = {"required": True, **_json("Decision")}
    paths["/admin/stats"]["get"]["responses"]["200"]["content"]["text/csv"] = {"schema": _TEXT}
    types = [answers.Error, approvals.Decision, *(answer for *_, answer in ENDPOINTS if answer)]
    _, schemas = schema_components(types, ref_template=_COMPONENTS + "{name}")
    facts = FactsPatch.model_json_schema(ref_template=_COMPONENTS + "{model}")
    return {
        "openapi": "3.1.0",
        "info": {"title": "agentbar admin API", "version": version("agentbar")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas | facts.pop("$defs") | {"Facts": facts},
        },
    }


def _operation(handler: Handler, query: type[Query], answer: type | None) -> Json:
    summary, parameters = (getdoc(handler) or "").partition("\n")[0], query.model_json_schema()["properties"]
    success = (
        {"200": {"description": summary, **_json(answer.__name__)}} if answer else {"204": {"description": "Done"}}
    )
    return {
        "summary": summary,
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in parameters.items()],
        "responses": success | {"default": {"description": "The cause, and the field if it has one", **_json("Error")}},
    }


def _json(name: str) -> Json:
    return {"content": {"application/json": {"schema": {"$ref": _COMPONENTS + name}}}}
