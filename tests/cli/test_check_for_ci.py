"""The config in CI, in an editor, and where `run` finds it."""

import json
import sys
import tomllib

import pytest
from jsonschema import Draft202012Validator

from proxy.cli.checking import check, print_schema
from proxy.failure import CommandError
from tests.config.test_docs import BLOCKS
from tests.support.servers import ROOT, run_command

STARTERS = sorted(ROOT.glob("deploy/rules/*.toml"))
SECRETS = """
admin_token = "file:/nowhere/token"
[defaults]
keys = ["env:UNSET_KEY"]
upstream_key = "env:UNSET_UPSTREAM_KEY"
"""


def test_without_secrets_all_else_is_still_checked(tmp_path):
    (file := tmp_path / "a.toml").write_text(SECRETS)
    assert run_command(tmp_path, "check", "--config", file, "--no-secrets").returncode == 0
    with pytest.raises(CommandError, match="UNSET_KEY is not set"):
        check(file, {}, as_json=False)
    file.write_text(SECRETS + '[[defaults.rules]]\nname = "a"\non = "Bash(rm *)"\nallows = ["sudo rm x"]')
    with pytest.raises(CommandError, match=r"rules\[0\].allows\[0\]: the rule refuses 'sudo rm x'"):
        check(file, {"reads_secrets": False}, as_json=False)


@pytest.mark.parametrize("file", STARTERS)
def test_a_starter_file_gives_no_warning(file, capsys):
    check(file, {"reads_secrets": False, "store": "memory://"}, as_json=False)
    assert capsys.readouterr().err == ""


def test_the_schema_takes_every_config_in_the_docs_and_finds_mistakes(capsys):
    print_schema()
    Draft202012Validator.check_schema(schema := json.loads(capsys.readouterr().out))
    validator = Draft202012Validator(schema)
    for text in (*BLOCKS.values(), *(file.read_text() for file in STARTERS), SECRETS, 'shutdown_timeout = "5s"'):
        validator.validate(tomllib.loads(text))
    for text in ("prot = 1", 'retention = "long"', 'defaults.mode = "apend"', 'defaults.rules = [{ name = "a" }]'):
        assert not validator.is_valid(tomllib.loads(text))


def test_run_reads_the_users_config_and_never_the_projects(tmp_path):
    command = ["run", "--", sys.executable, "-c", "pass"]
    (tmp_path / "agentbar.toml").write_text("prot = 1")
    assert run_command(tmp_path, *command).returncode == 0
    (folder := tmp_path / "home/.config/agentbar").mkdir(parents=True)
    (folder / "agentbar.toml").write_text(STARTERS[0].read_text())
    assert f"settings: {folder / 'agentbar.toml'}" in run_command(tmp_path, *command).stderr
    (folder / "agentbar.toml").write_text("prot = 1")
    assert "did you mean 'port'" in run_command(tmp_path, *command).stderr
