"""Provider profiles. The first that matches a request's model and dialect applies; config's come before these."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, Literal, get_args

from pydantic import BeforeValidator, Field

from injectors.options import Options

DialectName = Literal["chat", "responses", "messages", "gemini"]
_ALL: tuple[DialectName, ...] = get_args(DialectName)
_COPILOT_MODEL = re.compile(r"(?:^|/)(?:github[-_]?)?copilot[/:]", re.I)
_COPILOT_HOST = re.compile(r"(?:^|\.)githubcopilot\.com$|^copilot-api\..*\.ghe\.com$")


def _pattern(value: Any) -> Any:
    try:
        return re.compile(value, re.I) if isinstance(value, str) else value
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error


ModelPattern = Annotated[re.Pattern[str], BeforeValidator(_pattern)]


class WithReasoning(Options):
    """What holds instead once a thread reasons, where a user turn would make the provider drop that reasoning."""

    mode: Literal["replace", "append"] = "replace"
    placement: Literal["user", "inline"] = "inline"
    dialects: tuple[DialectName, ...] = _ALL


class Profile(Options):
    models: ModelPattern
    """Searched for in the model's name, whatever the case."""
    dialects: tuple[DialectName, ...] = _ALL
    mode: Literal["replace", "append"] = "replace"
    placement: Literal["user", "inline"] = "user"
    with_reasoning: WithReasoning | None = None
    binds_thinking: bool = False
    """Signed thinking is valid only after the very history that it was written after."""
    may_end_empty: bool = False
    """Text after a tool's result can make it end its turn without a word."""
    trusts_user_turns: bool = False
    """It takes all text outside a tool's result for the user's, so no tool is quoted there."""
    keeps_json_in: tuple[DialectName, ...] = ()
    """The dialects in which a result that is JSON must stay JSON, since gateways parse it to translate it."""
    takes_markers: bool = False
    """It reads `cache_control` in Chat Completions too."""
    needs_markers: bool = False
    """It caches nothing without a `cache_control` marker."""
    takes_allowed_tools: bool = False
    """Its `tool_choice` can list the tools that may be called."""
    forcing: Literal["schema", "choice", "words"] = "schema"
    """How a call is forced: by `tool_choice` and a reply held to the tool's schema, by the first alone, or not."""
    cache_key_hosts: tuple[str, ...] = ()
    """Hosts that route by `prompt_cache_key`, which SDKs stop sending once the base URL changes."""
    min_cached_tokens: Annotated[int, Field(ge=0)] = 1024
    cache_seconds: Annotated[int, Field(gt=0)] = 300


def _profile(models: str, **fields: Any) -> Profile:
    return Profile.model_validate({"models": models, **fields})


def _claude(models: str, **fields: Any) -> Profile:
    fields |= {"forcing": "words"}  # A change of `tool_choice` voids its cache, and cannot go with thinking.
    return _profile(
        models, takes_markers=True, needs_markers=True, may_end_empty=True, trusts_user_turns=True, **fields
    )


def _gpt(models: str, **fields: Any) -> Profile:
    """Up to 5.5."""
    hosts = ["api.openai.com", "eu.api.openai.com", "us.api.openai.com"]
    fields |= {"forcing": "choice"}  # A schema for the reply goes at the start of its prompt.
    return _profile(models, with_reasoning=_INLINE, cache_key_hosts=hosts, takes_allowed_tools=True, **fields)


def _gemini(models: str, **fields: Any) -> Profile:
    """A user's message would begin a new turn, and nothing says where the implicit cache writes.

    Its signatures need only come back as they were: they are not bound to the history before them.
    """
    fields |= {"forcing": "choice"}
    return _profile(
        models, mode="append", placement="inline", keeps_json_in=["chat", "responses", "messages"], **fields
    )


def _claude_names(families: str, version: str) -> str:
    """Hosts write the version after the family or before it."""
    return rf"claude-(?:(?:{families})-{version}{_END}|{version}-(?:{families}))"


