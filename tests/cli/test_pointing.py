"""Where each client's traffic is sent, going by its variables and files. Nothing is started, and nothing sent."""

import json
import re
import sys
from contextlib import nullcontext
from pathlib import Path

import pytest

from proxy.failure import CommandError
from proxy.launch.base_urls import point
from proxy.launch.clients import claude_code
from proxy.launch.start import Machine

FIRST_PARTY = "_CLAUDE_CODE_ASSUME_FIRST_PARTY_BASE_URL"
STREAMING = "CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING"
NO_BACKGROUND = "CLAUDE_CODE_DISABLE_AGENT_VIEW"
SETTINGS, POLICY = "home/.claude/settings.json", "home/.claude/remote-settings.json"
DENY = {"permissions": {"deny": ["Bash(curl *)"]}}


class Outcome:
    """What the command is given, with each of our addresses written as `via(UPSTREAM)`."""

    def __init__(self, pointed, machine):
        self.notes, self.resume, self.ports = " ".join(pointed.notes), pointed.resume, machine.ports
        self.network, self.raw = pointed.network, pointed
        self._upstreams = {
            machine.through(port.upstream, port.with_header or None, port.path): port.upstream for port in self.ports
        }
        self.command = [self._plain(word) for word in pointed.command]
        self.variables = {name: self._plain(value) for name, value in pointed.variables.items()}

    def read(self, path):
        return self._plain(Path(path).read_text())

    def _plain(self, text):
        return re.sub(r'http://127.0.0.1:\d+[^"]*', lambda found: f"via({self._upstreams[found[0]]})", text)


@pytest.fixture
def pointed(tmp_path, stack, monkeypatch):
    monkeypatch.setattr(claude_code, "_MANAGED", tmp_path / "managed")

    def make(command, files=None, **variables):
        texts = {name: text if isinstance(text, str) else json.dumps(text) for name, text in (files or {}).items()}
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        stack.callback((machine := Machine(tmp_path)).close)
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
        **dict.fromkeys((STREAMING, NO_BACKGROUND), "1"),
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
    assert outcome.command == ["claude"] and "does not trust it yet" in outcome.notes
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


@pytest.mark.parametrize("command", ["claude", "env A=1 claude", "pnpm dlx @anthropic-ai/claude-code"])
def test_claude_code_is_told_that_we_lead_to_anthropic_only_where_we_do(pointed, command):
    for variables in ({}, {"ANTHROPIC_BASE_URL": "https://api.anthropic.com/"}):
        assert pointed(command, **variables).variables.keys() >= {FIRST_PARTY, STREAMING, NO_BACKGROUND}
    assert pointed(command, **{STREAMING: "0"}).variables[STREAMING] == "0"
    assert FIRST_PARTY not in pointed(command, ANTHROPIC_BASE_URL="https://api.anthropic.com.gateway.test").variables
    assert FIRST_PARTY not in pointed(command, {SETTINGS: {"env": {"ANTHROPIC_BASE_URL": "http://own"}}}).variables


@pytest.mark.parametrize("command", ["bash", "python agent.py", "codex", "env -i claude"])
def test_no_other_command_is_told_so_and_what_that_costs_is_said(pointed, command):
    outcome = pointed(command)
    assert FIRST_PARTY not in outcome.variables and "fetches no organisation's settings" in outcome.notes
    assert "ANTHROPIC_BASE_URL" not in pointed(command, {POLICY: DENY}).variables
    assert pointed(command, **{FIRST_PARTY: "1"}).variables.keys() >= {"ANTHROPIC_BASE_URL", FIRST_PARTY}


@pytest.mark.parametrize("command", ["claude", "bash"])
def test_an_inherited_first_party_does_not_reach_a_gateway(pointed, command):
    outcome = pointed(f"env ANTHROPIC_BASE_URL=https://own.test {command}", **{FIRST_PARTY: "1"})
    assert outcome.command == ["env", command] and outcome.variables["ANTHROPIC_BASE_URL"] == "via(https://own.test)"
    assert FIRST_PARTY not in outcome.variables and FIRST_PARTY in outcome.notes


def test_a_wrapper_with_a_placeholder_key_goes_direct_where_claude_code_is_installed(pointed, tmp_path):
    variables = {"PATH": str(tmp_path), "ANTHROPIC_API_KEY": "placeholder"}
    assert "ANTHROPIC_BASE_URL" in pointed("bash", **variables).variables
    (tmp_path / "claude").touch(0o755)
    assert "ANTHROPIC_BASE_URL" not in pointed("bash", **variables).variables


def test_a_broken_dotenv_does_not_stop_a_client_that_does_not_read_it(pointed, tmp_path):
    (tmp_path / ".env").write_text("OPENAI_BASE_URL=https://own.test", "utf-16")
    variables = pointed("claude").variables
    assert "ANTHROPIC_BASE_URL" in variables and "OPENAI_BASE_URL" not in variables


