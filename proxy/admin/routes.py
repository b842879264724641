"""Every route that is ours and not an upstream's."""

from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from proxy.admin import approvals, openapi
from proxy.admin.access import Access, AdminError
from proxy.admin.answers import Cause, Error, Tenants
from proxy.admin.budgets import budgets
from proxy.admin.conversations import Conversations
from proxy.admin.lists import Lists
from proxy.admin.queries import json_response
from proxy.admin.statistics import Statistics
from proxy.runtime import Runtime
from state_store import StoreError

_DASHBOARD = Path(__file__).with_name("dashboard")
# The page shows what tools and end users wrote, so nothing but our own files may run or load in it.
_PAGE_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "referrer-policy": "no-referrer",
    "cache-control": "no-cache",
}


def admin_app(runtime: Runtime, token: str | None) -> Starlette:
    access = Access(runtime, token)
    lists = Lists(runtime, access)
    conversations, one = Conversations(runtime, access), "/admin/conversations/{id:path}"

    async def healthy(request: Request) -> Response:
        return json_response({"status": "ok"})

    async def ready(request: Request) -> Response:
        # Not the store's health: requests go on without it, and every replica would leave the pool at once.
        return json_response({"status": "draining"}, 503) if runtime.draining else json_response({"status": "ok"})

    async def metrics(request: Request) -> Response:
        access.tenants(request, operator_only=True)
        runtime.stats.gather()
        return Response(runtime.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    async def tenants(request: Request) -> Response:
        return json_response(Tenants(tenants=list(access.tenants(request))))

    routes = [
        Route("/healthz", healthy),
        Route("/readyz", ready),
        Route("/metrics", metrics),
        Route("/", lambda request: RedirectResponse("admin/")),
        Route("/admin", lambda request: RedirectResponse("admin/")),
        Route("/admin/", lambda request: FileResponse(_DASHBOARD / "index.html", headers=_PAGE_HEADERS)),
        Mount("/admin/static", StaticFiles(directory=_DASHBOARD)),
        Route("/admin/openapi.json", lambda request: json_response(openapi.document())),
        Route("/admin/tenants", tenants),
        Route("/admin/labels", lists.labels),
        Route("/admin/approvals", partial(approvals.waiting, runtime, access)),
        Route("/admin/approvals/{id}", partial(approvals.decide, runtime, access), methods=["POST"]),
        Route("/admin/budgets", partial(budgets, runtime, access)),
        Route("/admin/stats", Statistics(runtime, access).stats),
        Route("/admin/conversations", lists.page),
        Route("/admin/conversations", lists.erase, methods=["DELETE"]),
        Route(one, conversations.get),
        Route(one, conversations.patch, methods=["PATCH"]),
        Route(one, conversations.erase, methods=["DELETE"]),
    ]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys((AdminError, StoreError, HTTPException), _explain))


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = AdminError(error.status_code, "no_such_route", f"{error.detail}; see /admin/openapi.json")
    elif not isinstance(error, AdminError):
        error = AdminError(503, "store_unavailable", str(error))
    body = Error(error=Cause(code=error.code, message=str(error), field=error.field))
    return json_response(body, error.status, {"www-authenticate": "Bearer"} if error.status == 401 else None)
