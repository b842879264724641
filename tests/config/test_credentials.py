"""A credential in the config is lent only to a tenant's own clients, and goes only to the host it was written for."""

import pytest

from proxy.config.loading import ConfigError, load_settings
from tests.operations.rigs import CHAT, OPENING, bearer

HOME = '[defaults]\nupstream = "https://home.test/v1"\n'
COMPANY = {"upstream_key": "company-key", "headers": {"x-team": "company"}}


@pytest.mark.parametrize("table", ["", '[[defaults.routes]]\nmodels = "m"\nupstream = "https://other.test"\n'])
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("x-goog-api-key", "k"),
        ("Ocp-Apim-Subscription-Key", "k"),
        ("cf-aig-authorization", "k"),
        ("CF-Access-Client-Secret", "k"),
        ("Helicone-Auth", "k"),
        ("Cookie", "a=b"),
        ("x-gate", "Bearer k"),
        ("x-gate", "9f8e7d6c5b4a39281706"),
        ("x-gate", "env:GATE"),
        ("x-gate", "550e8400-e29b-41d4-a716-446655440000"),
        ("x-client", "q7Lm_2xR-v9Tb"),
        ("x-client", "kQzWmRtYpLx"),
        ("x-client", "qzkwmrtyplxbvnds"),
        ("x-origin-verify", "s3cr3t"),
        ("x-origin-verify", "p@ssw0rd"),
        ("x-origin-verify", "Summer2026!"),
        ("x-origin-verify", "our-shared-secret"),
        ("x-origin-verify", "correct horse battery staple"),
        ("x-gate", "blue-otter-morning"),
        ("x-gate", "swordfish"),
        ("x-gate", "hunter2"),
        ("x-gate", "482913"),
        ("X-App-Id", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("X-Source", "Zk3Jq8Lm2Xp9"),
        ("X-Service", "our-shared-secret"),
        ("X-Tenant", "Basic dXNlcjpwYXNz"),
        ("X-Api-Id", "env:GATE"),
        ("X-Api-Id", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("X-Account", "env:GATE"),
        ("X-Callback", "https://hooks.test/9f8e7d6c5b4a39281706"),
        ("X-Callback", "https://ops:9f8e7d6c5b4a@hooks.test"),
        ("X-PAT", "k"),
        ("x-portkey-api-key", "k"),
        ("X-AccessToken", "k"),
        ("x-user", "sk-proj-" + "a1" * 12),
    ],
)
def test_a_credential_under_any_name_needs_keys(load, monkeypatch, table, name, value):
    monkeypatch.setenv("GATE", "open sesame")
    headers = f'{table}headers = {{ {name} = "{value}" }}'
    with pytest.raises(ConfigError, match=rf"headers\.{name}: without `keys`.*public = true"):
        load(HOME + headers)
    assert load_settings("agentbar.toml")  # For commands that do not serve it, such as `run`.
    assert load(f'{HOME}keys = ["ours"]\n{headers}').defaults.credentials


@pytest.mark.parametrize(
    "header",
    [
        'X-Project = { value = "env:PROJECT", public = true }',
        'OpenAI-Project = "env:PROJECT", openai-organization = "env:PROJECT", x-goog-user-project = "env:PROJECT"',
        'X-DashScope-WorkSpace = "llm-7h2k9d0a8s6f4g1j", X-Title = "Token Counter", X-App-Name = "CustomerSupportBot"',
        'Helicone-Target-Url = "https://contosoproduction.openai.azure.com/v1", Host = "llm-7f9c8d6b5-x2k4p.internal"',
        'OpenAI-Project = "proj_9f8e7d6c5b4a39281706"',
        'X-Portkey-Provider = "openai", X-Portkey-Trace-Id = "abc", X-Country-Code = "DE"',
        'X-App = "support-bot-v2", X-Cost-Center = "CC-2024-00417", azureml-model-deployment = "llama-3-70b-1"',
        'Accept = "application/vnd.api.v2+json", X-Snowflake-Authorization-Token-Type = "KEYPAIR_JWT"',
        'anthropic-beta = "context-1m-2025-08-07"',
        'HTTP-Referer = "https://shop.test/app2"',
        'x-cost-centre = "search"',
        'X-Client = "my-agent", Helicone-User-Id = "alice-42", Helicone-Property-Job = "nightly-run"',
        'Copilot-Integration-Id = "vscode-chat", X-HF-Bill-To = "my-org", cf-aig-cache-ttl = "604800"',
        'Helicone-Target-Url = "https://api.home.test/openai/v1/", Prefer = "respond-async"',
        'User-Agent = "MyShopBot/2.1b3 (X11; x86_64)", X-Title = "Hello!", From = "ops@shop.test", Accept = "*/*"',
        'X-Request-Id = "550e8400-e29b-41d4-a716-446655440000", X-Region = "europe-west4", X-Team = "k8s-a11y-i18n"',
        'x-max-tokens = "100", Helicone-Cache-Enabled = "true", X-Anything = "blue", X-Env = "pre-production"',
    ],
)
def test_other_headers_need_none(load, monkeypatch, header):
    monkeypatch.setenv("PROJECT", "proj_9f8e7d6c5b4a39281706")
    assert not load(f"{HOME}headers = {{ {header} }}").defaults.credentials