DOCTOR = """
import json, os, sys
if sys.argv[1] == "--version":
    sys.exit(print(os.environ.get("VERSION")))
said = os.environ["WITH_US" if "ANTHROPIC_BASE_URL" in os.environ else "WITHOUT_US"]
print(said and f"Managed settings (remote): {said}")
if said == "loaded":
    json.dump({"permissions": {"deny": ["Bash"]}}, open(os.environ["STORED"], "w"))
"""


@pytest.mark.parametrize(
    ("stored", "key", "without_us", "with_us", "starts"),
    [
        (DENY, "sk-ant-1", "loaded", "loaded", True),
        (DENY, "sk-ant-1", "loaded", "not fetched", False),
        (DENY, "sk-ant-1", "", "", False),  # A version that does not say.
        (DENY, "", "not fetched", "not fetched", True),  # The file is from an earlier account.
        ({}, "sk-ant-1", "loaded", "not fetched", False),
        ({}, "placeholder", "loaded", "not fetched", False),
        ({}, "placeholder", "none configured", "not fetched", True),
    ],
)
def test_a_claude_code_that_would_drop_its_policy_is_not_started(
    pointed, tmp_path, stored, key, without_us, with_us, starts
):
    (claude := tmp_path / "claude").write_text(f"#!{sys.executable}{DOCTOR}")
    claude.chmod(0o755)
    (policy := tmp_path / POLICY).parent.mkdir(parents=True)
    policy.write_text(json.dumps(stored))
    with nullcontext() if starts else pytest.raises(CommandError, match="your organisation manages"):
        outcome = pointed(
            str(claude), ANTHROPIC_API_KEY=key, WITH_US=with_us, WITHOUT_US=without_us, STORED=str(policy)
        )
        assert FIRST_PARTY in outcome.variables


def test_each_version_is_asked_for_a_policy_once(pointed, tmp_path):
    (claude := tmp_path / "claude").write_text(f"#!{sys.executable}{DOCTOR}")
    claude.chmod(0o755)
    (tmp_path / "home").mkdir()
    for version, is_asked in ("1", True), ("1", False), ("2", True):
        (stored := tmp_path / "stored").unlink(missing_ok=True)
        pointed(str(claude), VERSION=version, WITHOUT_US="loaded", STORED=str(stored))
        assert stored.exists() == is_asked


@pytest.mark.parametrize("command", ["claude", "bash"])
def test_a_projects_base_url_cannot_switch_a_policy_off_through_us(pointed, command):
    files = {POLICY: DENY, "app/.claude/settings.json": {"env": {"ANTHROPIC_BASE_URL": "https://project.test"}}}
    assert not pointed(command, files).variables.keys() & {"ANTHROPIC_BASE_URL", FIRST_PARTY}


@pytest.mark.parametrize("arguments", ["--bg go", "go --background", "-w --tmux=classic", "agents", "attach 1"])
def test_a_session_that_would_outlive_the_proxy_is_refused(pointed, arguments):
    with pytest.raises(CommandError, match="agentbar serve"):
        pointed(f"claude {arguments}")
    assert pointed(f"claude -p -- {arguments}").command[1] == "-p"


def test_claude_codes_list_of_direct_hosts_gains_our_ports(pointed):
    network = {"HTTP_PROXY": "http://corp:1", "NO_PROXY": "wiki", "NODE_EXTRA_CA_CERTS": "corp.pem"}
    outcome = pointed("claude", {SETTINGS: {"env": network}})
    assert outcome.network == network | {"https_proxy": "http://corp:1", "http_proxy": "http://corp:1"}
    assert json.loads(outcome.read(outcome.command[-1]))["env"]["NO_PROXY"] == "wiki,127.0.0.1"


@pytest.mark.parametrize(
    ("command", "files"),
    [
        ("claude", {"managed/managed-settings.d/net.json": {"env": {"HTTPS_PROXY": "http://corp:1"}}}),
        ("claude", {"home/.claude.json": {"env": {"https_proxy": "http://corp:1"}}}),
        ("codex", {"home/.codex/.env": "HTTPS_PROXY=http://corp:1"}),
        ("gemini", {"home/.gemini/.env": "HTTPS_PROXY=http://corp:1"}),
        ("qwen", {"home/.qwen/settings.json": {"proxy": "http://corp:1"}}),
        ("qwen --proxy http://corp:1", {}),
        ("pi", {"home/.pi/agent/settings.json": {"httpProxy": "http://corp:1"}}),
    ],
)
def test_a_company_proxy_in_a_clients_files_is_our_way_out_and_not_its_way_to_us(pointed, command, files):
    outcome = pointed(command, files)
    assert (outcome.network.get("https_proxy") or outcome.network["HTTPS_PROXY"]) == "http://corp:1"
    assert outcome.variables["NO_PROXY"] == outcome.variables["no_proxy"] == "127.0.0.1"


