"""Cache markers, as clients place them."""

MARKER = {"type": "ephemeral"}
HOUR = {"type": "ephemeral", "ttl": "1h"}


def markers_of(seen):
    return [block.marker for block in seen.blocks if block.marker]


def move_marker(agent):
    """Onto the last block. A message that loses it goes back to being a string, as in Claude Code."""
    for message in agent.history:
        if isinstance(parts := message.get("content"), list) and parts[-1].pop("cache_control", None):
            message["content"] = parts[0]["text"] if len(parts) == 1 and "text" in parts[0] else parts
    last = agent.history[-1]
    if isinstance(last["content"], str):
        last["content"] = [{"type": "text", "text": last["content"]}]
    last["content"][-1]["cache_control"] = MARKER
