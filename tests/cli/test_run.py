"""`agentbar run`: where requests go, what the command is left with, and what is said afterwards."""

import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import pytest

from proxy.simulator.replies import Say, ToolUse
from tests.support.provider import StrictProvider
from tests.support.servers import COMMAND, accepts, run_command, scratch_variables

POST = """
import json, os, subprocess, sys, urllib.request
def post(variable, path, body, **headers):
    headers |= {"content-type": "application/json"}
    request = urllib.request.Request(os.environ[variable] + path, json.dumps(body).encode(), headers)
    return json.load(urllib.request.urlopen(request))
"""
AGENT = """
messages = [{"role": "system", "content": "Working directory: /srv/app"}, {"role": "user", "content": sys.argv[1]}]
tools = [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
for _ in range(int(sys.argv[2])):
    body = {"model": "any-model", "messages": messages, "tools": tools}
    reply = post("OPENAI_BASE_URL", "/chat/completions", body, **{"x-conversation-id": sys.argv[1]})
    messages.append(message := reply["choices"][0]["message"])
    red = "FAILED test_a.py::test_add - assert 1 == 2\\n1 failed in 0.01s\\nExit code: 1"
    messages.append({"role": "tool", "tool_call_id": message["tool_calls"][0]["id"], "content": red})
subprocess.run([sys.executable, "-m", "proxy.cli", "show", "--line"])
"""


def python(source, *arguments):
    return ["--", sys.executable, "-c", POST + source, *arguments]


def test_each_vendor_gets_its_own_traffic_at_the_path_that_it_had(vendors, tmp_path):
    providers, variables = vendors
    (config := tmp_path / "serve.toml").write_text(f'[defaults]\nupstream = "{variables["OPENAI_BASE_URL"]}"\n')
    source = """
said = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
post("OPENAI_BASE_URL", "/chat/completions", said, authorization="Bearer one")
post("ANTHROPIC_BASE_URL", "/v1/messages", said, authorization="Bearer sk-ant-oat-two")
post("ANTHROPIC_BASE_URL", "/v1/completions", {"model": "m", "prompt": "Hi"} | said)
asked = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
post("GOOGLE_GEMINI_BASE_URL", "/v1beta/models/m:generateContent", asked, authorization="Bearer three")
print(os.environ["OPENAI_BASE_URL"])
"""
    result = run_command(tmp_path, "run", "--config", config, *python(source), **variables)
    assert result.returncode == 0, result.stderr
    assert [(each.seen[0].path, each.seen[0].headers["authorization"]) for each in providers.values()] == [
        ("/gateway/v1/chat/completions", "Bearer one"),
        ("/anthropic/v1/messages", "Bearer sk-ant-oat-two"),
        ("/v1beta/models/m:generateContent", "Bearer three"),
    ]
    assert [len(each.seen) for each in providers.values()] == [1, 2, 1]
    assert not accepts(urlsplit(result.stdout.strip()).port)
    for text in ("does not use: upstream", "3 steps", "only relayed, and got no block: 1"):
        assert text in result.stderr
    assert "dashboard" not in result.stderr and "{" not in result.stderr


def test_runs_at_once_share_a_store_and_each_sums_up_its_own(vendors, tmp_path):
    providers, variables = vendors
    providers["OPENAI_BASE_URL"].script = lambda seen: Say(calls=[ToolUse("bash", {"command": "pytest -q"})])
    prices = "[defaults.prices.any-model]\ninput = 300\noutput = 15\n"
    (config := tmp_path / "my.toml").write_text(f'store = "sqlite:///{tmp_path}/state.db"\n{prices}')

    def run(name, steps, mode):
        agent = python(AGENT, name, steps)
        return run_command(tmp_path, "run", "--config", config, *agent, AGENTBAR_MODE=mode, **variables)

    with ThreadPoolExecutor() as pool:
        long, short = pool.map(run, ("long", "short"), (5, 2), ("append", "replace"))
    listed = json.loads(run_command(tmp_path, "list", "--config", config, "--json").stdout)["conversations"]
    rows = {row["id"]: row for row in listed}
    for result, name, steps in ((long, "long", 5), (short, "short", 2)):
        row = rows[name]
        assert f"{steps} steps, cost ${row['cost_usd']:.4f}, hit rate {row['cache']['hit_rate']:.1%}" in result.stderr
        assert f"red check: pytest -q failed at step {steps - 1} (test_add)" in result.stderr
        assert result.stdout.startswith(f"step {steps + 1} | red: pytest -q")
    assert "alerts: " in long.stderr and "no alerts" in short.stderr
    assert f"resume it with: agentbar run --config {config} -- COMMAND" in long.stderr and "resume" not in short.stderr
    quiet = run("short", 1, "replace").stderr
    assert "1 step, " in quiet and "no block was added" in quiet and "no block was added" not in long.stderr


