"""Points pi at the proxy."""

import orjson

from proxy.launch.start import ANTHROPIC, GOOGLE, OPENAI, Launch, Start, table_at, text_at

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
_SUBCOMMANDS = (["install"], ["remove"], ["uninstall"], ["update"], ["list"], ["config"])


def _prepare(start: Start) -> None:
    """It reads no variable for a base URL, but an extension can give each provider one."""
    if start.arguments[:1] in _SUBCOMMANDS:
        return
    configured = table_at(
        start.machine.read(start.folder("PI_CODING_AGENT_DIR", ".pi/agent") / "models.json"), "providers"
    )
    calls = []
    for name in _PROVIDERS | configured:
        url = text_at(configured, name, "baseUrl") or _PROVIDERS.get(name, "")
        models = table_at(configured, name).get("models") or ()
        if any(text_at(model, "baseUrl") not in ("", url) for model in models):
            start.notes.append(f"pi's models of {name} have base URLs of their own, so they get no blocks")
        elif url:
            provider, options = orjson.dumps(name), orjson.dumps({"baseUrl": start.machine.through(url)})
            calls.append(f"pi.registerProvider({provider.decode()}, {options.decode()});")
    extension = "export default function (pi) {\n" + "\n".join(calls) + "\n}\n"
    start.arguments[:0] = ["--extension", start.machine.scratch("agentbar.js", extension)]


LAUNCH = Launch("pi", ("@mariozechner/pi-coding-agent",), _prepare, "--continue")