@pytest.mark.parametrize("rest", ["v1?key=k", "v1?code=k", "v1?gate=blue-otter-morning", f"sk-proj-{'a1' * 12}/v1"])
def test_a_key_in_the_upstreams_url_needs_keys(load, rest):
    assert load("", upstream=f"https://home.test/{'a1' * 16}?api-version=2025-04-01-preview&deployment=gpt-4o-mini-eu2")
    with pytest.raises(ConfigError, match=r"defaults\.upstream: without `keys`"):
        load("", upstream=f"https://home.test/{rest}")


def test_only_true_makes_a_header_public(load):
    with pytest.raises(ConfigError, match="expected text in quotes, or"):
        load(HOME + 'headers = { x-key = { value = "k", public = false } }')


async def test_a_gateways_key_goes_beside_the_clients_and_only_on_shareable_paths(world):
    w = world(keys=["own-key"], headers={"x-gateway-token": "gateway-key"})
    assert (await w.http.get("/v1/files", headers=bearer("own-key"))).status_code == 403
    await w.http.post(CHAT, json=OPENING, headers=bearer("own-key"))
    (seen,) = w.seen
    assert (seen.headers["authorization"], seen.headers["x-gateway-token"]) == ("Bearer own-key", "gateway-key")


@pytest.mark.parametrize("is_route", [False, True])
@pytest.mark.parametrize(
    ("upstream", "is_home"),
    [
        ("https://HOME.test:443/beta", True),
        ("https://other.test", False),
        ("https://home.test:8443", False),
        ("http://home.test", False),
    ],
)
async def test_a_key_and_headers_stay_with_their_host(world, upstream, is_home, is_route):
    own = {"routes": [{"models": "*", "upstream": upstream}]} if is_route else {"upstream": upstream}
    w = world(upstream="https://home.test/v1", **COMPANY, top={"tenants": {"lab": {"keys": ["lab-key"], **own}}})
    await w.http.post(CHAT, json=OPENING, headers=bearer("lab-key"))
    sent = w.seen[0].headers
    assert (sent.get("authorization") == "Bearer company-key", "x-team" in sent) == (is_home, is_home)


def test_a_key_that_names_no_host_is_not_shared_by_two(load):
    tenant = '[tenants.{0}]\nkeys = ["{0}"]\nupstream = "https://{1}.test"\n'.format
    first = '[defaults]\nupstream_key = "k"\n' + tenant("a", "home")
    assert load(first + tenant("b", "home")).tenants["b"].upstream_key
    assert load(first + tenant("b", "other") + 'upstream_key = "theirs"')
    with pytest.raises(ConfigError, match=r"defaults\.upstream_key: tenants with different hosts"):
        load(first + tenant("b", "other"))


@pytest.mark.parametrize("table", ["", "[tenants.a]\n"])
def test_a_flag_does_not_take_the_files_key_to_another_host(load, table):
    text = f'{HOME}{table}keys = ["ours"]\nupstream_key = "k"'
    assert load(text, upstream="https://home.test/beta")
    with pytest.raises(ConfigError, match="--upstream: names another host"):
        load(text, upstream="https://other.test")


async def test_the_admin_token_is_not_passed_upstream(world):
    w = world(top={"admin_token": "admin-key"})
    assert ((await w.http.post(CHAT, json=OPENING, headers=bearer("admin-key"))).status_code, w.seen) == (401, [])