def test_the_summary_names_a_setting_that_could_do_nothing(vendors, tmp_path):
    (config := tmp_path / "my.toml").write_text('store = "memory://"\n[defaults]\ncache_markers = "add"')
    vendors[0]["OPENAI_BASE_URL"].script = lambda seen: Say(calls=[ToolUse("bash", {})])
    said = run_command(tmp_path, "run", "--config", config, *python(AGENT, "idle", 2), **vendors[1]).stderr
    assert '`cache_markers = "add"` did nothing for 2 requests' in said


def test_input_output_descriptors_and_status_are_the_commands(vendors, tmp_path):
    (tmp_path / "proxy.py").write_text("raise SystemExit('a module of the project was run')")
    (script := tmp_path / "no-first-line").write_text('cat; echo "$@" >/dev/fd/$1; yes | head -1; exit 7')
    script.chmod(0o755)
    with (tmp_path / "out").open("w") as extra:
        command = [sys.executable, "-P", *COMMAND[1:], "run", "./no-first-line", str(extra.fileno()), "--help", "--"]
        options = {"env": scratch_variables(tmp_path, **vendors[1]), "cwd": tmp_path, "pass_fds": [extra.fileno()]}
        result = subprocess.run(command, input=b"\xff\0in", capture_output=True, **options)
    assert (result.returncode, result.stdout) == (7, b"\xff\0iny\n")
    assert (tmp_path / "out").read_text().endswith(" --help --\n")
    assert result.stderr == b"agentbar: no model request was seen, so none got a block\n"


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (["--", "no-such-agent"], 127, "no-such-agent: command not found"),
        (["--", "./plain"], 126, "./plain: permission denied"),
        (["--", "/"], 126, "is a directory"),
        (["--config", "plain", "--", "echo", "ran"], 1, "colour"),
        (["--store", "sqlite:///plain", "--", "echo", "ran"], 1, "is corrupt"),
        (["--log", "no/where", "--", "echo", "ran"], 1, "cannot write the log"),
        ([], 2, "COMMAND"),
    ],
)
def test_what_cannot_start_is_named(vendors, tmp_path, arguments, status, cause):
    (tmp_path / "plain").write_text("colour = 1\n" + "#\n" * 100)
    result = run_command(tmp_path, "run", *arguments, **vendors[1])
    assert (result.returncode, result.stdout) == (status, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


@pytest.mark.parametrize("login", ['{"auth_mode": "chatgpt"}', '{"OPENAI_API_KEY": "k"}'])
def test_a_header_chooses_between_two_upstreams_of_one_port(serve, tmp_path, vendors, login):
    (tmp_path / "auth.json").write_text(login)
    providers, variables = vendors
    launcher = """
import os, sys
from proxy.launch.clients import codex
from proxy.cli import main
codex.OPENAI = os.environ["OPENAI_BASE_URL"]
codex._CHATGPT = os.environ["GOOGLE_GEMINI_BASE_URL"] + "/backend-api/codex"
main()
"""
    source = """
os.environ["BASE"] = json.loads(sys.argv[2].partition("=")[2])
post("BASE", "/responses", {"model": "m", "input": "Hi"})
post("BASE", "/responses", {"model": "m", "input": "Hi"}, **{"ChatGPT-Account-ID": "a1"})
"""
    (codex := tmp_path / "codex").write_text(f"#!{sys.executable}\n{POST}{source}")
    codex.chmod(0o755)
    command = [sys.executable, "-c", launcher, "run", "--log", "log", "./codex"]
    subprocess.run(command, env=scratch_variables(tmp_path, CODEX_HOME=".", **variables), cwd=tmp_path, check=True)
    paths = [[seen.path for seen in each.seen] for each in providers.values()]
    assert paths == [["/gateway/v1/responses"], [], ["/backend-api/codex/responses"]]
    assert [json.loads(line)["status"] for line in (tmp_path / "log").read_text().splitlines()] == [200, 200]


@pytest.mark.parametrize(
    ("base", "written"),
    [
        ("/mistral", "/v1/chat/completions"),
        ("/api/paas/v4", "/chat/completions"),
        ("/team/v1", "/messages"),
        ("/v1/messages", ""),  # LiteLLM takes the endpoint's whole URL as a base.
        ("/team/v1/chat/completions", ""),
    ],
)
def test_the_upstream_gets_the_path_that_the_program_wrote(serve, tmp_path, vendors, base, written):
    provider = StrictProvider()
    variables = vendors[1] | {"OPENAI_BASE_URL": serve(provider) + base}
    source = """
said = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]}
post("OPENAI_BASE_URL", sys.argv[1], said, **{"x-conversation-id": "c", "x-agentbar-facts": '{"goal": "Greet"}'})
"""
    result = run_command(tmp_path, "run", *python(source, written), **variables)
    assert [seen.path for seen in provider.seen] == [base + written], result.stderr
    assert "<agent_status>" in json.dumps(provider.seen[0].body)


def test_requests_leave_by_the_company_proxy_in_claude_codes_settings(tmp_path, vendors):
    source = """
os.environ |= json.load(open("settings.json"))["env"]
try:
    post("ANTHROPIC_BASE_URL", "/v1/messages", {"model": "m", "max_tokens": 9, "messages": []})
except OSError as error:
    print(error.read())
"""
    (claude := tmp_path / "claude").write_text(f"#!{sys.executable}\n{POST}{source}")
    claude.chmod(0o755)
    variables = vendors[1] | {"ANTHROPIC_BASE_URL": "https://vendor.test", "CLAUDE_CONFIG_DIR": "."}
    with socket.create_server(("127.0.0.1", 0)) as company, ThreadPoolExecutor() as pool:
        company.settimeout(60)
        proxy = f"http://127.0.0.1:{company.getsockname()[1]}"
        (tmp_path / "settings.json").write_text(json.dumps({"env": {"HTTP_PROXY": proxy}}))
        pool.submit(run_command, tmp_path, "run", claude, **variables)
        with company.accept()[0] as connection:
            heard = connection.recv(100)
            connection.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
    assert heard.startswith(b"CONNECT vendor.test:443 ")


def test_a_run_whose_requests_were_all_refused_says_why(vendors, tmp_path):
    (config := tmp_path / "my.toml").write_text("[defaults]\nbudget = { steps = 1 }\n")
    vendors[0]["OPENAI_BASE_URL"].script = lambda seen: Say(calls=[ToolUse("bash", {"command": "pytest -q"})])
    for _ in range(2):
        result = run_command(tmp_path, "run", "--config", config, *python(AGENT, "spent", 4), **vendors[1])
    assert "agentbar: 1 request got an error: the conversation's budget is used up" in result.stderr
    assert "no model request" not in result.stderr


def test_claude_codes_billing_line_is_no_change_of_its_system_prompt(vendors, tmp_path):
    source = """
messages = []
for step in range(3):
    billing = f"x-anthropic-billing-header: cc_version=2.1.1.a; cc_entrypoint=cli; cch=0000{step}; cc_turn={step};"
    system = [{"type": "text", "text": text} for text in (billing, "Be brief. " * 2000)]
    messages.append({"role": "user", "content": "Go on."})
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "system": system, "messages": messages}
    reply = post("ANTHROPIC_BASE_URL", "/v1/messages", body, **{"x-conversation-id": "c"})
    messages.append({"role": "assistant", "content": reply["content"]})
"""
    assert "3 steps" in run_command(tmp_path, "run", *python(source), **vendors[1]).stderr
    assert "system_changed" not in run_command(tmp_path, "stats").stdout
    assert "cch=00002" in vendors[0]["ANTHROPIC_BASE_URL"].seen[2].body["system"][0]["text"]
