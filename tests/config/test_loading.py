import json

import pytest

from proxy import load_settings
from state_store import sqlite_path
from tests.support.servers import run_command

EXAMPLE = """
store = "sqlite:////var/lib/agentbar/state.db"
retention = "30d"
max_body = "64MB"

[defaults]
upstream = "https://api.openai.com/v1"
mode = "auto"
placement = "auto"
refresh = "auto"
inject = "agents"
sections = ["time", "goal", "todos", "flow", "slots", "tools", "errors", "loops", "environment", "handoff"]
max_block_chars = 2000
timezone = "UTC"
timestamps = false
serve_tools = []
keep_history = 0
constraints = []
holdout = 0.0

[defaults.tools.phone_call]
limit = 3
per = "merchant"

[defaults.slots.order_id]
from_arguments = { tool = "get_order", path = "order_id" }
[defaults.slots.order_status]
from_result = { tool = "get_order", path = "status" }

[defaults.flows.refund]
starts_on = ["get_order"]
key = "order_id"
steps = [
  { name = "check", tool = "get_order" },
  { name = "confirm", needs = ["reason"] },
  { name = "pay", tool = "issue_refund" },
]

[tenants.acme]
keys = ["env:ACME_KEY"]
upstream_key = "env:OPENAI_API_KEY"
admin_keys = ["env:ACME_ADMIN_KEY"]
"""
KEYS = {"ACME_KEY": "SECRET-1", "OPENAI_API_KEY": "SECRET-2", "ACME_ADMIN_KEY": "SECRET-3"}
UPSTREAM = {"upstream": "https://upstream.test"}


@pytest.fixture
def keys(monkeypatch):
    for name, value in KEYS.items():
        monkeypatch.setenv(name, value)


def test_the_public_example_loads(load, keys):
    settings = load(EXAMPLE)
    acme = settings.tenants["acme"]
    assert (settings.retention, settings.max_body) == (30 * 86400, 64 << 20)
    assert (acme.upstream_key.get_secret_value(), acme.tools["phone_call"].limit) == ("SECRET-2", 3)
    assert set(acme.slots) == {"order_id", "order_status", "reason"}
    assert "SECRET" not in repr(settings)


def test_with_no_file_there_is_one_tenant_on_sqlite_and_no_upstream(tmp_path):
    settings = load_settings()
    assert list(settings.effective_tenants) == ["default"] and settings.defaults.upstream is None
    assert sqlite_path(settings.store).is_relative_to(tmp_path / "home")


def test_flags_beat_variables_which_beat_the_file(load, monkeypatch):
    text = 'port = 1\nhost = "file"\nretention = "1h"\n[defaults]\nupstream = "http://file.test"\nmode = "append"'
    for name, value in {"PORT": "2", "HOST": "variable", "RETENTION": "", "UPSTREAM": "http://variable.test"}.items():
        monkeypatch.setenv(f"AGENTBAR_{name}", value)
    settings = load(text, port=0, host=None)
    assert (settings.port, settings.host, settings.retention) == (0, "variable", 3600)
    assert (settings.defaults.upstream, settings.defaults.mode) == ("http://variable.test", "append")
    assert load(text, upstream="http://flag.test").defaults.upstream == "http://flag.test"


def test_a_variable_names_the_file(tmp_path, monkeypatch):
    (tmp_path / "named.toml").write_text("port = 1")
    monkeypatch.setenv("AGENTBAR_CONFIG", str(tmp_path / "named.toml"))
    assert load_settings().port == 1


def test_the_port_that_kubernetes_announces_for_a_service_named_agentbar_is_not_ours(monkeypatch):
    monkeypatch.setenv("AGENTBAR_PORT", "tcp://agentbar.test:80")
    assert load_settings().port == 8400


