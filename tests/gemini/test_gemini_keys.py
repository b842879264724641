"""Google's two ways to send a key."""

import pytest

from tests.support.agent import PATHS

PATH = PATHS["gemini"]
BODY = {"contents": [{"parts": [{"text": "Hi"}]}]}
CLAUDE = "/v1/projects/p/locations/l/publishers/anthropic/models/claude-x:rawPredict"
both_ways = pytest.mark.parametrize(("query", "headers"), [("&key=ours", {}), ("", {"x-goog-api-key": "ours"})])


@both_ways
async def test_a_tenants_key_admits_and_gives_way_to_the_lent_one(world, caplog, query, headers):
    w = world(keys=["ours"], upstream_key="lent-key")
    caplog.set_level("INFO", "agentbar.requests")
    assert (await w.http.post(f"{PATH}?alt=json{query}", json=BODY, headers=headers)).status_code == 200
    assert (w.seen[0].query, w.seen[0].headers["x-goog-api-key"]) == ("alt=json", "lent-key")
    assert "ours" not in str(caplog.records[0].fields)


@both_ways
async def test_an_unknown_key_is_refused_in_googles_words(world, query, headers):
    w = world(keys=["another"])
    error = (await w.http.post(f"{PATH}?alt=json{query}", json=BODY, headers=headers)).json()["error"]
    assert (error["code"], error["status"], w.seen) == (401, "UNAUTHENTICATED", [])


@both_ways
async def test_a_clients_own_key_is_passed_on(world, query, headers):
    w = world()
    await w.http.post(f"{PATH}?alt=json{query}", json=BODY, headers=headers)
    assert (w.seen[0].query, w.seen[0].headers.get("x-goog-api-key")) == (
        f"alt=json{query}",
        headers.get("x-goog-api-key"),
    )


@pytest.mark.parametrize(("path", "headers"), [(f"{PATH}?key=plain", {}), (CLAUDE, {"authorization": "Bearer plain"})])
async def test_it_goes_to_no_other_vendor(world, path, headers):
    routes = [{"dialect": "messages", "upstream": "https://api.anthropic.com"}]
    w = world(upstream="https://api.openai.com/v1", routes=routes)
    response = await w.http.post(path, json=BODY, headers=headers)
    assert "another vendor's key" in response.text and not w.seen


async def test_a_route_matches_the_model_in_the_path(world):
    w = world(routes=[{"dialect": "gemini", "models": "gemini-3*", "upstream": "http://routed.test"}])
    for model in ("gemini-3-pro", "gemini-2.5-pro"):
        await w.agent("gemini", model=model).user("Hi").send()
    assert [seen.headers["host"] for seen in w.seen] == ["routed.test", "upstream.test"]


@pytest.mark.parametrize(
    ("method", "path", "is_lent"), [("GET", "/v1beta/models", True), ("GET", "/v1beta/files", False)]
)
async def test_a_key_is_not_lent_for_what_google_stores(world, method, path, is_lent):
    w = world(keys=["ours"], upstream_key="lent-key")
    await w.http.request(method, f"{path}?key=ours")
    assert [seen.headers["x-goog-api-key"] for seen in w.seen] == ["lent-key"] * is_lent
