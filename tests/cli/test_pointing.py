"""Where each client's traffic is sent, going by its variables and files. Nothing is started, and nothing sent."""

import json
import re
from pathlib import Path

import pytest

from proxy.launch.base_urls import point
from proxy.launch.machine import LocalMachine


class Outcome:
    """What the command is given, with each of our addresses written as `via(UPSTREAM)`."""

    def __init__(self, pointed, machine):
        self.notes, self.resume, self.ports = " ".join(pointed.notes), pointed.resume, machine.ports
        self._upstreams = {
            machine.through(port.upstream, port.with_header or None): port.upstream for port in self.ports
        }
        self.command = [self._plain(word) for word in pointed.command]
        self.variables = {name: self._plain(value) for name, value in pointed.variables.items()}

    def read(self, path):
        return self._plain(Path(path).read_text())

    def _plain(self, text):
        return re.sub(r'http://127.0.0.1:\d+[^"]*', lambda found: f"via({self._upstreams[found[0]]})", text)


@pytest.fixture
def pointed(tmp_path, stack):
    def make(command, files=None, **variables):
        texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in (files or {}).items()}
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        stack.callback((machine := LocalMachine(tmp_path)).close)
        outcome = Outcome(point(command.split(), variables, tmp_path / "app", tmp_path / "home", machine), machine)
        assert {name: (tmp_path / name).read_text() for name in texts} == texts
        return outcome

    return make


def test_a_variable_leads_where_it_led_else_to_the_vendor(pointed):
    assert pointed(
        "python app.py", OPENAI_API_BASE="https://a.test/v1", HTTPS_PROXY="corp:1", NO_PROXY="x"
    ).variables == {
        "OPENAI_BASE_URL": "via(https://a.test/v1)",
        "OPENAI_API_BASE": "via(https://a.test/v1)",
        "ANTHROPIC_BASE_URL": "via(https://api.anthropic.com)",
        "GOOGLE_GEMINI_BASE_URL": "via(https://generativelanguage.googleapis.com)",
        "HTTPS_PROXY": "corp:1",
        "NO_PROXY": "x,127.0.0.1",
        "no_proxy": "x,127.0.0.1",
    }


@pytest.mark.parametrize(
    ("files", "variables"),
    [({"app/.env": "export OPENAI_BASE_URL='https://a.test'"}, {}), ({}, {"AZURE_OPENAI_ENDPOINT": "https://a.test"})],
)
def test_a_variable_that_would_take_another_vendors_key_to_openai_stays_unset(pointed, files, variables):
    outcome = pointed("node app.js", files, **variables)
    assert "OPENAI_BASE_URL" not in outcome.variables and "OPENAI_BASE_URL is left alone" in outcome.notes


@pytest.mark.parametrize("url", ["https://me:secret@a.test/v1", "a.test:80", "http://a.test:port"])
def test_a_url_that_we_cannot_stand_in_for_is_kept(pointed, url):
    assert pointed("app", OPENAI_BASE_URL=url).variables["OPENAI_BASE_URL"] == url


def test_claude_codes_settings_win_over_the_variable_and_its_flag_is_kept(pointed):
    files = {"home/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://own.test"}}}
    outcome = pointed(
        'npx -y @anthropic-ai/claude-code@2 --settings={"model":"m"}', files, ANTHROPIC_BASE_URL="http://v"
    )
    assert outcome.command[3:-1] == ["--settings"] and outcome.resume[2:] == [outcome.command[2], "--resume", "{id}"]
    assert json.loads(outcome.read(outcome.command[-1])) == {
        "model": "m",
        "env": {"ANTHROPIC_BASE_URL": "via(https://own.test)"},
    }