_NAME = r"claude-(?:(?:opus|sonnet|haiku)-)?"
_END = r"(?!\d)"  # A date may follow a version: claude-opus-5-20260801 is not 5.20.
_KEEPS_THINKING_INLINE = {"mode": "append", "placement": "inline"}
_INLINE = {"placement": "inline"}

BUILT_IN: dict[str, Profile] = {
    "claude-5.5": _claude(
        rf"{_NAME}(?:5[-.](?:[5-9]|1\d)|[6-9]|[1-9]\d|latest){_END}"
        r"|(?<![a-z])(?:fable|mythos)(?:-\d|-preview|-latest|$)"
        r"|claude-(?!opus|sonnet|haiku|instant)[a-z]+(?:-\d|-preview|-latest|(?![\w-]))",  # A newer family.
        mode="append",
        binds_thinking=True,
        min_cached_tokens=512,
    ),
    "claude-opus-4.5": _claude(_claude_names("opus", "4[-.][56]"), min_cached_tokens=4096),
    "claude-opus-4.7": _claude(_claude_names("opus", "4[-.]7"), min_cached_tokens=2048),
    "claude-opus-5": _claude(_claude_names("opus", "5"), min_cached_tokens=512),
    "claude-4.6": _claude(_claude_names("opus|sonnet", "4[-.][6-9]") + rf"|{_NAME}5{_END}"),
    "claude-haiku-4.5": _claude(
        _claude_names("haiku", r"4(?:[-.]5)?"), with_reasoning=_KEEPS_THINKING_INLINE, min_cached_tokens=4096
    ),
    "claude-haiku-3.5": _claude(_claude_names("haiku", r"3(?:[-.]5)?"), min_cached_tokens=2048),
    "claude": _claude(r"claude", with_reasoning=_KEEPS_THINKING_INLINE),
    "gpt-oss": _profile(r"gpt[-_]?oss", with_reasoning=_INLINE),  # Ollama's template drops it; OpenAI's does not.
    "gpt-5.6": _profile(
        rf"gpt-(?:5[-.](?:[6-9]|[1-9]\d)|[6-9]|[12]\d){_END}|(?:^|/|gpt-)daybreak-",
        mode="append",
        cache_seconds=1800,
        takes_allowed_tools=True,
        forcing="choice",
    ),
    "gpt-5.5": _gpt(rf"gpt-5[-.]5{_END}", cache_seconds=86400),
    "gpt": _gpt(r"gpt-(?:[345]|rosalind)|(?:^|[/:]|openai[-.])(?:o[134](?:[-:]|$)|codex-)"),
    "qwen": _profile(r"qwen|qwq", mode="append", placement="inline", takes_markers=True),
    "gemini-2.5": _gemini(rf"gemini-2[-.]5{_END}", min_cached_tokens=2048),
    "gemini": _gemini(r"gemini", min_cached_tokens=4096),
    "inline": _profile(
        r"deepseek|gemma|glm|kimi|moonshot|minimax|nemotron|(?:mi[sx]|minis|magis|devs|codes|pix|vox)tral",
        mode="append",
        placement="inline",
    ),
    "gemini-api": _gemini(r"", dialects=["gemini"], min_cached_tokens=4096),  # Tuned models and aliases.
}
# On Messages, only Claude hides its thinking behind a signature, and it takes a user's text after a result.
UNKNOWN = _profile("", with_reasoning=_INLINE | {"dialects": ["chat", "responses"]})


def match(profiles: Sequence[Profile], model: str, dialect: str) -> Profile | None:
    return next((each for each in profiles if dialect in each.dialects and each.models.search(model)), None)


def bills_user_turns(model: str, host: str) -> bool:
    """Copilot bills each request that ends in a user's message, whichever vendor's model it is. Tool steps are free."""
    return bool(_COPILOT_MODEL.search(model) or _COPILOT_HOST.search(host))
