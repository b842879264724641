"""Who is admitted, where their requests go, and with which key."""

import hashlib

import pytest
from starlette.responses import RedirectResponse

from tests.operations.rigs import CHAT, OPENING, bearer, client_of
from tests.support.agent import DIALECTS
from tests.support.provider import StrictProvider

KEY_HEADERS = ("authorization", "x-api-key", "api-key")
LENDER = {"keys": ["acme-key"], "upstream_key": "lent-key"}
TENANTS = {
    "acme": {"keys": ["acme-key", "acme-next"], "admin_keys": ["acme-admin"], "upstream": "http://acme.test"},
    "globex": {"keys": ["sha256:" + hashlib.sha256(b"globex-key").hexdigest()], "upstream": "http://globex.test"},
    "open": {"upstream": "http://open.test"},
}


def keys_in(seen):
    return {name: seen.headers[name] for name in KEY_HEADERS if name in seen.headers}


@pytest.mark.parametrize(
    ("prefix", "headers", "tenant"),
    [
        ("", bearer("acme-key"), "acme"),
        ("", {"authorization": "bearer  acme-next"}, "acme"),
        ("", {"x-api-key": "globex-key"}, "globex"),
        ("", {"api-key": "acme-key"}, "acme"),
        ("", {"x-api-key": "placeholder", **bearer("acme-key")}, "acme"),
        ("/t/acme", bearer("acme-key"), "acme"),
        ("/t/open", {}, "open"),
        ("/t/open", bearer("their-own-provider-key"), "open"),
    ],
)
async def test_a_key_or_a_prefix_chooses_the_tenant(world, prefix, headers, tenant):
    w = world(top={"tenants": TENANTS})
    assert (await w.http.post(prefix + CHAT, json=OPENING, headers=headers)).status_code == 200
    assert (w.seen[0].headers["host"], w.seen[0].path) == (f"{tenant}.test", CHAT)
    assert keys_in(w.seen[0]) == headers


@pytest.mark.parametrize("path", [CHAT, "/v1/messages", "/v1/files"])
@pytest.mark.parametrize(
    ("prefix", "key"),
    [
        ("", None),
        ("", "unknown-key"),
        ("", "acme-admin"),
        ("", TENANTS["globex"]["keys"][0]),
        ("/t/acme", None),
        ("/t/acme", "globex-key"),
        ("/t/nobody", "acme-key"),
    ],
)
async def test_any_other_key_gets_401(world, prefix, key, path):
    w = world(top={"tenants": TENANTS})
    response = await w.http.post(prefix + path, json=OPENING, headers=bearer(key) if key else {})
    assert response.status_code == 401 and "API key" in response.json()["error"]["message"]
    assert not w.seen


async def test_keys_under_defaults_guard_the_only_tenant(world):
    w = world(keys=["the-key"])
    statuses = [(await w.http.post(CHAT, json=OPENING, headers=bearer(key))).status_code for key in ("no", "the-key")]
    assert statuses == [401, 200]


@pytest.mark.parametrize(
    ("dialect", "options", "sent"),
    [
        ("chat", {}, bearer("lent-key")),
        ("responses", {}, bearer("lent-key")),
        ("messages", {}, {"x-api-key": "lent-key"}),
        ("chat", {"upstream": "https://example.openai.azure.com/openai/v1"}, {"api-key": "lent-key"}),
        ("messages", {"upstream_key_header": "authorization"}, bearer("lent-key")),
    ],
)
async def test_an_upstream_key_goes_as_the_upstream_wants_it_and_the_tenants_never(world, dialect, options, sent):
    w = world(top={"tenants": {"acme": LENDER | options}})
    headers = bearer("acme-key") | {"x-api-key": "acme-key", "api-key": "acme-key"}
    await w.agent(dialect, headers=headers).user("Fix it").step()
    assert keys_in(w.seen[0]) == sent


