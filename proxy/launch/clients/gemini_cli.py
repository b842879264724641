"""Points Gemini CLI at the proxy."""

import os
import sys
from typing import Any

from proxy.launch.config_files import merged, read, table_at, text_at
from proxy.launch.start import PROXY_VARIABLES, Launch, Start, first_of, network_in

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_KEY = "GEMINI_API_KEY"


def _prepare(start: Start) -> None:
    own = start.folder("GEMINI_CLI_HOME", "") / ".gemini"
    settings = merged(read(own / "settings.json"), read(start.directory / ".gemini" / "settings.json"))
    if stays_in_container(start, "GEMINI_SANDBOX", settings):
        return
    folders = (start.directory, *start.directory.parents)
    files = (
        *(folder / name for folder in folders for name in (".gemini/.env", ".env")),
        own / ".env",
        own.parent / ".env",
    )
    file, in_file = next(((each, read(each)) for each in files if os.path.exists(each)), (None, {}))
    network = {name: value for name, value in network_in(in_file).items() if name not in start.variables}
    if file in files[-2:]:
        start.network |= network
    elif first_of(network, PROXY_VARIABLES):
        start.leave_alone(f"{file} names a proxy that is not exported, and Gemini CLI may need it")
        return
    if not start.variables.get(_BASE_URL) and (url := text_at(in_file, _BASE_URL)):
        if file not in files[-2:]:  # A project's counts only if it trusts the folder.
            start.upstreams.pop(_BASE_URL, None)
            start.notes.append(f"{file} sets {_BASE_URL}; export that, and Gemini CLI gets blocks")
            return
        start.upstreams[_BASE_URL] = url
    _keep_its_log_in(start, text_at(settings, "security", "auth", "selectedType"), in_file | start.variables)


def _keep_its_log_in(start: Start, chosen: str, variables: dict[str, Any]) -> None:
    if chosen == "vertex-ai" or (not chosen and variables.get("GOOGLE_GENAI_USE_VERTEXAI") == "true"):
        if "GOOGLE_VERTEX_BASE_URL" not in start.upstreams:
            start.notes.append("on Vertex, Gemini CLI gets blocks once GOOGLE_VERTEX_BASE_URL names your region's host")
    elif chosen not in ("", "gemini-api-key", "gateway") or variables.get("GOOGLE_GENAI_USE_GCA") == "true":
        start.notes.append("signed in with Google, Gemini CLI uses an API that we do not read, so it gets no blocks")
    elif not chosen and variables.get(_KEY):
        # With a base URL it would choose "gateway" in the key's place, and then refuse that.
        start.variables.setdefault("GEMINI_CLI_AUTH_OVERRIDE", "gemini-api-key")


def stays_in_container(start: Start, variable: str, settings: dict[str, Any]) -> bool:
    """Leaves every base URL alone if its sandbox is a container, from which our ports cannot be reached."""
    is_flagged = start.has("-s", "--sandbox") and start.option("--sandbox") != "false"
    kind = str(start.variables.get(variable) or is_flagged or table_at(settings, "tools").get("sandbox") or "").lower()
    if kind in ("", "0", "false", "sandbox-exec") or (kind in ("1", "true") and sys.platform == "darwin"):
        return False
    start.leave_alone("its sandbox is a container, which cannot reach the proxy")
    return True


LAUNCH = Launch("gemini", ("@google/gemini-cli",), _prepare, "--resume")
