"""What `agentbar check` says of rules that cannot work."""

import pytest

from proxy.cli.checking import check
from proxy.config.tenant import TenantSettings

SERVING = 'serve_tools = ["todos"]\n'


@pytest.mark.parametrize(
    ("required", "circle"), [({"a": "a"}, "a requires a"), ({"a": "b", "b": "c", "c": "a"}, "a requires b requires c")]
)
def test_requirements_that_go_in_a_circle_do_not_load(required, circle):
    tools = {name: {"requires": [{"tool": other}]} for name, other in required.items()}
    with pytest.raises(ValueError, match=f"tools.a.requires: {circle}"):
        TenantSettings.model_validate({"tools": tools})


@pytest.mark.parametrize(
    ("config", "warning"),
    [
        ('enforce = ["limits", "loops"]\ntools.phone.limit = 1', ""),
        ('enforce = ["flows"]', "defaults.enforce: 'flows' is listed"),
        ('enforce = ["loops"]\nmode = "observe"', "defaults.mode: "),
        (SERVING + "tools.rewrite_todo_list.limit = 1", "no rule applies"),
        (SERVING + 'tools.pay.requires = [{ tool = "rewrite_todo_list" }]', "defaults.tools.pay.requires: "),
        ('tools.pay.requires = [{ tool = "check_pin" }]', "give a `result`"),
        ('rules = [{ name = "a", on = "pay", require = "slots.customr" }]', "rules[0]: the slot customr"),
        (SERVING + 'rules = [{ name = "a", on = "rewrite_todo_list" }]', "no rule applies"),
    ],
)
def test_check_warns_of_a_rule_that_does_nothing(tmp_path, capsys, config, warning):
    (path := tmp_path / "agentbar.toml").write_text(f'[defaults]\nupstream = "http://upstream.test"\n{config}')
    check(path, {"store": "memory://"}, as_json=False)
    said = capsys.readouterr().err.splitlines()
    assert [warning in line for line in said] == [True] * bool(warning)
