"""Points opencode at the proxy."""

import json
import os
import re
from typing import Any

from proxy.launch.config_files import merged, parse_json, read, table_at, text_at
from proxy.launch.start import ANTHROPIC, GOOGLE, OPENAI, Launch, Start

_INLINE = "OPENCODE_CONFIG_CONTENT"
_VARIABLE = re.compile(r"\{env:([^}]+)\}")
_FILES = ("opencode.json", "opencode.jsonc")
# Those whose address is their SDK's own, and so is not in the catalogue, with the variables for their keys.
_PROVIDERS = {
    "google": {"api": f"{GOOGLE}/v1beta", "env": ["GOOGLE_GENERATIVE_AI_API_KEY", "GEMINI_API_KEY"]},
    "groq": {"api": "https://api.groq.com/openai/v1", "env": ["GROQ_API_KEY"]},
    "openrouter": {"api": "https://openrouter.ai/api/v1", "env": ["OPENROUTER_API_KEY"]},
}


def _prepare(start: Start) -> None:
    """An inline config wins over its files. To name a provider there enables it, so only those in use are named."""
    machine, variables = start.machine, start.variables
    start.upstreams = {"ANTHROPIC_BASE_URL": ANTHROPIC, "OPENAI_BASE_URL": OPENAI} | start.upstreams
    inline = parse_json(variables.get(_INLINE, ""), _INLINE)
    configured = table_at(merged(*_configs(start), inline), "provider")
    logins = read(start.folder("XDG_DATA_HOME", ".local/share") / "opencode" / "auth.json")
    catalogue = read(start.folder("XDG_CACHE_HOME", ".cache") / "opencode" / "models.json")
    known, pointed = merged(_PROVIDERS, catalogue), {}
    for name in known | configured | logins:
        url = text_at(configured, name, "options", "baseURL") or text_at(configured, name, "api")
        keys = table_at(known, name).get("env") or ()
        if text_at(logins, name, "type") == "oauth" and name != "anthropic":
            start.notes.append(f"opencode's log-in to {name} chooses its own address, so it gets no blocks")
        elif url or name in configured or name in logins or any(key in variables for key in keys):
            url = _VARIABLE.sub(lambda found: variables.get(found[1], ""), url) or _usual_url(table_at(known, name))
            if url and (base := machine.through(url)) != url:
                pointed[name] = {"options": {"baseURL": base}}
            elif not url and name not in ("anthropic", "openai"):  # The variables cover those two.
                start.notes.append(f"the address of opencode's provider {name} is not known, so it gets no blocks")
    if pointed:
        variables[_INLINE] = json.dumps(merged(inline, {"provider": pointed}))


def _usual_url(provider: dict[str, Any]) -> str:
    """Empty where its models have addresses of their own, which a base URL would override."""
    url, models = text_at(provider, "api"), table_at(provider, "models").values()
    return url if all(text_at(model, "provider", "api") in ("", url) for model in models) else ""


def _configs(start: Start) -> list[dict[str, Any]]:
    """Its config files, the weakest first."""
    own, folders = start.folder("XDG_CONFIG_HOME", ".config") / "opencode", [start.directory, *start.directory.parents]
    root = next((at for at, each in enumerate(folders) if os.path.exists(each / ".git")), len(folders))
    project = [] if start.variables.get("OPENCODE_DISABLE_PROJECT_CONFIG") in ("1", "true") else folders[: root + 1]
    files = [own / name for name in ("config.json", *_FILES)]
    files += [start.directory / file] if (file := start.variables.get("OPENCODE_CONFIG")) else []
    later = [*reversed(project), *(each / ".opencode" for each in project), start.home / ".opencode"]
    later += [start.directory / folder] if (folder := start.variables.get("OPENCODE_CONFIG_DIR")) else []
    return [read(each) for each in (*files, *(place / name for place in later for name in _FILES))]


LAUNCH = Launch("opencode", ("opencode-ai",), _prepare, "--session {id}")
