"""Edits the texts of a system prompt: a string, a list of parts, a message, or Gemini's content."""

from collections.abc import Mapping

from msgspec import Raw

from proxy.wire.slices import decode, opens_with, raw, slice_array, slice_object

_HOLDS_TEXT = ("content", "parts", "text")


def with_texts(value: Raw, edits: Mapping[str, str]) -> Raw:
    """`edits` gives the new text for an old one. Cache markers, and whatever else lies beside a text, stay."""
    if opens_with(value, b'"'):
        edited = edits.get(decode(value))
        return value if edited is None else raw(edited)
    if opens_with(value, b"["):
        return raw([with_texts(each, edits) for each in slice_array(value)])
    if opens_with(value, b"{"):
        fields = slice_object(value)
        return raw(fields | {key: with_texts(fields[key], edits) for key in _HOLDS_TEXT if key in fields})
    return value
