"""No text of a client's reaches a terminal as its codes."""

import re

import httpx

from tests.support.agent import PATHS, Agent
from tests.support.provider import StrictProvider
from tests.support.servers import run_command

CODES = "m\x1b]0;title\x07\x9b2J\u202e"
CONTROL = re.compile("[\x07\x1b\x9b\u202e]")


def test_every_form_of_every_report_and_the_log_hold_only_text(serve, proxy_process, tmp_path):
    proxy = proxy_process("--upstream", serve(StrictProvider()), variables={"AGENTBAR_ADMIN_TOKEN": None})
    body = Agent(None, "chat").user(CODES).body() | {"model": CODES}
    httpx.post(proxy.url + PATHS["chat"], json=body, headers={"x-conversation-id": "c1"}, timeout=60)
    by_model = ("stats", "--by", "model")
    for arguments in by_model, (*by_model, "--csv"), (*by_model, "--json"), ("list",), ("show", "c1"):
        shown = run_command(tmp_path, *arguments, "--url", proxy.url, AGENTBAR_ADMIN_TOKEN=None).stdout
        assert "0;title" in shown and not CONTROL.search(shown), arguments
    assert "0;title" in proxy.log and not CONTROL.search(proxy.log)


def test_an_error_that_names_a_file_holds_only_text(tmp_path):
    said = run_command(tmp_path, "check", "--config", CODES).stderr
    assert "0;title" in said and not CONTROL.search(said)
