"""Makes outside text safe to put in a block: one line, capped, without secrets, unable to close the tag."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

from injectors.text.passwords import without_passwords, words_without_passwords
from injectors.text.secrets import REDACTED, is_secret_name, redact, redact_words

_LOOKAHEAD = 400  # Scrubbed past the cap, so that a secret which straddles it is still recognised.
_SHORTEST_STUMP = 3
_MAX_SECRETS = 64
_MAX_DEPTH = 8
_MAX_MEMBERS = 200

# Joiners stay, since Persian, Indic scripts and emoji need them. Direction overrides and tag characters hide text.
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\ufeff\U000e0000-\U000e007f]")
_CONTROL = re.compile("[\x00-\x08\x0e-\x1b\x7f]")
_FRAMING = re.compile(
    r"<(?=[\s/\\\u200c\u200d]*(?:agent_status|system-reminder|tool_response|tool_call)|[|\uff5c])", re.I
)
_NOT_IN_A_NAME = re.compile(r"[^\w.:/-]")


def defuse(line: str) -> str:
    """The line can no longer break in two, or open or close a tag that a model takes for framing."""
    if not line.isprintable():
        line = _INVISIBLE.sub("", " ".join(line.splitlines()))
    return _FRAMING.sub("\u2039", line) if "<" in line else line


@lru_cache(maxsize=2048)
def _scrub(text: str) -> str:
    return redact_words(_INVISIBLE.sub("", " ".join(without_passwords(text, REDACTED).split())))


def joined_secrets(older: Iterable[str], newer: Iterable[str]) -> list[str]:
    """Past the cap, the oldest go."""
    return list(dict.fromkeys([*older, *newer]))[-_MAX_SECRETS:]


def conceal(text: str, secrets: Iterable[str]) -> str:
    for secret in secrets:
        text = text.replace(secret, REDACTED)
        # Text is cut before it is stored, which may be before the secret was known for one.
        for length in range(min(len(secret) - 1, len(text)), _SHORTEST_STUMP - 1, -1) if "…" in text else ():
            text = text.replace(secret[:length] + "…", REDACTED + "…")
    return text


def excerpt(text: str, limit: int, secrets: Iterable[str] = ()) -> str:
    text = text.lstrip()
    head = text[: limit + _LOOKAHEAD]
    cut = len(head) < len(text)
    head = defuse(_scrub(conceal(head, secrets) if secrets else head))
    return head[: limit - 1].rstrip() + "…" if cut or len(head) > limit else head


def passage(text: str, limit: int, secrets: Iterable[str] = ()) -> str:
    """As `excerpt`, for a whole answer: its lines stay as they are, and `token = next(tokens)` is code."""
    head = redact(_INVISIBLE.sub("", conceal(text[: limit + _LOOKAHEAD], secrets)), keeps_code=True)
    return head[: limit - 1] + "…" if max(len(head), len(text) - _LOOKAHEAD) > limit else head


def clip(value: Any, limit: int, depth: int = 0) -> Any:
    """A JSON value with its long strings cut and its secrets removed, fit to be stored."""
    if isinstance(value, str):
        return _with_its_keys(value, limit)
    if isinstance(value, dict | list) and depth >= _MAX_DEPTH:
        return "…"
    if isinstance(value, list):
        members = value[:_MAX_MEMBERS]
        if all(isinstance(each, str) for each in members):  # It may be a command.
            members = words_without_passwords([each[: limit + _LOOKAHEAD + 1] for each in members], REDACTED)
        return [clip(member, limit, depth + 1) for member in members]
    if isinstance(value, dict):
        return {
            key[:limit]: REDACTED if is_secret_name(key) else clip(member, limit, depth + 1)
            for key, member in list(value.items())[:_MAX_MEMBERS]
        }
    return value


def _with_its_keys(text: str, limit: int) -> str:
    """An excerpt in which Ctrl-C is `^C` and a bare Enter stays, unless such a character could split a secret."""
    if text.isspace():
        return text[:limit]
    plain, head = excerpt(text, limit), text[: limit + _LOOKAHEAD + 1]
    if REDACTED in plain or not _CONTROL.search(head):
        return plain
    return excerpt(_CONTROL.sub(lambda found: "^" + chr(ord(found[0]) ^ 0x40), head), limit)


def safe_name(name: str) -> str:
    """A model can invent a tool name of any length, holding anything."""
    name = name[:64]
    return name if name.isascii() and name.isidentifier() else _NOT_IN_A_NAME.sub("_", name) or "unnamed"
