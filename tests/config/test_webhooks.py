import pytest

from proxy.config.loading import ConfigError
from tests.support.servers import run_command

START = '[defaults]\nupstream = "http://127.0.0.1:9"\n'


@pytest.mark.parametrize(
    ("hook", "complaint"),
    [
        ('url = "oncall.test/HIDDEN"', "url: expected a URL"),
        ('url = "https://oncall.test:99999/HIDDEN"', "url: expected a URL"),
        ('url = "https://ann:HIDDEN@/"', "url: expected a URL"),
        ('url = "https://oncall.test", events = ["alerts"]', "did you mean 'alert'"),
        ('url = "https://oncall.test", events = []', "events: expected at least one"),
        ('url = "https://oncall.test", secret = "whsec_HIDDENxyz"', "secret: expected base64"),
        ('url = "https://oncall.test", secret = "env:NOT_THERE"', "NOT_THERE is not set"),
        ('url = "https://oncall.test", secrets = "HIDDEN"', "did you mean 'secret'"),
    ],
)
def test_a_mistake_is_named_and_not_quoted(load, hook, complaint):
    with pytest.raises(ConfigError, match=complaint) as raised:
        load(f"{START}webhooks = [{{ {hook} }}]")
    assert "defaults.webhooks[0]" in str(raised.value) and "HIDDEN" not in str(raised.value)


@pytest.mark.parametrize("form", [[], ["--json"]])
def test_check_shows_only_the_host(tmp_path, form):
    url = "https://HIDDEN:HIDDEN@oncall.test:8443/HIDDEN?HIDDEN=HIDDEN#HIDDEN"
    (file := tmp_path / "a.toml").write_text(f'{START}webhooks = [{{ url = "{url}", secret = "HIDDEN" }}]')
    done = run_command(tmp_path, "check", "--config", file, *form)
    assert "https://oncall.test:8443/****" in done.stdout and "HIDDEN" not in done.stdout + done.stderr
