"""`/metrics`, the log line, and figures that are summed across real processes."""

import json
from collections import Counter

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from proxy.simulator.replies import Say, ToolUse
from tests.accounting.upstream import report_usage
from tests.support.agent import PATHS, Agent
from tests.support.provider import StrictProvider
from tests.support.servers import wait_for
from tests.support.world import ADMIN


def samples(response):
    assert response.status_code == 200
    return [sample for family in text_string_to_metric_families(response.text) for sample in family.samples]


def summed(response, name, **labels):
    wanted = [each for each in samples(response) if each.name == f"agentbar_{name}"]
    return sum(each.value for each in wanted if labels.items() <= each.labels.items())


def post(proxy, number):
    body = Agent(None, "chat").user(f"Task {number}").body()
    assert httpx.post(proxy.url + PATHS["chat"], json=body, timeout=60).status_code == 200


async def test_metrics_agree_with_stats(world):
    w = world(prices={"*": {"input": 3, "output": 15}})
    agent = w.agent().user("Find it " * 100)
    for _ in range(4):
        await agent.step("read", {}, "Error: no such file")
    metrics, stats = await w.http.get("/metrics", headers=ADMIN), await w.get("stats")
    assert summed(metrics, "requests_total", tenant="default", model="any-model", mode="replace") == 4
    assert summed(metrics, "response_seconds_count", status="2xx") == 4
    for kind in ("input", "read"):
        assert summed(metrics, "tokens_total", kind=kind) == stats["cache"][f"{kind}_tokens"] > 0
    assert summed(metrics, "cost_usd_total") == pytest.approx(stats["cost_usd"])
    assert summed(metrics, "cache_misses_total", cause="first_request") == 1
    assert summed(metrics, "alerts_total", kind="failing") == stats["alerts"]["failing"]


async def test_what_is_not_reported_has_no_series(world):
    w = world()
    report_usage(w, {"usage": {"prompt_tokens": 5}})
    await w.agent().user("Hi").send()
    found = samples(await w.http.get("/metrics", headers=ADMIN))
    assert [each.labels["kind"] for each in found if each.name == "agentbar_tokens_total"] == ["input"]
    assert not any(each.name == "agentbar_cost_usd_total" for each in found)


async def test_clients_cannot_add_series_without_bound(world):
    w, sizes = world(prices={"*": {"input": 1, "output": 1}}), []
    for number in range(150):
        name = f"name-{number}"
        await w.agent(id=name, model=name, tools=[name]).user("Hi").send(Say(calls=[ToolUse(name, {})]))
        await w.agent(model=f"refused-{number}").user("Hi").send(Say("No such model", status=404))
        await w.http.get(f"/t/{name}/v1/{name}")
        if number in (109, 149):
            sizes.append(len(samples(metrics := await w.http.get("/metrics", headers=ADMIN))))
    assert sizes[0] == sizes[1] and "refused-" not in metrics.text
    assert (summed(metrics, "requests_total"), summed(metrics, "requests_total", model="other")) == (300, 200)


async def test_metrics_need_the_operators_token(world):
    w = world(top={"tenants": {"acme": {"admin_keys": ["acme-admin"]}}})
    assert (await w.http.get("/metrics")).status_code == 401
    assert (await w.http.get("/metrics", headers={"authorization": "Bearer acme-admin"})).status_code == 403


def test_every_scrape_of_two_workers_sums_both(serve, proxy_process, tmp_path):
    provider = StrictProvider()
    variables = {"TMPDIR": str(tmp_path)}
    proxy = proxy_process("--upstream", serve(provider), "--workers", 2, variables=variables)

    def both_have_served():
        post(proxy, len(provider.seen))
        files = tmp_path.glob("agentbar-metrics-*/counter_*")  # Each worker has its own.
        return sum(b"agentbar_requests_total" in file.read_bytes() for file in files) == 2

    wait_for(both_have_served, "both workers to serve a request")
    tokens = sum(seen.tokens.input for seen in provider.seen)
    wait_for(lambda: summed(proxy.get("/metrics"), "tokens_total", kind="input") == tokens, "the metrics to add up")
    wait_for(lambda: proxy.get("/admin/stats").json()["cache"]["input_tokens"] == tokens, "the stats to add up")
    assert {summed(proxy.get("/metrics"), "requests_total") for _ in range(10)} == {len(provider.seen)}


@pytest.mark.parametrize("kind", ["sqlite", "redis"])
def test_stats_are_summed_across_replicas(serve, proxy_process, tmp_path, request, kind):
    provider = StrictProvider()
    store = request.getfixturevalue("redis_server").url if kind == "redis" else f"sqlite:///{tmp_path}/state.db"
    upstream = serve(provider)
    first, second = (proxy_process("--upstream", upstream, "--store", store) for _ in range(2))
    for number, proxy in enumerate([first, second, first, second, second]):
        post(proxy, number)
    for proxy in (first, second):
        wait_for(lambda proxy=proxy: proxy.get("/admin/stats").json()["requests"] == 5, "the stats to add up")
    second.kill()
    cache = first.get("/admin/stats").json()["cache"]
    assert cache["input_tokens"] == sum(seen.tokens.input for seen in provider.seen)
    assert cache["read_tokens"] == sum(seen.tokens.read for seen in provider.seen)


def test_one_log_line_a_request_with_no_content_and_no_key(serve, proxy_process):
    says = [
        Say("private-reply", [ToolUse("private_tool", {"a": "private-argument"})]),
        Say("private-error", status=500),
    ]
    provider = StrictProvider(lambda seen: says.pop(0) if says else Say("private-reply"))
    proxy = proxy_process("--upstream", serve(provider), "--store", "memory://")
    headers = {"authorization": "Bearer private-key", "x-api-key": "private-key", "x-conversation-id": "c1"}
    body = Agent(None, "chat", system="private-system", tools=["private_tool"]).user("private-request").body()
    with httpx.Client(base_url=proxy.url, headers=headers, params={"key": "private-key"}, timeout=60) as client:
        client.post(PATHS["chat"], json=body)
        client.post(PATHS["chat"], json=body)
        client.post(PATHS["chat"], content=b'{"messages": private-broken')
        client.post(PATHS["chat"], json=body, headers={"x-agentbar-facts": "private-facts"})
        client.get("/v1/files/private-file")

    def lines():
        found = [json.loads(line) for line in proxy.log.splitlines() if line.startswith("{") and line.endswith("}")]
        return [line for line in found if line["message"] == "request"]

    wait_for(lambda: len(lines()) >= 5, "the log")
    assert "private" not in proxy.log
    assert Counter(line["purpose"] for line in lines()) == {"generate": 4, "relay": 1}
    first, failed = lines()[:2]
    expected = {"tenant": "default", "conversation": "c1", "step": 1, "model": "any-model", "mode": "replace"}
    assert first.items() >= (expected | {"status": 200, "result": "skipped", "miss": "first_request"}).items()
    assert (first["usage"][0]["input"], failed["status"], failed["usage"]) == (provider.seen[0].tokens.input, 500, [])