def test_a_tenant_merges_tables_and_replaces_everything_else(load):
    text = """
        [defaults]
        constraints = ["a"]
        tools = { call = { limit = 3, per = "who" }, mail = { limit = 1 } }
        [tenants.plain]
        [tenants.own]
        upstream = "https://own.test"
        constraints = ["b"]
        tools.call.limit = 5
    """
    plain, own = load(text, **UPSTREAM).tenants.values()
    assert (plain.upstream, plain.constraints, plain.tools["call"].limit) == ("https://upstream.test", ("a",), 3)
    assert (own.upstream, own.constraints, own.tools["call"].limit) == ("https://own.test", ("b",), 5)
    assert (own.tools["call"].per, own.tools["mail"].limit) == ("who", 1)


@pytest.mark.parametrize(("written", "seconds"), [('"250ms"', 0.25), ('"1.5 H"', 5400), ('"2w"', 1209600), ("90", 90)])
def test_durations(load, written, seconds):
    assert load(f"retention = {written}", **UPSTREAM).retention == seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_files_saved_on_windows_load(load, tmp_path, encoding, line_end):
    (tmp_path / "key.txt").write_bytes(f"the-key{line_end}".encode(encoding))
    text = '[defaults]\nkeys = ["file:key.txt"]\nconstraints = ["""Répondez\n简短"""]\n'
    defaults = load(text.replace("\n", line_end).encode(encoding), **UPSTREAM).defaults
    assert (defaults.keys[0].get_secret_value(), defaults.constraints) == ("the-key", ("Répondez\n简短",))


@pytest.mark.parametrize("as_json", [False, True])
def test_check_prints_each_tenants_settings_and_no_secret(tmp_path, as_json):
    more = """
        headers = { x-org = "SECRET-4" }
        routes = [{ models = "a*", upstream = "https://a.test/v1?key=SECRET-5", upstream_key = "SECRET-6" }]
        [tenants.other]
        mode = "observe"
        constraints = ["简短"]
    """
    (tmp_path / "agentbar.toml").write_text(EXAMPLE + more, "utf-8")
    arguments = ["--config", "agentbar.toml", "--store", "redis://:SECRET-7@127.0.0.1:9", *["--json"] * as_json]
    done = run_command(
        tmp_path, "check", *arguments, AGENTBAR_ADMIN_TOKEN="SECRET-8", PYTHONIOENCODING="cp1252", **KEYS
    )
    assert done.returncode == 0 and "SECRET" not in done.stdout + done.stderr
    if as_json:
        other = json.loads(done.stdout)["tenants"]["other"]
        assert (other["mode"], other["tools"]["phone_call"]["limit"]) == ("observe", 3)
    else:
        other = done.stdout.partition("[tenants.other]")[2]
        assert 'mode = "observe"' in other and "tools.phone_call.limit = 3" in other


@pytest.mark.parametrize("command", ["check", "serve"])
def test_a_mistake_stops_the_command_with_one_line(tmp_path, command):
    (tmp_path / "agentbar.toml").write_text("prot = 1")
    done = run_command(tmp_path, command, "--config", "agentbar.toml")
    assert (done.returncode, done.stderr) == (1, "agentbar: agentbar.toml: prot: unknown key; did you mean 'port'?\n")


@pytest.mark.parametrize(
    ("command", "need", "status"), [("check", "order_stats", 1), ("serve", "order_stats", 1), ("check", "reason", 0)]
)
def test_a_misspelt_need_is_refused_and_one_that_only_the_app_can_fill_is_named(tmp_path, command, need, status):
    (tmp_path / "agentbar.toml").write_text(EXAMPLE.replace('needs = ["reason"]', f'needs = ["{need}"]'))
    done = run_command(tmp_path, command, "--config", "agentbar.toml", **KEYS)
    assert done.returncode == status and f"steps[1].needs: there is no slot '{need}'" in done.stderr


def test_check_does_not_warn_of_a_stop_rule(tmp_path):
    rule = '[[defaults.rules]]\nname = "finish-green"\non = "Stop"\nrequire = "checks.green"\n'
    (file := tmp_path / "rules.toml").write_text(rule)
    done = run_command(tmp_path, "check", "--config", file, "--upstream", "http://127.0.0.1:9")
    assert done.returncode == 0 and "rules[0]" not in done.stderr
