"""What a request wants beyond a reply, and how a reply ended. Gateways carry these fields from dialect to dialect."""

from proxy.dialects.base import Fields
from proxy.dialects.chat_stream import first_choice
from proxy.wire.slices import Json, decode_object, opens_with


def asks_for_compaction(fields: Fields) -> bool:
    """The reply will be a summary of the history, and nothing else."""
    return opens_with(fields.get("compaction"), b"{")


def only_warms_cache(fields: Fields) -> bool:
    """No model will answer, and what is cached must be the start of a later request."""
    if opens_with(fields.get("max_tokens"), b"0") or opens_with(fields.get("generate"), b"f"):
        return True
    return "prompt_cache_options" in fields and decode_object(fields["prompt_cache_options"]).get("prewarm") is True


def keeps_one_turns_reasoning(fields: Fields) -> bool:
    """Whatever the model's default, reasoning from before the last user message is dropped."""
    return "reasoning" in fields and decode_object(fields["reasoning"]).get("context") == "current_turn"


def ended_by_choice(body: Json) -> bool:
    """The model ended its turn, and no limit, stop sequence or error did."""
    endings = body.get("stop_reason"), first_choice(body).get("finish_reason"), body.get("status")
    return any(ending in ("end_turn", "stop", "completed") for ending in endings) and not body.get("error")