@pytest.mark.parametrize(
    ("model", "host", "keys", "team"),
    [
        ("gpt-5", "upstream.test", bearer("lent-key"), "tenant's"),
        ("claude-x", "claude.test", bearer("route-key"), "route's"),
        ("beta-1", "upstream.test", bearer("lent-key"), "tenant's"),
        ("llama", "local.test", {}, "client's"),
    ],
)
async def test_a_route_sends_a_model_elsewhere_with_only_what_belongs_to_that_host(world, model, host, keys, team):
    routes = [
        {"models": "claude-*", "upstream": "http://claude.test", "upstream_key": "route-key"}
        | {"headers": {"X-Team": "route's"}},
        {"models": "beta-?", "upstream": "http://upstream.test/beta"},
        {"models": "*la*", "upstream": "http://local.test"},
    ]
    w = world(top={"tenants": {"acme": LENDER | {"routes": routes, "headers": {"x-team": "tenant's"}}}})
    for path in (CHAT, "/v1/embeddings"):
        await w.http.post(path, json=OPENING | {"model": model}, headers=bearer("acme-key") | {"x-team": "client's"})
    assert [(each.headers["host"], keys_in(each), each.headers["x-team"]) for each in w.seen] == [
        (host, keys, team)
    ] * 2


async def test_a_model_that_no_route_matches_is_refused_where_there_is_no_upstream(world):
    w = world(upstream=None, routes=[{"models": "claude-*", "upstream": "http://claude.test"}])
    response = await w.http.post(CHAT, json=OPENING)
    assert (response.status_code, response.json()["error"]["code"], w.seen) == (404, "no_route", [])


@pytest.mark.parametrize(
    ("method", "path", "status"),
    [
        ("GET", "/v1/models", None),
        ("GET", "/v1/models/gpt-5", None),
        ("POST", "/v1/embeddings", None),
        ("POST", "/v1/messages/count_tokens", None),
        ("POST", "/v1/moderations", None),
        ("GET", "/v1/batches/b1", None),
        ("POST", "/v1/batches/b1/cancel", 403),
        ("DELETE", "/v1/models/ft-1", 403),
        ("GET", "/v1/files", 403),
        ("GET", "/v1/responses/resp_1", 403),
        ("GET", "/v1/chat/completions", 403),
        ("GET", "/v1/models/%2e%2e/files", 400),
    ],
)
async def test_an_upstream_key_is_lent_only_to_some_routes(world, method, path, status):
    w = world(top={"tenants": {"acme": LENDER | {"allow_routes": ["/v1/moderations", "GET /v1/batches/*"]}}})
    response = await w.http.request(method, path, json=OPENING, headers=bearer("acme-key"))
    assert [keys_in(each) for each in w.seen] in (
        [[]] if status else [[bearer("lent-key")], [{"x-api-key": "lent-key"}]]
    )
    assert status in (None, response.status_code)


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_each_tenant_has_its_own_status_options(world, dialect):
    tenants = {"a": {"keys": ["a"], "constraints": ["Be brief"]}, "b": {"keys": ["b"], "mode": "observe"}}
    w = world(top={"tenants": tenants}, timezone="Asia/Tokyo", refresh="always")
    await w.agent(dialect, headers=bearer("a")).user("Fix it").step()
    assert "Be brief" in w.block and "17:00:00" in w.block
    await w.agent(dialect, headers=bearer("b")).user("Fix it").step()
    assert w.block is None


async def test_neither_a_redirect_nor_the_client_leads_to_another_host(serve, proxy_process):
    elsewhere, paths = StrictProvider(), []
    other = serve(elsewhere)
    address = other.removeprefix("http://")

    async def redirecting(scope, receive, send):
        paths.append(scope["path"])
        await RedirectResponse(other + CHAT)(scope, receive, send)

    proxy = proxy_process("--upstream", serve(redirecting) + "/base", "--store", "memory://")
    naming = {"host": address, "x-forwarded-host": address, "x-agentbar-upstream": other}
    targets = [CHAT, "/v1/files", f"/v1//{address}{CHAT}", f"/@{address}{CHAT}", f"/v1/{other}{CHAT}", other + CHAT]
    async with client_of(proxy.url) as http:
        for target in targets:
            response = await http.post("/", json=OPENING, headers=naming, extensions={"target": target.encode()})
            assert (response.status_code, response.headers.get("location")) == (307, other + CHAT), target
    assert not elsewhere.seen
    assert len(paths) == len(targets) and all(path.startswith("/base/") for path in paths)
