"""What tells one vendor from another: its hosts, the names of its models, and the start of its keys."""

import re
from typing import NamedTuple
from urllib.parse import urlsplit


class Vendor(NamedTuple):
    name: str
    domains: str
    models: str = ""
    """Found in the names of models that only it serves. Open models, which anyone hosts, say nothing."""
    keys: tuple[str, ...] = ()
    dialect: str = "chat"
    """Its own. `chat` stands for both of OpenAI's."""


OPENAI = Vendor(
    "OpenAI",
    "openai.com",
    r"(?:chat)?gpt(?!-oss)|o[1-9\[]|codex|text-embedding|dall-e|whisper|tts-|openai/",
    ("sk-proj-", "sk-svcacct-", "sk-admin-"),
)
ANTHROPIC = Vendor("Anthropic", "anthropic.com", "claude|anthropic|opus|sonnet|haiku", ("sk-ant-",), "messages")
GOOGLE = Vendor("Google", "googleapis.com", "gemini", ("AIza", "ya29."), "gemini")
BY_DIALECT = {vendor.dialect: vendor for vendor in (OPENAI, ANTHROPIC, GOOGLE)}
_VENDORS = (
    *BY_DIALECT.values(),
    Vendor("Bedrock", "", keys=("ABSK", "bedrock-api-key-")),  # Anyone's gateway can be on Amazon's domains.
    Vendor("DeepSeek", "deepseek.com", "deepseek"),
    Vendor("Groq", "groq.com", keys=("gsk_",)),
    Vendor("Mistral", "mistral.ai", "mistral|codestral|magistral"),
    Vendor("Moonshot", "moonshot.ai moonshot.cn", "kimi|moonshot"),
    Vendor("OpenRouter", "openrouter.ai", keys=("sk-or-",)),
    Vendor("xAI", "x.ai", "grok", ("xai-",)),
    Vendor("Z.ai", "z.ai bigmodel.cn", "glm"),
)


def vendor_at(url: str) -> Vendor | None:
    host = f".{urlsplit(url).hostname}"
    return next((each for each in _VENDORS if any(host.endswith(f".{d}") for d in each.domains.split())), None)


def vendor_of_models(pattern: str) -> Vendor | None:
    named = (each for each in _VENDORS if each.models)
    return next((each for each in named if re.search(rf"(?<![a-z])(?:{each.models})", pattern.lower())), None)


def vendor_of_key(key: str) -> Vendor | None:
    return next((each for each in _VENDORS if key.startswith(each.keys)), None)
