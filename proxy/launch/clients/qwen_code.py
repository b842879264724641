"""Points Qwen Code at the proxy."""

import json
import sys
from pathlib import Path
from typing import Any

from proxy.launch.clients.gemini_cli import stays_in_container
from proxy.launch.config_files import merged, read, table_at, text_at
from proxy.launch.start import Launch, Start, is_on, network_in

_BASE_URL = "OPENAI_BASE_URL"
_DASHSCOPE = "https://dashscope.aliyuncs.com/compatible-mode/v1"
# Qwen Code fits its requests to these hosts, which it does not know behind our port. The first two then refuse them.
_NEED_THEIR_FIXES = ("api.cerebras.ai", "api.fireworks.ai")
_HAVE_FIXES = (
    *("openai.com", "anthropic.com", "openrouter.ai", "requesty.ai", "deepseek.com", "z.ai", "bigmodel.cn"),
    *("xiaomimimo.com", "modelscope.cn", "minimax.io", "minimaxi.com", "mistral.ai"),
)
_SYSTEM_VARIABLE = "QWEN_CODE_SYSTEM_SETTINGS_PATH"
_SYSTEM_FOLDER = "/Library/Application Support/QwenCode" if sys.platform == "darwin" else "/etc/qwen-code"


def _prepare(start: Start) -> None:
    """A model's entry in `modelProviders` wins over the flag, that over the variable, and that over the settings."""
    machine, own = start.machine, start.folder("QWEN_HOME", ".qwen")
    system = read(Path(start.variables.get(_SYSTEM_VARIABLE) or f"{_SYSTEM_FOLDER}/settings.json"))
    settings = merged(read(own / "settings.json"), system)
    url = start.option("--openai-base-url", "--openaiBaseUrl") or start.variables.get(_BASE_URL, "")
    if stays_in_container(start, "QWEN_SANDBOX", settings):
        return
    if _project_chooses(start, url):
        start.upstreams.pop(_BASE_URL, None)
        start.notes.append("this project's .qwen folder chooses the provider, so Qwen Code gets no blocks")
        return
    if text_at(settings, "security", "auth", "selectedType") == "qwen-oauth" and not start.has("--auth-type"):
        start.leave_alone("Qwen Code's OAuth log-in chooses its own address")
        return
    in_file = read(own / ".env")
    start.network |= {name: value for name, value in network_in(in_file).items() if name not in start.variables}
    start.use_proxy(start.option("--proxy") or text_at(settings, "proxy"))
    if start.options("--openai-base-url", "--openaiBaseUrl"):
        start.set_option("--openai-base-url", _through(start, url), "--openaiBaseUrl")
    if url or _BASE_URL in start.upstreams:
        url = url or text_at(in_file, _BASE_URL) or _stated_url(settings) or _DASHSCOPE
        start.upstreams[_BASE_URL] = url
        if _through(start, url) == url:
            del start.upstreams[_BASE_URL]
    if pointed := _pointed_models(start, settings):
        start.variables[_SYSTEM_VARIABLE] = machine.scratch("qwen-settings.json", json.dumps(merged(system, pointed)))
    _keep_dashscope_known(start, text_at(settings, "model", "baseUrl") or _url_of_model(start, settings) or url)


def _through(start: Start, url: str) -> str:
    host = url.partition("//")[2].partition("/")[0]
    if is_on(url, *_NEED_THEIR_FIXES):
        start.notes.append(f"Qwen Code must know {host} by its address, so it gets no blocks there")
        return url
    if is_on(url, *_HAVE_FIXES):
        start.notes.append(f"behind agentbar Qwen Code leaves out its settings for {host}, as for thinking and caching")
    return start.machine.through(url)


def _project_chooses(start: Start, given_url: str) -> bool:
    """A project's files count only if it trusts the folder, so where a key should go is then not known."""
    settings, variables = (read(start.directory / ".qwen" / name) for name in ("settings.json", ".env"))
    states_url = not given_url and bool(_stated_url(settings) or _BASE_URL in variables)
    return start.directory != start.home and ("modelProviders" in settings or states_url)


def _stated_url(settings: dict[str, Any]) -> str:
    return text_at(settings, "env", _BASE_URL) or text_at(settings, "security", "auth", "baseUrl")


def _models(settings: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: models for name, models in table_at(settings, "modelProviders").items() if isinstance(models, list)}


def _url_of_model(start: Start, settings: dict[str, Any]) -> str:
    name = start.option("-m", "--model") or text_at(settings, "model", "name")
    models = (model for each in _models(settings).values() for model in each)
    return next((text_at(model, "baseUrl") for model in models if text_at(model, "id") == name), "")


def _pointed_models(start: Start, settings: dict[str, Any]) -> dict[str, Any]:
    def pointed(entry: Any) -> Any:
        return entry | {"baseUrl": _through(start, url)} if (url := text_at(entry, "baseUrl")) else entry

    if not (models := {name: [*map(pointed, each)] for name, each in _models(settings).items()}):
        return {}
    chosen = {"baseUrl": url} if (url := text_at(settings, "model", "baseUrl")) else {}
    return {"modelProviders": table_at(settings, "modelProviders") | models, "model": pointed(chosen)}


def _keep_dashscope_known(start: Start, url: str) -> None:
    """It asks for DashScope's cache only where it knows the host, or is told of a proxy for it."""
    if ".aliyuncs.com/" in url:
        start.variables["DASHSCOPE_PROXY_BASE_URL"] = start.machine.through(url)


LAUNCH = Launch("qwen", ("@qwen-code/qwen-code",), _prepare, "--continue")
