"""A mistake is named with its file, its key and what to do, and never with its value."""

import pytest

from proxy import ConfigError, load_settings

DEFAULTS = '\n[defaults]\nupstream = "https://upstream.test"\n'
AT_THE_TOP = [
    ('retension = "1d"', "retension", "did you mean 'retention'?"),
    ('mode = "append"', "mode", "belongs under [defaults]"),
    ('retention = "1 month"', "retention", '"30d"'),
    ('retention = "0s"', "retention", "greater than 0"),
    ("max_body = inf", "max_body", '"64MB"'),
    ('port = "http"', "port", "whole number"),
    ("port = 70000", "port", "65535"),
    ('store = "state.db"', "store", "sqlite:///"),
    ('store = "redis://:SECRET/x@host"', "store", "percent-encoded"),
    ('store = "redis://host/one"', "store", "[/DB]"),
    ('store = "memory://"\nworkers = 2', "workers", "use SQLite or Redis"),
    ('ca_file = "absent.pem"', "ca_file", "no such file"),
    ('ca_file = "agentbar.toml"', "ca_file", "PEM"),
    ('tenants = ["acme"]', "tenants", "expected a table"),
    ('admin_token = "SECRET"\ntenants.a.keys = ["SECRET"]', "tenants.a.keys", "also in admin_token"),
]
UNDER_DEFAULTS = [
    ('store = "memory://"', "defaults.store", "at the top of the file"),
    ("max-block-chars = 300", "defaults.max-block-chars", "did you mean 'max_block_chars'?"),
    ('mode = "Apend"', "defaults.mode", "did you mean 'append'?"),
    ('serve_tools = ["todo"]', "defaults.serve_tools[0]", "did you mean 'todos'?"),
    ('sections = ["erors"]', "defaults.sections", "did you mean 'errors'?"),
    ('sections = "time"', "defaults.sections", "square brackets"),
    ('timezone = "Paris"', "defaults.timezone", "Europe/Paris"),
    ("holdout = 10", "defaults.holdout", "less than or equal to 1"),
    ('timestamps = "sometimes"', "defaults.timestamps", "true or false"),
    ("keep_history = true", "defaults.keep_history", "expected a number"),
    ("constraints = [1]", "defaults.constraints[0]", "in quotes"),
    ("prune = true", "defaults.prune", "or a table"),
    ("tools.call.limt = 3", "defaults.tools.call.limt", "did you mean 'limit'?"),
    ('tools.call.per = "a["', "defaults.tools.call.per", "JMESPath"),
    ('tools.call.failure_patterns = ["("]', "defaults.tools.call.failure_patterns[0]", "regular expression"),
    ("slots.id.zzz = 1", "defaults.slots.id.zzz", "the keys here are from_arguments"),
    ("flows.refund.steps = []", "defaults.flows.refund.steps", "at least one"),
    ('flows.refund.steps = [{ name = "pay" }]', "defaults.flows.refund.steps[0]", "needs a `tool`"),
    ('headers = { "x team" = "SECRET" }', "defaults.headers.x team", "letters, digits"),
    ('headers = { Content-Length = "1" }', "defaults.headers.Content-Length", "remove it"),
    ('upstream_key = "SECRET"', "defaults.upstream_key", "add `keys`"),
    ('mode = "x"\n[tenants.a]\n[tenants.b]', "defaults.mode", "'observe'"),
    ('flows.refund.key = "id"\n[tenants.a]', "defaults.flows.refund.steps", "required"),
    ('[tenant.a]\nkeys = ["SECRET"]', "tenant", "did you mean 'tenants'?"),
    ('[tenants."a/b"]', "tenants.a/b", "letters, digits"),
    ('[tenants.a]\nkey = "SECRET"', "tenants.a.key", "did you mean 'keys'?"),
    ('[tenants.a]\nkeys = "SECRET"', "tenants.a.keys", "square brackets"),
    ('[tenants.a]\nkeys = ["env:ABSENT_KEY"]', "tenants.a.keys[0]", "ABSENT_KEY is not set"),
    ('[tenants.a]\nkeys = ["${ACME_KEY}"]', "tenants.a.keys[0]", '"env:NAME"'),
    ('[tenants.a]\nkeys = ["ENV:ACME_KEY"]', "tenants.a.keys[0]", '"env:NAME"'),
    ('[tenants.a]\nkeys = ["file:absent"]', "tenants.a.keys[0]", "cannot read the file absent"),
    ('[tenants.a]\nkeys = ["sha256:SECRET"]', "tenants.a.keys[0]", "64 hexadecimal"),
    ('[tenants.a]\nkeys = ["SECRET\\nSECRET"]', "tenants.a.keys[0]", "one line"),
    ('[tenants.a]\nkeys = [""]', "tenants.a.keys[0]", "not empty"),
    (f'[tenants.a]\nupstream_key = "sha256:{"0" * 64}"', "tenants.a.upstream_key", "has to be sent"),
    ('[tenants.a]\nkeys = ["SECRET"]\nadmin_keys = ["SECRET"]', "tenants.a.admin_keys", "a key has one use"),
    ('[tenants.a]\nkeys = ["SECRET"]\n[tenants.b]\nkeys = ["SECRET"]', "tenants.b.keys", "also in tenants.a.keys"),
    ('[tenants.a]\nupstream = "api.openai.com"', "tenants.a.upstream", "such as https://"),
    ('[tenants.a]\nupstream = "https://me:SECRET@upstream.test"', "tenants.a.upstream", "`upstream_key`"),
    ('[[tenants.a.routes]]\nmodels = "*"', "tenants.a.routes[0].upstream", "required"),
]


