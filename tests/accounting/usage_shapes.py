"""How each provider reports usage, whole and in a stream, and what that means in tokens."""

from typing import NamedTuple


class Shape(NamedTuple):
    dialect: str
    whole: dict
    events: list
    tokens: tuple
    """Input with cached tokens included, read, written and output."""


_TEXT = {"choices": [{"index": 0, "delta": {"role": "assistant", "content": "Done."}}], "usage": None}
_FINISH = {"index": 0, "delta": {}, "finish_reason": "stop"}
_CHAT = {"prompt_tokens": 1000, "completion_tokens": 7}


def chat(fields, tokens, *last_chunks):
    """By default the usage comes in a chunk of its own."""
    chunks = last_chunks or ({"choices": [_FINISH]}, {"choices": [], **fields})
    return Shape("chat", fields, [_TEXT, *chunks, "[DONE]"], tokens)


def on_finish(fields, tokens):
    return chat(fields, tokens, {"choices": [_FINISH], **fields})


def detailed(**details):
    return {"usage": _CHAT | {"prompt_tokens_details": details}}


def responses(usage, tokens, ending="completed"):
    reply = {"id": "resp_1", "status": ending, "output": [], "usage": usage}
    opening = {"type": "response.created", "response": reply | {"status": "in_progress", "usage": None}}
    return Shape("responses", {"usage": usage}, [opening, {"type": f"response.{ending}", "response": reply}], tokens)


def messages(usage, tokens, start=None, deltas=None):
    opening = {"id": "msg_1", "role": "assistant", "content": [], "usage": start or usage | {"output_tokens": 1}}
    events = [{"type": "message_start", "message": opening}]
    events += ({"type": "message_delta", "delta": {}, "usage": each} for each in deltas or [usage])
    return Shape("messages", {"usage": usage}, [*events, {"type": "message_stop"}], tokens)


def claude(fresh, read, written, output=7):
    counts = {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    return counts | {"output_tokens": output}


_KIMI = _CHAT | {"cached_tokens": 768}
_KIMI_CHUNK = {"choices": [_FINISH | {"usage": _KIMI}]}
_RESPONSES = {"input_tokens": 1000, "output_tokens": 7}
_WRITES = {"cached_tokens": 600, "cache_write_tokens": 300}
_BY_LIFETIME = {"cache_write_tokens_details": {"ttl_30m_tokens": 200, "ttl_12h_tokens": 100}}
_ITERATIONS = [claude(5000, 100, 0, 400) | {"type": "compaction"}, claude(10, 600, 300) | {"type": "message"}]
_GEMINI = {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 7}
_BEDROCK = {"inputTokens": 100, "cacheReadInputTokens": 600, "cacheWriteInputTokens": 300, "outputTokens": 7}
_TIMINGS = {"timings": {"cache_n": 600, "prompt_n": 400, "predicted_n": 7}}

SHAPES = {
    "openai": chat(detailed(cached_tokens=896), (1000, 896, None, 7)),
    "openai, a reported zero": chat(detailed(cached_tokens=0), (1000, 0, None, 7)),
    "openai, azure and openrouter with writes": chat(detailed(**_WRITES), (1000, 600, 300, 7)),
    "deepseek": on_finish(
        {"usage": _CHAT | {"prompt_cache_hit_tokens": 640, "prompt_cache_miss_tokens": 360}}, (1000, 640, None, 7)
    ),
    "deepseek, both paths": on_finish(
        {"usage": detailed(cached_tokens=640)["usage"] | {"prompt_cache_hit_tokens": 640}}, (1000, 640, None, 7)
    ),
    "kimi, in the choice": chat({"usage": _KIMI}, (1000, 768, None, 7), _KIMI_CHUNK),
    "kimi, twice": chat({"usage": _KIMI}, (1000, 768, None, 7), _KIMI_CHUNK, {"choices": [], "usage": _KIMI}),
    "qwen": chat(detailed(cached_tokens=600, cache_creation_input_tokens=300), (1000, 600, 300, 7)),
    "glm": on_finish(detailed(cached_tokens=600), (1000, 600, None, 7)),
    "groq": chat({"usage": _CHAT}, (1000, None, None, 7), {"choices": [_FINISH], "x_groq": {"usage": _CHAT}}),
    "gemini native": on_finish({"usageMetadata": _GEMINI | {"thoughtsTokenCount": 20}}, (1000, 600, None, 27)),
    "bedrock converse": chat({"usage": _BEDROCK}, (1000, 600, 300, 7)),
    "vllm with details": chat(detailed(cached_tokens=600, created_cache_tokens=400), (1000, 600, 400, 7)),
    "vllm and sglang without": chat({"usage": _CHAT | {"prompt_tokens_details": None}}, (1000, None, None, 7)),
    "llama.cpp": chat({"usage": _CHAT} | _TIMINGS, (1000, 600, None, 7)),
    "llama.cpp, timings alone": on_finish(_TIMINGS, (1000, 600, None, 7)),
    "ollama": on_finish(
        {"prompt_eval_count": 1000, "prompt_eval_cached_count": 600, "eval_count": 7}, (1000, 600, None, 7)
    ),
    "ollama, older": on_finish({"prompt_eval_count": 1000, "eval_count": 7}, (1000, None, None, 7)),
    "claude through a gateway": chat({"usage": _CHAT | claude(100, 600, 300)}, (1000, 600, 300, 7)),
    "none": on_finish({}, (None, None, None, None)),
    "nonsense": chat({"usage": {"prompt_tokens": "9", "completion_tokens": -1, "cached_tokens": True}}, (None,) * 4),
    "responses": responses(_RESPONSES | {"input_tokens_details": _WRITES | _BY_LIFETIME}, (1000, 600, 300, 7)),
    "responses, incomplete": responses(_RESPONSES, (1000, None, None, 7), "incomplete"),
    "responses, claude through a gateway": responses(
        claude(1000, 600, 300) | {"input_tokens_details": {"cached_tokens": 600}}, (1000, 600, 300, 7)
    ),
    "anthropic": messages(claude(100, 600, 300), (1000, 600, 300, 7), deltas=[{"output_tokens": 7}]),
    "anthropic, the same counts in both events": messages(claude(9, 1, 0), (10, 1, 0, 7)),
    "anthropic, a delta that lowers the input": messages(
        claude(18, 8831, 0), (8849, 8831, 0, 7), start={"input_tokens": 8834, "output_tokens": 0}
    ),
    "anthropic, null in a delta": messages(
        claude(100, 600, 300), (1000, 600, 300, 7), deltas=[claude(None, None, None, 3), claude(None, None, None)]
    ),
    "anthropic, compaction": messages(claude(10, 600, 300) | {"iterations": _ITERATIONS}, (6010, 700, 300, 407)),
    "anthropic, compaction without caching": messages(
        _RESPONSES | {"iterations": [_RESPONSES | {"type": "compaction"}]}, (2000, None, None, 14)
    ),
    "llama.cpp messages": messages(
        {"input_tokens": 400, "cache_read_input_tokens": 600, "output_tokens": 7}, (1000, 600, None, 7)
    ),
}
