"""Signatures, retries, and receivers that are dead or slow."""

import asyncio
import base64

import httpx
import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from proxy.cli import tables
from proxy.monitoring import webhooks
from tests.monitoring.receivers import SECRET, URL, delivered
from tests.operations.rigs import PATIENT, metric, remote, write_config
from tests.support.agent import Agent
from tests.support.provider import StrictProvider
from tests.support.servers import dead_port, wait_for
from tests.support.world import ADMIN


async def alert(agent):
    agent.user("Go")
    for _ in range(4):
        await agent.step("read", {})


async def counted(w, outcome):
    exposed = (await w.http.get("/metrics", headers=ADMIN)).text
    return float(exposed.partition(f'agentbar_webhooks_total{{outcome="{outcome}",tenant="default"}} ')[2].split()[0])


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (SECRET, SECRET),
        (SECRET.removeprefix("whsec_"), SECRET),
        (SECRET.rstrip("="), SECRET.removeprefix("whsec_")),
        ("a-plain-secret", "a-plain-secret"),
        ("a-plain-secret", b"a-plain-secret"),
        ("short", b"short"),
    ],
)
async def test_the_standardwebhooks_library_verifies_it(hooked, oncall, ours, theirs):
    await alert((w := hooked(webhooks=[{"url": URL, "secret": ours}])).agent())
    await delivered(w)
    body, headers = oncall.calls.last.request.content, dict(oncall.calls.last.request.headers)
    assert Webhook(theirs).verify(body, headers)["type"] == "alert"
    with pytest.raises(WebhookVerificationError):
        Webhook(theirs).verify(body + b" ", headers)


async def test_a_password_in_the_url_is_sent_as_basic_authentication(hooked, respx_mock):
    route = respx_mock.post(host="oncall.test")
    await alert((w := hooked(webhooks=[{"url": "https://ann:word@oncall.test/"}])).agent())
    await delivered(w)
    headers = route.calls.last.request.headers
    assert headers["authorization"] == f"Basic {base64.b64encode(b'ann:word').decode()}"
    assert "webhook-signature" not in headers


async def test_a_passing_failure_is_tried_again_under_the_same_id(hooked, oncall):
    oncall.side_effect = [httpx.ConnectError("down"), httpx.Response(503), httpx.Response(429), httpx.Response(200)]
    await alert((w := hooked()).agent())
    await delivered(w)
    assert oncall.call_count == 4 and len({call.request.headers["webhook-id"] for call in oncall.calls}) == 1
    assert (await counted(w, "delivered"), await counted(w, "failed")) == (1, 0)
    assert (await w.get("stats"))["webhook_failures"] == 0


@pytest.mark.parametrize(("status", "tries"), [(500, 5), (404, 1), (307, 1)])
async def test_a_failure_is_counted_and_logged_without_the_url(hooked, oncall, status, tries, caplog, capsys):
    oncall.respond(status, headers={"location": "https://elsewhere.test/"})
    await alert((w := hooked()).agent(id="c1"))
    await delivered(w)
    assert (oncall.call_count, await counted(w, "failed")) == (tries, 1)
    stats = await w.get("stats", by="model")
    assert [(each["requests"], each["webhook_failures"]) for each in (stats, *stats["groups"])] == [(4, 1)] * 2
    (line,) = [each for each in caplog.records if each.levelname == "WARNING"]
    assert line.getMessage() == f"a webhook to https://oncall.test was not delivered: status {status}"
    assert line.fields["conversation"] == "c1"
    tables.print_stats(stats)
    assert "not delivered: 1" in capsys.readouterr().out


async def test_a_dead_receiver_fails_no_request(hooked):
    await alert((w := hooked(webhooks=[{"url": f"http://127.0.0.1:{dead_port()}/"}])).agent())
    await delivered(w)
    assert await counted(w, "failed") == 1


async def test_a_silent_receiver_is_given_up(hooked, receiver, monkeypatch, caplog):
    monkeypatch.setattr(webhooks, "_TRY_SECONDS", 0.05)
    receiver.answers.clear()
    await alert((w := hooked(webhooks=[{"url": receiver.url}])).agent())
    await delivered(w)
    assert await counted(w, "failed") == 1 and "no answer" in caplog.text


async def test_a_slow_receiver_fills_only_its_own_queue(hooked, receiver, respx_mock, oncall, monkeypatch):
    respx_mock.route(host="127.0.0.1").pass_through()
    monkeypatch.setattr(webhooks, "_MAX_WAITING", 6)
    monkeypatch.setattr(webhooks, "_TRY_SECONDS", 600)
    receiver.answers.clear()
    w = hooked(webhooks=[{"url": receiver.url}, {"url": URL}])
    for number in range(1, 9):
        await alert(w.agent(id=f"c{number}"))
        await asyncio.to_thread(wait_for, lambda sent=number: oncall.call_count == sent)
    assert await counted(w, "dropped") == 2
    receiver.answers.set()
    await delivered(w)
    assert (len(receiver.requests), await counted(w, "delivered")) == (6, 6 + 8)


async def test_a_stop_gives_what_waits_one_last_try(hooked, oncall, monkeypatch):
    monkeypatch.setattr(webhooks, "_RETRY_PAUSES", (3600,))
    monkeypatch.setattr(webhooks, "_DRAIN_SECONDS", 60)
    oncall.side_effect = [httpx.Response(503), httpx.Response(200)]
    await alert((w := hooked()).agent())
    await asyncio.to_thread(wait_for, lambda: oncall.called)
    await w.runtime.webhooks.close()
    assert (oncall.call_count, await counted(w, "delivered")) == (2, 1)


async def test_serve_sends_them_and_a_stop_counts_what_is_left(receiver, serve, proxy_process, tmp_path):
    provider, hook = StrictProvider(), {"url": receiver.url, "secret": "env:HOOK_SECRET"}
    defaults = {"upstream": serve(provider), "webhooks": [hook]}
    config = {"store": f"sqlite:///{tmp_path}/state.db", **PATIENT, "defaults": defaults}
    file = write_config(tmp_path / "agentbar.toml", config)
    variables = {"HOOK_SECRET": SECRET, "HTTP_PROXY": f"http://127.0.0.1:{dead_port()}"}
    proxy = proxy_process("--config", file, variables=variables)
    await alert(Agent(remote(proxy.url, provider), "chat", id="c1"))
    wait_for(lambda: metric(proxy, "agentbar_webhooks_total", outcome="delivered") == 1, "the delivery")
    assert Webhook(SECRET).verify(*receiver.requests[0])["data"]["conversation"] == "c1"
    receiver.answers.clear()
    await alert(Agent(remote(proxy.url, provider), "chat", id="c2"))
    proxy.process.terminate()
    proxy.process.wait()
    assert "was not delivered: the proxy stopped first" in proxy.log
    proxy.start()
    assert proxy.get("/admin/stats").json()["webhook_failures"] == 1