@pytest.mark.parametrize(
    ("text", "key", "advice"),
    [(text + DEFAULTS, *rest) for text, *rest in AT_THE_TOP]
    + [(DEFAULTS + text, *rest) for text, *rest in UNDER_DEFAULTS]
    + [("", "defaults.upstream", "--upstream"), ("[tenants.a]", "tenants.a.upstream", "--upstream")],
)
def test_a_mistake_gets_one_line(load, text, key, advice):
    with pytest.raises(ConfigError) as refusal:
        load(text)
    (line,) = str(refusal.value).splitlines()
    assert line.startswith(f"agentbar.toml: {key}: ") and advice in line
    assert "SECRET" not in line


def test_all_mistakes_are_named_at_once(load):
    with pytest.raises(ConfigError) as refusal:
        load(f'prot = 1{DEFAULTS}mode = "x"\n[tenants.a]\nmode = "y"')
    keys = {line.split(": ")[1] for line in str(refusal.value).splitlines()}
    assert keys == {"prot", "defaults.mode", "tenants.a.mode"}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("host = SECRET\n", r"line 1.*straight quotes"),
        ("host = \u201cSECRET\u201d\n", r"line 1.*straight quotes"),
        ("\nport =\u00a01\n", r"line 2 has a non-breaking space"),
        ("port = 1\nport = 2\n", r"line 2.*twice"),
        ('\nca_file = "C:\\Users\\ca.pem"\n', r"line 2.*single quotes"),
        ("defaults:\n  mode: append\n", r"line 1.*key = value"),
        ("# caf\u00e9".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_file_that_is_not_toml_is_named_with_the_line(load, text, advice):
    with pytest.raises(ConfigError, match=f"^agentbar.toml: .*{advice}") as refusal:
        load(text)
    assert "SECRET" not in str(refusal.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.toml: cannot be read: No such file"):
        load_settings(tmp_path / "absent.toml")


def test_a_mistake_in_a_flag_or_a_variable_names_that_and_not_the_file(load, monkeypatch):
    monkeypatch.setenv("AGENTBAR_MODE", "apend")
    with pytest.raises(ConfigError) as refusal:
        load(f"{DEFAULTS}[tenants.a]", store="mongodb://host")
    assert sorted(line.split(": ")[0] for line in str(refusal.value).splitlines()) == ["--store", "AGENTBAR_MODE"]
