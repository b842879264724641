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

from proxy.admin.access import AdminError, AdminRequest, generated_token
from proxy.admin.answers import Cause, Error, json_response
from proxy.admin.openapi import ENDPOINTS, Handler, document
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
    token = token or generated_token(runtime.settings)

    async def with_key(handler: Handler, request: Request) -> Response:
        answer = await handler(AdminRequest(request, runtime, token))
        return answer if isinstance(answer, Response) else json_response(answer)

    async def healthy(request: Request) -> Response:
        return json_response({"status": "ok"})

    async def ready(request: Request) -> Response:
        # Not the store's health: requests go on without it, and every replica would leave the pool at once.
        return json_response({"status": "draining"}, 503) if runtime.draining else json_response({"status": "ok"})

    routes = [
        Route("/healthz", healthy),
        Route("/readyz", ready),
        Route("/metrics", partial(with_key, _metrics)),
        Route("/", lambda request: RedirectResponse("admin/")),
        Route("/admin", lambda request: RedirectResponse("admin/")),
        Route("/admin/", lambda request: FileResponse(_DASHBOARD / "index.html", headers=_PAGE_HEADERS)),
        Mount("/admin/static", StaticFiles(directory=_DASHBOARD)),
        Route("/admin/openapi.json", lambda request: json_response(document())),
    ]
    for method, path, handler, *_ in ENDPOINTS:
        routes.append(Route(path.replace("{id}", "{id:path}"), partial(with_key, handler), methods=[method]))
    return Starlette(routes=routes, exception_handlers=dict.fromkeys((AdminError, StoreError, HTTPException), _explain))


async def _metrics(request: AdminRequest) -> Response:
    if not request.is_operator:
        raise AdminError(403, "forbidden", "this route shows every tenant, and needs the admin token")
    request.runtime.stats.gather()
    return Response(request.runtime.metrics.exposition(), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        error = AdminError(error.status_code, "no_such_route", f"{error.detail}; see /admin/openapi.json")
    elif not isinstance(error, AdminError):
        error = AdminError(503, "store_unavailable", str(error))
    body = Error(error=Cause(code=error.code, message=str(error), field=error.field))
    return json_response(body, error.status, {"www-authenticate": "Bearer"} if error.status == 401 else None)
