"""Points pi at the proxy."""

from typing import Any

import orjson

from proxy.launch.config_files import read, table_at, text_at
from proxy.launch.start import ANTHROPIC, GOOGLE, OPENAI, PROXY_VARIABLES, Launch, Start, first_of, is_on

_PROVIDERS = {
    "anthropic": ANTHROPIC,
    "openai": OPENAI,
    "openai-codex": "https://chatgpt.com/backend-api/codex",
    "google": f"{GOOGLE}/v1beta",
    "deepseek": "https://api.deepseek.com",
    "groq": "https://api.groq.com/openai/v1",
    "openrouter": "https://openrouter.ai/api/v1",
    "xai": "https://api.x.ai/v1",
}
_SUBCOMMANDS = (["install"], ["remove"], ["uninstall"], ["update"], ["list"], ["config"], ["auth"], ["mcp"])
# It fits its requests to these by their address, or else by a built-in provider's name.
_KNOWN_BY_HOST = (
    *("openai.com", "openrouter.ai", "deepseek.com", "x.ai", "z.ai", "bigmodel.cn", "moonshot.ai", "moonshot.cn"),
    *("together.ai", "together.xyz", "cerebras.ai", "chutes.ai", "cloudflare.com", "nvidia.com", "opencode.ai"),
    *("ant-ling.com", "ai-gateway.vercel.sh"),
)


def _prepare(start: Start) -> None:
    """It reads no variable for a base URL, but an extension can give each provider one."""
    if start.arguments[:1] in _SUBCOMMANDS:
        return
    own = start.folder("PI_CODING_AGENT_DIR", ".pi/agent")
    configured, settings = table_at(read(own / "models.json"), "providers"), read(own / "settings.json")
    if not first_of(start.variables, PROXY_VARIABLES):
        start.use_proxy(text_at(settings, "httpProxy"))
    calls = []
    for name in _PROVIDERS | configured:
        url = text_at(configured, name, "baseUrl") or _PROVIDERS.get(name, "")
        models = table_at(configured, name).get("models") or ()
        if any(text_at(model, "baseUrl") not in ("", url) for model in models):
            start.notes.append(f"pi's models of {name} have base URLs of their own, so they get no blocks")
        elif url:
            if name not in _PROVIDERS and is_on(url, *_KNOWN_BY_HOST) and not table_at(configured, name, "compat"):
                start.notes.append(f"pi cannot see the host of {name} behind us; set its `compat` in models.json")
            provider, options = orjson.dumps(name), orjson.dumps({"baseUrl": start.machine.through(url)})
            calls.append(f"pi.registerProvider({provider.decode()}, {options.decode()});")
    chosen = _chosen_provider(start, settings)
    if chosen and chosen not in _PROVIDERS and not text_at(configured, chosen, "baseUrl"):
        start.notes.append(f"the address of pi's provider {chosen} is not known, so it gets no blocks")
    extension = "export default function (pi) {\n" + "\n".join(calls) + "\n}\n"
    start.arguments[:0] = ["--extension", start.machine.scratch("agentbar.js", extension)]


def _chosen_provider(start: Start, settings: dict[str, Any]) -> str:
    """Empty where a model's name alone chooses it."""
    if not (model := start.option("--model")):
        return text_at(settings, "defaultProvider")
    return start.option("--provider") or (model.partition("/")[0] if "/" in model else "")


LAUNCH = Launch("pi", ("@earendil-works/pi-coding-agent", "@mariozechner/pi-coding-agent"), _prepare, "--continue")
