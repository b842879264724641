"""What the commands send to a running proxy, and what they make of its answers."""

import json
import time

import httpx
import pytest

from proxy.cli import admin_client
from proxy.cli.tables import print_json
from proxy.failure import CommandError


@pytest.fixture
def admin(monkeypatch):
    monkeypatch.setenv("AGENTBAR_ADMIN_TOKEN", "a-token")
    with admin_client.admin_at(None, None, "http://proxy.test/v1/", None) as admin:
        yield admin


def test_the_token_and_the_query_are_sent(respx_mock, admin):
    route = respx_mock.get("http://proxy.test/admin/stats").respond(json={"requests": 1})
    assert admin.ask("stats", {"by": "label:user", "since": None}) == {"requests": 1}
    sent = route.calls.last.request
    assert (dict(sent.url.params), sent.headers["authorization"]) == ({"by": "label:user"}, "Bearer a-token")


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (httpx.ConnectError("refused"), "no proxy answers at http://proxy.test"),
        (httpx.Response(404, json={"error": {"message": "pass ?tenant= with one of a"}}), "pass --tenant with one"),
        (httpx.Response(401), "refused the admin token"),
        (httpx.Response(503, json={"error": {"message": "the store is locked"}}), "the store is locked"),
        (httpx.Response(502, text="<h1>Bad Gateway</h1>"), "answered 502; is it agentbar"),
        (httpx.Response(200, text="<h1>Sign in</h1>"), "answered 200; is it agentbar"),
    ],
)
def test_a_failure_names_its_cause(respx_mock, admin, answer, message):
    respx_mock.get(host="proxy.test").side_effect = [answer]
    with pytest.raises(CommandError, match=message):
        admin.ask("stats", {})


def test_a_slow_report_is_waited_for_with_a_word(respx_mock, admin, monkeypatch, capsys):
    said = []

    def slowly(request):
        for _ in range(6000):
            said.append(capsys.readouterr())
            if said[-1].err:
                break
            time.sleep(0.01)
        return httpx.Response(200, json={"limit": request.extensions["timeout"]["read"]})

    monkeypatch.setattr(admin_client, "_QUIET_SECONDS", 0)
    respx_mock.get(host="proxy.test").side_effect = slowly
    assert admin.ask("conversations", {"alert": "open"}) == {"limit": None}
    assert "still waiting" in said[-1].err and not any(each.out for each in said)


def test_one_conversation_is_not_waited_for_without_end(respx_mock, admin):
    admin.seconds = 60
    respx_mock.get(host="proxy.test").side_effect = httpx.ReadTimeout("slow")
    with pytest.raises(CommandError, match="took over 60 s"):
        admin.ask("conversations/c1", {})


@pytest.mark.parametrize("value", ["plain", "caf\u00e9 \x9b2J", "\ud83d", 2**70, 0.1])
def test_printed_json_is_exact_and_ascii(value, capsys):
    print_json({"slot": [value]})
    text = capsys.readouterr().out
    assert text.isascii() and json.loads(text) == {"slot": [value]}
