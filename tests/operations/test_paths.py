"""Each SDK's path reaches the upstream as that expects it, and what we only relay is counted."""

import httpx
import pytest

from proxy.admission.paths import upstream_urls
from proxy.admission.routes import route_of
from proxy.simulator.replies import Say
from tests.operations.rigs import OPENING

AZURE, GOOGLE = "https://x.openai.azure.com", "https://generativelanguage.googleapis.com"
VERTEX = "https://us-east5-aiplatform.googleapis.com"
PLACE = "/projects/p/locations/l/publishers"
SIGNED = {"authorization": "AWS4-HMAC-SHA256 Credential=dummy/20270115/us-east-1/bedrock/aws4_request, Signature=0"}
NOT_FOUND = {"status_code": 404, "json": {"error": {"message": "no such path"}}}


@pytest.mark.parametrize(
    ("base", "path", "sent", "read_as"),
    [
        (AZURE, "/openai/deployments/d/chat/completions", None, "chat"),
        (f"{AZURE}/openai", "/openai/deployments/d/chat/completions", None, "chat"),
        (AZURE, "/openai/responses", None, "responses"),
        (f"{AZURE}/openai/v1", "/openai/v1/responses", None, "responses"),
        (f"{AZURE}/openai/v1", "/v1/responses", "/openai/v1/responses", "responses"),
        (AZURE, "/anthropic/v1/messages", None, "messages"),
        ("https://api.groq.com", "/openai/v1/chat/completions", None, "chat"),
        ("https://openrouter.ai", "/api/v1/chat/completions", None, "chat"),
        ("https://api.githubcopilot.com", "/chat/completions", None, "chat"),
        ("https://api.githubcopilot.com", "/v1/chat/completions", "/chat/completions", "chat"),
        ("https://api.githubcopilot.com", "/v1/messages", None, "messages"),
        ("https://api.openai.com", "/chat/completions", "/v1/chat/completions", "chat"),
        ("https://chatgpt.com", "/backend-api/codex/responses", None, "responses"),
        ("https://chatgpt.com/backend-api/codex", "/backend-api/codex/responses", None, "responses"),
        ("https://chatgpt.com/backend-api/codex", "/v1/responses", "/backend-api/codex/responses", "responses"),
        (GOOGLE, "/v1beta/models/m:generateContent", None, "gemini"),
        (GOOGLE, "/v1/models/m:streamGenerateContent", None, "gemini"),
        (f"{GOOGLE}/v1beta", "/v1beta/models/m:countTokens", None, "gemini"),
        (f"{GOOGLE}/v1beta", "/models/m:generateContent", "/v1beta/models/m:generateContent", "gemini"),
        (f"{GOOGLE}/v1beta", "/v1/models/m:generateContent", "/v1beta/models/m:generateContent", "gemini"),
        (f"{GOOGLE}/v1beta/openai/", "/v1beta/openai/chat/completions", None, "chat"),
        (
            "https://gateway.test/gemini",
            "/v1/models/m:generateContent",
            "/gemini/v1/models/m:generateContent",
            "gemini",
        ),
        (VERTEX, f"/v1beta1{PLACE}/google/models/m:generateContent", None, "gemini"),
        (VERTEX, "/v1/projects/p/locations/l/endpoints/7:generateContent", None, "gemini"),
        (VERTEX, "/v1/projects/p/locations/l/endpoints/openapi/chat/completions", None, "chat"),
        (f"{VERTEX}/v1", f"/v1{PLACE}/anthropic/models/m:rawPredict", None, "messages"),
        (VERTEX, f"/v1{PLACE}/mistralai/models/m:rawPredict", None, None),
        (GOOGLE, "/upload/v1beta/files", None, None),
        ("https://cloudcode-pa.googleapis.com", "/v1internal:generateContent", None, None),
        ("http://localhost:11434", "/api/chat", None, None),
        ("http://localhost:8080", "/completions", "/v1/completions", None),
        ("https://bedrock-runtime.us-east-1.amazonaws.com", "/model/a%2Fb/invoke", None, None),
        ("https://api.cohere.com", "/v2/chat", None, None),
        ("https://api.openai.com/v1", "/v1/threads/t/messages", None, None),
        ("https://gateway.test/api/team", "/api/chat", "/api/team/api/chat", None),
    ],
)
def test_the_first_path_tried(base, path, sent, read_as):
    route = route_of("POST", path, False)
    assert httpx.URL(upstream_urls(base, route)[0]).raw_path.decode() == (sent or path)
    assert (None if route.purpose == "relay" else route.dialect.name) == read_as


