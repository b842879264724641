"""A client's key goes only to the vendor that it is for. No host is dialled: the simulator is the transport."""

import pytest

from tests.operations.rigs import CHAT, OPENING

ANTHROPIC = {"x-api-key": "a-key", "anthropic-version": "2023-06-01"}
BEARER = {"authorization": "Bearer a-key"}
GOOGLE = {"x-goog-api-key": "a-key"}
DEFAULT, ROUTED = "http://default.test", "http://routed.test"
OPENAI = "https://api.openai.com/v1"
REFUSALS = {"ambiguous_route": "cannot be told", "wrong_vendor": "another vendor's key"}


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def routed(upstream=ROUTED, **matching):
    return {"upstream": upstream, **matching}


def outcome(w, response):
    """The host that got the request, or the code of our refusal."""
    return (
        w.seen[-1].headers["host"]
        if w.seen
        else next(code for code, words in REFUSALS.items() if words in response.text)
    )


@pytest.mark.parametrize(
    ("upstream", "routes", "headers", "expected"),
    [
        (DEFAULT, [], ANTHROPIC, "default.test"),
        (DEFAULT, [routed(models="claude-*")], ANTHROPIC, "routed.test"),
        (DEFAULT, [routed(models="*sonnet*")], {"x-api-key": "a-key"}, "routed.test"),
        (DEFAULT, [routed(models="claude-*")], bearer("sk-ant-1"), "routed.test"),
        (DEFAULT, [routed(models="claude-*")], BEARER, "default.test"),
        (DEFAULT, [routed(models="gpt-*")], BEARER, "routed.test"),
        (DEFAULT, [routed(models="gpt-*")], ANTHROPIC, "default.test"),
        (DEFAULT, [routed(models="gemini-*")], GOOGLE, "routed.test"),
        (DEFAULT, [routed(dialect="messages")], ANTHROPIC, "routed.test"),
        (DEFAULT, [routed(dialect="messages")], BEARER, "default.test"),
        (DEFAULT, [routed(dialect="messages", models="alias")], ANTHROPIC, "routed.test"),
        (DEFAULT, [routed(models="*")], ANTHROPIC, "routed.test"),
        (DEFAULT, [routed(DEFAULT, models="alias")], ANTHROPIC, "default.test"),
        (DEFAULT, [routed("http://localhost:11434", models="llama*")], BEARER, "default.test"),
        (DEFAULT, [routed(models="alias")], {}, "default.test"),
        (DEFAULT, [routed(models="alias")], ANTHROPIC, "ambiguous_route"),
        (DEFAULT, [routed(models="alias")], BEARER, "ambiguous_route"),
        (OPENAI, [routed("https://api.anthropic.com", models="alias")], ANTHROPIC, "api.anthropic.com"),
        (OPENAI, [routed(models="deepseek-*")], BEARER, "ambiguous_route"),
        (OPENAI, [routed(models="deepseek-*")], bearer("sk-proj-1"), "api.openai.com"),
        (OPENAI, [routed(models="deepseek-*")], ANTHROPIC, "ambiguous_route"),
        ("https://api.anthropic.com", [routed(models="claude-haiku-*")], ANTHROPIC, "api.anthropic.com"),
        (None, [routed(models="claude-*")], BEARER, "ambiguous_route"),
    ],
)
async def test_a_request_without_a_model_follows_its_dialect_or_is_refused(world, upstream, routes, headers, expected):
    w = world(upstream=upstream, routes=routes)
    assert outcome(w, await w.http.get("/v1/models", headers=headers)) == expected


@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("/v1/messages", b"{broken", "application/json"),
        ("/v1/messages", b'{"model": 5, "messages": []}', "application/json"),
        ("/v1/messages/batches", b'{"requests": []}', "application/json"),
        ("/v1/files", b"--x--", "multipart/form-data; boundary=x"),
    ],
)
async def test_so_does_one_whose_model_cannot_be_read(world, path, body, kind):
    w = world(routes=[routed(models="claude-*")])
    hosts = []
    answer = w.provider.answer
    w.provider.answer = lambda _, headers, __: hosts.append(headers["host"]) or answer("/v1/models", headers, b"{}")
    await w.http.post(path, content=body, headers=ANTHROPIC | {"content-type": kind})
    assert hosts == ["routed.test"]


@pytest.mark.parametrize(
    ("dialect", "model", "host"),
    [("messages", "big", "routed.test"), ("messages", "small", "upstream.test"), ("chat", "big", "upstream.test")],
)
async def test_a_route_with_both_needs_both(world, dialect, model, host):
    w = world(routes=[routed(dialect="messages", models="big")])
    assert outcome(w, await w.agent(dialect, model=model).user("Hi").send()) == host


@pytest.mark.parametrize(("path", "headers"), [("/v1/messages", ANTHROPIC), (CHAT, bearer("sk-ant-1"))])
async def test_a_model_that_no_route_names_takes_no_key_to_another_vendor(world, path, headers):
    w = world(upstream=OPENAI, routes=[routed(models="claude-*")])
    assert outcome(w, await w.http.post(path, json=OPENING, headers=headers)) == "wrong_vendor"


@pytest.mark.parametrize(("headers", "host"), [(ANTHROPIC, "routed.test"), (BEARER, "upstream.test")])
async def test_a_tenant_that_lends_its_keys_is_never_in_doubt(world, headers, host):
    others = [routed("http://other.test", models=models) for models in ("alias", "deepseek-*", "text-embedding-*")]
    w = world(keys=["a-key"], upstream_key="lent", routes=[*others, routed(models="claude-*")])
    assert outcome(w, await w.http.get("/v1/models", headers=headers)) == host


@pytest.mark.parametrize("path", ["/v1/responses/resp_1", "/v1/files"])
async def test_what_a_vendor_stores_is_asked_of_the_default(world, path):
    w = world(upstream="https://api.openai.com/v1", routes=[{"models": "deepseek-*", "upstream": "https://other.test"}])
    hosts, sending = [], w.provider.handle_async_request
    w.provider.handle_async_request = lambda request: hosts.append(request.url.host) or sending(request)
    await w.http.get(path, headers={"authorization": "Bearer sk-plain"})
    assert hosts == ["api.openai.com"]