def test_a_project_that_claude_code_does_not_trust_yet_gets_no_key_through_us(pointed, tmp_path):
    files = {"app/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://project.test"}}}
    outcome = pointed("claude", files)
    assert outcome.command == ["claude"] and "once Claude Code trusts it" in outcome.notes
    files["home/.claude.json"] = {"projects": {str(tmp_path / "app"): {"hasTrustDialogAccepted": True}}}
    assert "via(https://project.test)" in (outcome := pointed("claude", files)).read(outcome.command[-1])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("exec go", '-c openai_base_url="via(https://api.openai.com/v1)" exec go'),
        ("-p work", '-c model_providers.corp.base_url="via(https://corp.test/v1)" -p work'),
        (
            "exec -c model_provider=corp go",
            'exec -c model_provider=corp -c model_providers.corp.base_url="via(https://corp.test/v1)" go',
        ),
        ("-c openai_base_url=http://b", '-c openai_base_url=http://b -c openai_base_url="via(http://b)"'),
        ("-c model_provider=ollama", "-c model_provider=ollama"),
    ],
)
def test_codex_keeps_its_provider(pointed, given, expected):
    config = '[model_providers.corp]\nbase_url = "https://corp.test/v1"\n[profiles.work]\nmodel_provider = "corp"'
    assert " ".join(pointed(f"/bin/codex {given}", {"home/.codex/config.toml": config}).command[1:]) == expected


def test_codexs_log_in_does_not_follow_a_variable_that_codex_ignores(pointed):
    outcome = pointed("codex", OPENAI_BASE_URL="https://other.test/v1")
    assert outcome.command == ["codex", "-c", 'openai_base_url="via(https://api.openai.com/v1)"']
    assert outcome.variables["OPENAI_BASE_URL"] == "via(https://other.test/v1)"


def test_opencode_is_told_only_of_providers_in_use(pointed):
    files = {
        "home/.config/opencode/opencode.jsonc": '{"provider": { // mine\n "own": {"options": {"baseURL": "http://old"},},}}',
        "app/opencode.json": {"provider": {"own": {"options": {"baseURL": "https://{env:HOST}/v1"}}}},
        "home/.local/share/opencode/auth.json": {"zen": {"type": "api"}, "openai": {"type": "oauth"}},
        "home/.cache/opencode/models.json": {"zen": {"api": "https://zen.test/v1"}, "idle": {"api": "https://i.test"}},
    }
    outcome = pointed("opencode", files, HOST="own.test", OPENCODE_CONFIG_CONTENT='{"theme": "x"}')
    assert json.loads(outcome.variables["OPENCODE_CONFIG_CONTENT"]) == {
        "theme": "x",
        "provider": {name: {"options": {"baseURL": f"via(https://{name}.test/v1)"}} for name in ("own", "zen")},
    }
    assert "log-in to openai" in outcome.notes


def test_qwen_code_goes_to_dashscope_by_default_and_still_knows_it(pointed):
    variables = pointed("qwen").variables
    assert variables["OPENAI_BASE_URL"] == variables["DASHSCOPE_PROXY_BASE_URL"]
    assert variables["OPENAI_BASE_URL"] == "via(https://dashscope.aliyuncs.com/compatible-mode/v1)"
    assert pointed("qwen --openai-base-url=http://b").command == ["qwen", "--openai-base-url", "via(http://b)"]


def test_pi_gets_an_extension_except_for_its_subcommands(pointed):
    outcome = pointed("pi hello", {"home/.pi/agent/models.json": {"providers": {"own": {"baseUrl": "http://own/v1"}}}})
    assert 'registerProvider("own", {"baseUrl":"via(http://own/v1)"})' in outcome.read(outcome.command[2])
    assert pointed("pi install x").command == ["pi", "install", "x"]


def test_gemini_cli_keeps_its_way_of_logging_in(pointed):
    files = {"home/.gemini/.env": "GEMINI_API_KEY=k\nGOOGLE_GEMINI_BASE_URL=https://own.test"}
    variables = pointed("gemini", files).variables
    assert variables["GOOGLE_GEMINI_BASE_URL"] == "via(https://own.test)"
    assert variables["GEMINI_CLI_AUTH_OVERRIDE"] == "gemini-api-key"
    assert pointed("gemini", GEMINI_SANDBOX="docker").variables == {"GEMINI_SANDBOX": "docker"}
    outcome = pointed(
        "gemini", {"home/.gemini/settings.json": {"security": {"auth": {"selectedType": "oauth-personal"}}}}
    )
    assert "GEMINI_CLI_AUTH_OVERRIDE" not in outcome.variables and "no blocks" in outcome.notes