def answering_only_at(w, wanted, otherwise):
    """Gives the list of the paths that are asked for."""
    asked, answer = [], w.provider.handle_async_request

    async def handle(request):
        asked.append(request.url.path)
        return await answer(request) if request.url.path == wanted else httpx.Response(**otherwise)

    w.provider.handle_async_request = handle
    return asked


@pytest.mark.parametrize(
    "otherwise",
    [
        NOT_FOUND,
        {"status_code": 403, "json": {"message": "Missing Authentication Token"}},
        {"status_code": 200, "html": "<html>Home</html>"},
        {"status_code": 200, "json": {"error": "Unexpected endpoint or method."}},
    ],
)
async def test_a_bare_path_that_is_not_found_goes_under_v1_from_then_on(world, otherwise):
    w = world(refresh="always")
    asked = answering_only_at(w, "/v1/chat/completions", otherwise)
    agent = w.agent().user("Fix it")
    for _ in range(2):
        assert (await agent.send(path="/chat/completions", keep=False)).status_code == 200
    assert asked == ["/chat/completions", "/v1/chat/completions", "/v1/chat/completions"] and w.block


async def test_a_servers_own_route_is_found_beside_v1(world):
    w = world()
    asked = answering_only_at(w, "/props", NOT_FOUND)
    await w.http.get("/props")
    assert asked == ["/v1/props", "/props"]


@pytest.mark.parametrize("wanted", ["/chat/completions", "/v1/chat/completions"])
@pytest.mark.parametrize("status", [401, 429])
async def test_the_client_hears_the_error_of_the_path_that_exists(world, wanted, status):
    w = world()
    answering_only_at(w, wanted, NOT_FOUND)
    response = await w.agent().user("Fix it").send(Say("The cause", status=status), path="/chat/completions")
    assert response.status_code == status and "The cause" in response.text


@pytest.mark.parametrize(
    ("path", "model"),
    [
        ("/api/chat", "m"),
        ("/api/generate", "m"),
        ("/v1/completions", "m"),
        ("/v1internal:streamGenerateContent", "m"),
        ("/model/anthropic.claude/converse-stream", "anthropic.claude"),
    ],
)
async def test_model_traffic_that_is_only_relayed_is_counted_and_logged(world, caplog, path, model):
    w, body = world(provider={"strict": False}), OPENING | {"model": "m"}
    caplog.set_level("INFO", "agentbar.requests")
    response = await w.http.post(path, json=body)
    await w.http.post("/v1/embeddings", json=body)
    assert response.headers["x-agentbar-result"] == "skipped; reason=relay_only" and w.seen[0].body == body
    stats, line = await w.get("stats"), caplog.records[0].fields
    assert (stats["requests"], stats["requests_only_relayed"], stats["errors"]) == (2, 1, 0)
    assert (line["result"], line["reasons"], line["model"]) == ("skipped", ["relay_only"], model)


async def test_a_signed_request_goes_on_untouched(world):
    w = world()
    agent = w.agent("messages", headers=SIGNED).user("Fix it")
    await agent.send(keep=False)
    assert w.seen[0].body == agent.body() and w.seen[0].headers["authorization"] == SIGNED["authorization"]
    assert agent.result == "skipped; reason=signed" and (await w.get("stats"))["requests_only_relayed"] == 1


@pytest.mark.parametrize(
    ("complaint", "told"),
    [
        ("The request signature we calculated does not match the signature you provided.", "AWS_BEARER_TOKEN_BEDROCK"),
        ("You do not have access to the model.", "You do not have access"),
    ],
)
async def test_a_refused_signature_is_explained(world, complaint, told):
    w = world()
    w.provider.script = lambda seen: Say(complaint, status=403)
    response = await w.http.post("/model/m/invoke", json=OPENING, headers=SIGNED)
    assert response.status_code == 403 and told in response.text and len(w.seen) == 1
