"""Nothing crosses between tenants, and no key is kept or shown."""

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.operations.rigs import CHAT, OPENING, PATIENT, bearer, hang_up, remote, write_config
from tests.support.agent import DIALECTS, Agent
from tests.support.provider import StrictProvider
from tests.support.servers import dead_port
from tests.support.stored import everything_at
from tests.support.world import TOKEN, blocks_in

TENANTS = {name: {"keys": [f"{name}-key"], "admin_keys": [f"{name}-admin"]} for name in ("acme", "globex")}
OF_ONE = [("GET", f"conversations/c1{rest}") for rest in ("", "/steps", "/handoff?form=full")]
OF_ONE += [("PATCH", "conversations/c1"), ("DELETE", "conversations/c1")]
ROUTES = [*OF_ONE, ("GET", "conversations"), ("GET", "stats?by=conversation"), ("GET", "stats?by=tenant")]
PRIVATE = "only acme knows this"


@pytest.fixture
def w(world, shared_store):
    return world(top={"tenants": TENANTS, "store": shared_store, **PATIENT}, mode="append", refresh="always")


async def acme_at_work(w, dialect="chat", id="c1"):
    headers = bearer("acme-key") | {"x-agentbar-facts": f'{{"goal": "{PRIVATE}"}}'}
    agent = w.agent(dialect, id=id, headers=headers).user("Fix it")
    for _ in range(2):
        await agent.step(thinking="Hmm.")
    assert PRIVATE in w.block
    return agent


async def as_admin(w, key, method, path, tenant=None):
    path += ("&" if "?" in path else "?") + f"tenant={tenant}" if tenant else ""
    return await w.admin(method, path, headers=bearer(key), json={"goal": "changed"} if method == "PATCH" else None)


@pytest.mark.parametrize("id", ["c1", None])
@pytest.mark.parametrize("dialect", DIALECTS)
async def test_one_id_and_one_history_bring_nothing_of_another_tenant(w, dialect, id):
    acme = await acme_at_work(w, dialect, id)
    before = await w.get(f"conversations/{acme.id}", tenant="acme")
    naming = {"x-agentbar-parent": acme.id, "x-conversation-id": id} if id else {}
    globex, first = acme.fork(headers=bearer("globex-key") | naming), len(w.seen)
    counting = {"responses": "/v1/responses/input_tokens", "messages": "/v1/messages/count_tokens"}
    if dialect in counting:
        assert (await w.http.post(counting[dialect], json=globex.body(), headers=globex.headers)).is_success
    await globex.step("bash")
    assert len(blocks_in(w.seen[-1])) == 1 and "tools: read 2" in w.block
    await globex.step("bash")
    assert not any(PRIVATE in str(seen.body) for seen in w.seen[first:])
    assert await w.get(f"conversations/{acme.id}", tenant="acme") == before


async def test_the_id_of_another_tenants_response_leads_nowhere(w):
    acme = await acme_at_work(w, "responses")
    result = acme.history[-1]
    globex = w.agent("responses", headers=bearer("globex-key"), previous_response_id=acme.reply["id"])
    globex.history = [result]
    assert (await globex.send()).status_code == 200
    assert globex.id != "c1" and PRIVATE not in str(w.seen[-1].body)


async def test_an_admin_key_opens_its_own_tenant_alone(w):
    await acme_at_work(w)
    before = await w.get("conversations/c1", tenant="acme")
    for method, path in OF_ONE[:3] + OF_ONE[4:]:
        assert (await as_admin(w, "globex-admin", method, path)).status_code == 404
    await w.agent(id="c1", headers=bearer("globex-key")).user("Fix it").step()
    assert (await as_admin(w, "globex-admin", "GET", "stats")).json()["requests"] == 1
    for method, path in ROUTES:
        assert (await as_admin(w, "globex-admin", method, path, tenant="acme")).status_code == 403
        own = await as_admin(w, "globex-admin", method, path)
        assert own.is_success and "acme" not in own.text
    assert (await as_admin(w, "globex-admin", "GET", "tenants")).json() == {"tenants": ["globex"]}
    assert (await w.http.get("/metrics", headers=bearer("globex-admin"))).status_code == 403
    assert (await as_admin(w, "acme-admin", "GET", "conversations/c1")).json() == before


@pytest.mark.parametrize("key", ["acme-key", "unknown"])
async def test_an_inference_key_opens_no_admin_route(world, key):
    await acme_at_work(w := world(top={"tenants": TENANTS}))
    for method, path in [*ROUTES, ("GET", "tenants")]:
        assert (await as_admin(w, key, method, path, tenant="acme")).status_code == 401
    assert (await w.http.get("/metrics", headers=bearer(key))).status_code == 401


async def test_no_key_appears_in_logs_the_store_metrics_or_errors(serve, proxy_process, shared_store, tmp_path):
    provider = StrictProvider()
    lending = {"upstream_key": "env:LENT", "headers": {"x-org": "SECRET-header"}, "requests_per_minute": 1000}
    tenants = {
        "acme": {"keys": ["SECRET-acme"], "admin_keys": ["SECRET-admin"], "keep_history": 10, **lending},
        "down": {"keys": ["SECRET-down"], "upstream": f"http://127.0.0.1:{dead_port()}/v1?key=SECRET-query", **lending},
        "open": {},
    }
    config = {"store": shared_store, **PATIENT, "defaults": {"upstream": serve(provider)}, "tenants": tenants}
    file = write_config(tmp_path / "agentbar.toml", config)
    proxy = proxy_process("--config", file, variables={"LENT": "SECRET-lent"})
    there = remote(proxy.url, provider)
    agent = Agent(there, "messages", id="c1", headers={"x-api-key": "SECRET-acme"}, stream=True).user("Fix it")
    answers = [await agent.step(), await agent.send(Say("Overloaded", status=529), keep=False)]
    answers += [await agent.send(Say(calls=[ToolUse("read", {})]))]
    asked = [(CHAT, "SECRET-down"), (CHAT, "SECRET-wrong"), ("/v1/files", "SECRET-acme")]
    for path, key in [*asked, (f"/t/open{CHAT}?key=SECRET-own", "SECRET-own")]:
        answers.append(await there.http.post(path, json=OPENING, headers=bearer(key)))
    for path, key in [("conversations/c1", "SECRET-admin"), ("stats?by=model", TOKEN), ("stats", "SECRET-wrong")]:
        answers.append(await there.http.get(f"/admin/{path}", headers=bearer(key)))
    assert [each.status_code for each in answers] == [200, 529, 200, 502, 401, 403, 200, 200, 200, 401]
    hang_up(proxy)
    write_config(file, config | {"tenants": {"a": {"keys": "SECRET-a", "key": "SECRET-b", "upstream": "SECRET-c"}}})
    proxy.wait_for_log("stays in force")
    shown = [f"{each.headers.raw} {each.text}" for each in (*answers, proxy.get("/metrics"))]
    proxy.kill()
    stored = b"".join(each.read_bytes() for each in [*tmp_path.glob("state.db*"), *tmp_path.glob("appendonlydir/*")])
    stored += (await everything_at(shared_store)).encode()
    assert b"Fix it" in stored and "SECRET-lent" in str(provider.seen[0].headers)
    for text in (*shown, proxy.log, stored.decode("latin-1")):
        assert "SECRET" not in text and TOKEN not in text
