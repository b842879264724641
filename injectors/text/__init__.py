"""Outside text and JSON: reading it, shortening it, and making it safe to quote. Nothing here knows of tools."""

from injectors.text.abridging import Abridged, abridge, kept_answer
from injectors.text.conditions import CHAINS, holds, is_true, names_in, reading_children, syntax_tree
from injectors.text.laziness import Deferred, decode_deferred, encode_deferred, lazy
from injectors.text.passwords import words_without_passwords
from injectors.text.quoting import clip, conceal, defuse, excerpt, joined_secrets, safe_name
from injectors.text.secrets import REDACTED, SHORT_ID, is_secret_name, redact
from injectors.text.values import (
    NO_OUTPUT,
    as_text,
    counted,
    duration,
    iso_time,
    parsed,
    pick,
    remember,
    short_digest,
    sorted_json,
    uncoloured,
)
from injectors.text.yes_no import answer_in, says_something
