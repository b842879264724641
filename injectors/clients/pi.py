"""pi. Only on Messages does it flag a failure."""

import json

from injectors.clients.launching import ANTHROPIC, GOOGLE, OPENAI, Launch, Start, table_at, text_at
from injectors.clients.profile import Client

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
            calls.append(
                f"pi.registerProvider({json.dumps(name)}, {json.dumps({'baseUrl': start.machine.through(url)})});"
            )
    extension = "export default function (pi) {\n" + "\n".join(calls) + "\n}\n"
    start.arguments[:0] = ["--extension", start.machine.scratch("agentbar.js", extension)]


CLIENT = Client(
    name="pi",
    recognised_by={"user-agent": r"pi(?:/| \()"},
    notes=(r"Attached image\(s\) from tool result:", "The following is a summary of a branch that this conversation"),
    summary_requests=(r"<conversation>\n(?s:.*)\n\nThe messages above are (?:a conversation to summarize|NEW conv)",),
    summaries=("The conversation history before this point was compacted",),
    failure_openings=(
        r"could not find (?:the exact text|edits\[\d+\]) in ",
        r"found \d+ occurrences of (?:the text|edits\[\d+\]) in ",
        r'validation failed for tool "',
    ),
    failure_endings=(r"Command timed out after \d+ seconds$",),
    cancelled_openings=("skipped due to queued user message",),
    empty_results=(r"No (?:matches found|files found matching pattern)\s*\Z",),
    exit_code_statements=(r"^Command exited with code (-?\d+)\s*\Z",),
    framing_lines=(r"\(no output\)$",),
    launch=Launch("pi", ("@mariozechner/pi-coding-agent",), _prepare, "--continue"),
)
