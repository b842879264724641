"""What a call's arguments ask for, apart from captions for the user and time-outs."""

import json
import re
from typing import Any

from injectors.events import ToolCalled
from injectors.quoting import clip, excerpt
from injectors.values import as_text, short_digest

_PATIENCE = re.compile(r"(?:\w+_)?time_?out(?:_?\w{1,8})?|yield_time_ms|max_output_tokens|initial_wait", re.I)
_CAPTIONS = frozenset(("explanation", "justification", "intent", "thought", "purpose", "caption", "reasoning"))
# Beside anything but a command, these can be the very thing that the call writes.
_CAPTIONS_OF_COMMANDS = _CAPTIONS | {"description", "summary", "reason", "title", "label", "comment", "security_risk"}
_PATH_KEYS = ("file_path", "path", "filePath", "filepath", "filename", "file")
_SHORTEST_VALUE_CHARS = 60
_sorted_json = json.JSONEncoder(sort_keys=True).encode


def essential(call: ToolCalled) -> Any:
    """The arguments without captions and time-outs; the very same object where there are none, or nothing else."""
    if not isinstance(arguments := call.arguments, dict):
        return arguments
    captions = _CAPTIONS_OF_COMMANDS if "command" in arguments or "cmd" in arguments else _CAPTIONS
    kept = {key: value for key, value in arguments.items() if key not in captions and not _PATIENCE.fullmatch(key)}
    return kept if 0 < len(kept) < len(arguments) else arguments


def identity(call: ToolCalled) -> str:
    """Equal for calls that ask for the same thing."""
    try:
        return short_digest(_sorted_json([call.name, essential(call)]))
    except (RecursionError, ValueError):
        return call.digest[:12]


def path_of(call: ToolCalled) -> str:
    """The one file that the call names, or nothing."""
    arguments = call.arguments if isinstance(call.arguments, dict) else {}
    return next((path for key in _PATH_KEYS if isinstance(path := arguments.get(key), str)), "")


def briefly(call: ToolCalled, limit: int) -> str:
    """The essential arguments on one line, without secrets. No one value crowds out the others."""
    arguments = essential(call)
    share = limit // len(arguments) if isinstance(arguments, dict) and arguments else limit
    return excerpt(as_text(clip(arguments, max(share, _SHORTEST_VALUE_CHARS))), limit)
