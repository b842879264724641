"""Lists that a Chat stream sends in fragments: reasoning details, thinking blocks and the parts of a content."""

from collections.abc import Iterable
from typing import Any

from proxy.wire.slices import Json, as_object, as_string

_GROWING_FIELD = {"text": "text", "thinking": "thinking", "reasoning.text": "text", "reasoning.summary": "summary"}
"""By the type of an entry. Entries of other types come whole."""


def joined(fragments: Iterable[Any]) -> list[Any]:
    """The list as an unstreamed reply has it. A signature is valid only with the whole of its text."""
    runs: list[list[Any]] = []
    for fragment in fragments:
        if runs and _continues(as_object(fragment), as_object(runs[-1][-1])):
            runs[-1].append(fragment)
        else:
            runs.append([fragment])
    return [_whole(run) if len(run) > 1 else run[0] for run in runs]


def _continues(fragment: Json, before: Json) -> bool:
    kind = as_string(fragment.get("type"))
    if kind not in _GROWING_FIELD or kind != before.get("type"):
        return False
    is_other = any(fragment.get(key) != before[key] for key in _names(fragment) & _names(before))
    return not is_other and not (before.get("signature") and fragment.get(_GROWING_FIELD[kind]))


def _names(fragment: Json) -> set[str]:
    """The fields by which it says which entry it is part of."""
    return {key for key in ("index", "id") if fragment.get(key) is not None}


def _whole(run: list[Json]) -> Json:
    key = _GROWING_FIELD[run[0]["type"]]
    entry = run[0] | {name: value for fragment in run for name, value in fragment.items() if value}
    pieces = [fragment.get(key) for fragment in run]
    if any(isinstance(piece, list) for piece in pieces):  # Mistral's thinking is itself a list of parts.
        return entry | {key: joined(part for piece in pieces if isinstance(piece, list) for part in piece)}
    return entry | {key: "".join(map(as_string, pieces))}
