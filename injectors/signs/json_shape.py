"""The top-level keys of a result that is a JSON object, or a Python dict printed as it is."""

from typing import Any

from injectors.call_kinds import is_lookup, name_words
from injectors.signs import Verdict, languages
from injectors.signs.api_code import by_api_code
from injectors.signs.fields import MAX_KEYS, Fields, first_text, normalised
from injectors.signs.json_failure import REASON_KEYS, detail_of, is_a_record, label_of_failure
from injectors.signs.json_process import by_live_job, by_process, output_of
from injectors.signs.json_wrappings import inner_object

_IRREGULAR = {"send": "sent", "pay": "paid", "write": "written", "buy": "bought", "sell": "sold", "apply": "applied"}
_DEEDS = {
    "refunded", "paid", "charged", "sent", "booked", "created", "updated", "deleted", "saved", "applied", "submitted",
    "cancelled", "canceled", "transferred", "processed",
}  # fmt: skip
# For these tools `false` is an answer, or what was asked for.
_EITHER_WAY = {"set", "toggle", "or", "upsert", "ensure", "verify", "validate", "match", "is", "has", "detect"}


def by_shape(value: Any, text: str, tool: str = "") -> Verdict:
    """The verdict on a value that was read from `text`."""
    value = inner_object(value) or value
    if not isinstance(value, dict) or len(value) > MAX_KEYS:
        return Verdict("returned", output=text)
    fields = normalised(value)
    if process := by_process(fields, text):
        return process
    text = output_of(fields, text)
    if (label := label_of_failure(fields, is_lookup(tool))) is not None:
        return Verdict("failed", label, detail_of(value), text)
    vouched = any(fields.get(key) is True for key in ("success", "successful", "ok"))
    if not vouched and (coded := by_api_code(fields)):
        return coded._replace(output=text)
    return _by_what_was_done(fields, text, tool, vouched)


def _by_what_was_done(fields: Fields, text: str, tool: str, vouched: bool) -> Verdict:
    lookup = is_lookup(tool)
    deeds = {} if lookup else _deeds(fields, tool)
    if deeds and not any(deeds.values()):
        return Verdict("failed", "", first_text(fields, REASON_KEYS) or f"{next(iter(deeds))}: false", text)
    status = first_text(fields, ("status",)).lower()
    if not lookup and (fields.get("timedout") is True or status in ("timeout", "timed_out")):
        return Verdict("failed", "", "timed out", text)
    if live := by_live_job(fields, status, text):
        return live
    succeeded = vouched or deeds or status in languages.SUCCESS_STATUS
    return Verdict("ok" if succeeded else "returned", output=text)


def _deeds(fields: Fields, tool: str) -> dict[str, bool]:
    """The fields that say whether the tool did what it is named for, as `refunded` does for `issue_refund`."""
    flags = {key: member for key, member in fields.items() if isinstance(member, bool)}
    words = name_words(tool)
    if not flags or not words or not _EITHER_WAY.isdisjoint(words):
        return {}
    own = {_IRREGULAR.get(word) or form for word in words for form in (f"{word}d", f"{word}ed", f"{word}{word[-1]}ed")}
    if len(fields.keys() - {*REASON_KEYS}) == 1:
        own |= _DEEDS
    return {key: member for key, member in flags.items() if key in own and (member or not is_a_record(fields))}