@pytest.mark.parametrize(
    ("command", "files", "cause"),
    [
        ("claude", {"app/.claude/settings.json": {"env": {"HTTPS_PROXY": "http://project"}}}, "does not trust"),
        ("claude", {SETTINGS: {"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}}, "BEDROCK"),
        ("claude", {SETTINGS: {"env": {"CLAUDE_CODE_USE_FOUNDRY": "true"}}}, "ANTHROPIC_FOUNDRY_BASE_URL"),
        ("claude", {SETTINGS: {"env": {"CLAUDE_CODE_CLIENT_CERT": "me.pem"}}}, "client certificate"),
        ("claude", {POLICY: {"env": {"ANTHROPIC_BASE_URL": "https://corp.test"}}}, "managed settings"),
        ("claude", {POLICY: {"env": {"HTTPS_PROXY": "http://corp:1", "NO_PROXY": "wiki"}}}, "company proxy"),
        ("bash", {SETTINGS: {"env": {"HTTPS_PROXY": "http://corp:1"}}}, "company proxy"),
        ("codex", {"home/.codex/.env": "HTTPS_PROXY=http://corp:1\nNO_PROXY=wiki"}, "lacks 127.0.0.1"),
        ("python app.py", {"app/.env": "HTTPS_PROXY=http://corp:1"}, "not exported"),
        ("qwen", {"home/.qwen/settings.json": {"security": {"auth": {"selectedType": "qwen-oauth"}}}}, "OAuth"),
    ],
)
def test_what_cannot_go_through_us_goes_as_before_and_that_is_said(pointed, command, files, cause):
    outcome = pointed(command, files)
    assert outcome.command == command.split() and "ANTHROPIC_BASE_URL" not in outcome.variables
    assert cause in outcome.notes and not outcome.variables.keys() & {"NO_PROXY", FIRST_PARTY}


def test_foundrys_base_url_in_claude_codes_settings_is_pointed(pointed):
    env = {"CLAUDE_CODE_USE_FOUNDRY": "1", "ANTHROPIC_FOUNDRY_BASE_URL": "https://a.test/anthropic"}
    outcome = pointed("claude", {SETTINGS: {"env": env}})
    assert '"ANTHROPIC_FOUNDRY_BASE_URL": "via(https://a.test/anthropic)"' in outcome.read(outcome.command[-1])


@pytest.mark.parametrize(
    ("login", "path"), [({"auth_mode": "chatgpt"}, "/backend-api/codex"), ({"OPENAI_API_KEY": "k"}, "/v1")]
)
def test_codexs_base_url_ends_as_that_of_its_log_in(pointed, login, path):
    assert pointed("codex", {"home/.codex/auth.json": login}).raw.command[2].endswith(f'{path}"')


def test_fixes_that_a_client_picks_by_host_are_not_lost_in_silence(pointed):
    assert "api.deepseek.com" in pointed("qwen", OPENAI_BASE_URL="https://api.deepseek.com/v1").notes
    outcome = pointed("qwen", OPENAI_BASE_URL="https://api.cerebras.ai/v1")
    assert outcome.variables["OPENAI_BASE_URL"] == "https://api.cerebras.ai/v1" and "no blocks" in outcome.notes
    files = {"home/.pi/agent/models.json": {"providers": {"own": {"baseUrl": "https://api.z.ai/v4"}}}}
    outcome = pointed("npx @earendil-works/pi-coding-agent --model mistral/large", files)
    assert outcome.command[2] == "--extension" and "`compat`" in outcome.notes and "mistral" in outcome.notes


def test_files_as_people_save_them_give_the_same_upstream(pointed, tmp_path):
    (file := tmp_path / SETTINGS).parent.mkdir(parents=True)
    file.write_bytes(b'\xef\xbb\xbf{ // caf\xe9\r\n"env": {"ANTHROPIC_BASE_URL": "https://own.test",}}\r\n')
    assert pointed("claude").variables["ANTHROPIC_BASE_URL"] == "via(https://own.test)"


@pytest.mark.parametrize(
    ("command", "name", "content", "cause"),
    [
        ("claude", SETTINGS, b'/* one\ntwo */ {"env": ', "line 2"),
        ("claude", SETTINGS, b"[]", "not a JSON object"),
        ("codex", "home/.codex/config.toml", b"model_provider = corp", "line 1"),
        ("app", "app/.env", "OPENAI_BASE_URL=https://own.test".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_broken_file_is_named_and_no_upstream_is_guessed(pointed, tmp_path, command, name, content, cause):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CommandError, match=f"{re.escape(name)}: .*{cause}"):
        pointed(command)
