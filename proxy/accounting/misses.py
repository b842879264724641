"""Why a request read less from the cache than it could have, how much less, and what would cure it."""

import json
import re
import tomllib
from contextlib import suppress
from itertools import zip_longest

from msgspec import Struct
from msgspec.structs import replace

from injectors.text import duration, safe_name
from proxy.accounting.counts import CHARS_PER_TOKEN
from proxy.accounting.losses import Loss
from proxy.accounting.shapes import first_change
from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.dialects.usage import Usage
from proxy.history.preamble import LineHash, System, ToolList
from proxy.ledger.ledger import Entry, Ledger, Opening
from proxy.ledger.records import Attempt, Miss, Outcome, Shape
from proxy.providers.profiles import Profile
from state_store import StoreError

_REPAIRS = ("clock", "tool_order")
_MAX_VOLATILE_LINES = 4
_CLOCK_HINT = "that line holds a date or a time, which is a clock; repair moves it into the block"
_LINE_HINTS = {
    "t": "that line holds a date or a time; take it out, since the block tells the time",
    "i": "that line holds an id; move it to the end of the conversation",
}
_ALREADY_SET = (
    "its cure is in the config, but does not reach a thread that began before it was set, a line that holds a secret, "
    "or a request that takes no edit"
)
_ONLY_OBSERVING = 'no cure takes effect while mode = "observe"'
_SETTINGS_BY_CAUSE = {"system_changed": {"repair", "volatile_lines"}, "tools_changed": {"repair"}}


class CacheView(Struct, frozen=True, kw_only=True):
    """What the provider saw of this request."""

    attempt: Attempt
    system: System
    tools: ToolList
    items: bytes
    profile: Profile
    may_need_markers: bool
    """No profile names the model, and its dialect's own vendor caches nothing without markers."""
    steady_tokens: int = 0
    """About how many come before the first line that we have moved out of the system prompt."""
    settings: TenantSettings
    obstacles: dict[str, str]
    """By cause, why its cure cannot work for this request."""
    preamble: str = ""
    """For a thread's first request: a digest of the model, tools and system prompt, less what repair could mend."""
    preamble_tokens: int = 0


def earlier_opening(ledger: Ledger, seen: CacheView) -> Opening | None:
    """The last thread that began as this one does, if the cache could still hold it. This one takes its place."""
    if not seen.preamble:
        return None
    key, attempt = (ledger.tenant, seen.preamble), seen.attempt
    before = ledger.cache.openings.get(key)
    mine = Opening(attempt.at, attempt.shape, seen.system.lines, seen.tools.named)
    ledger.cache.openings.put(key, mine, 1000 + len(mine.lines) + 200 * len(mine.tools))
    return (
        before if before and attempt.at - before.at <= (before.shape.lifetime or seen.profile.cache_seconds) else None
    )


async def explain_miss(
    ledger: Ledger, lineage: Lineage, seen: CacheView, opening: Opening | None, rounds: list[Usage]
) -> Miss | None:
    if not rounds or (read := rounds[0].read) is None:
        return None
    before = last_answered(lineage)
    sent = _input_tokens(before)
    # Never more than this request has. It may go back, or the earlier count may sum the rounds of a server's tool.
    expected = min(sent, rounds[0].input or sent)
    is_low = read * 2 < (expected or rounds[0].input or 0)
    if not before or not before.outcome:
        return (opening and _unshared(opening, seen, rounds[0])) or (Miss("first_request") if is_low else None)
    lost = _lost_tokens(before.attempt, sent, expected, rounds[0])
    if not is_low and not lost:
        return None
    miss = await _change(ledger, before, seen) or _edit(before, seen, lineage, is_low)
    if not miss and (is_low or seen.attempt.prunes):
        miss = _circumstance(before.attempt, before.outcome, seen, expected)
    # A prompt that is too short for the cache has lost nothing.
    return _advised(replace(miss, tokens=lost), seen) if miss and miss.cause != "too_short" else miss


def _unshared(before: Opening, seen: CacheView, usage: Usage) -> Miss | None:
    """What a first request could have read of another thread's, but for a change that has a cure."""
    shared, read, shape = min(seen.preamble_tokens, usage.input or 0), usage.read or 0, seen.attempt.shape
    if (
        read * 2 >= shared
        or shared < seen.profile.min_cached_tokens
        or (seen.profile.needs_markers and not shape.marked)
    ):
        return None
    if before.shape.tools != shape.tools:
        miss = replace(_tool_change(before.tools, seen.tools.named), cure=_cure_for_tools(before.shape, seen))
    else:
        miss = _system_change(before.lines, seen)
    return _advised(replace(miss, tokens=shared - read), seen) if miss.cure else None


def _advised(miss: Miss, seen: CacheView) -> Miss:
    """Keeps of its cure what would help, and says why the loss goes on where that is not all."""
    if not miss.cure:
        return miss
    if obstacle := seen.obstacles.get(miss.cause):
        return replace(miss, hint=f"no setting can cure this, since {obstacle}", cure="")
    cure = _missing_lines(miss.cure, seen.settings)
    hint = _ONLY_OBSERVING if seen.settings.mode == "observe" else miss.hint if cure else _ALREADY_SET
    return replace(miss, hint=hint, cure=cure)


def last_answered(lineage: Lineage) -> Entry | None:
    entries = (lineage.abandoned, lineage.retry_of, lineage.compacted, lineage.parent and lineage.parent.entry)
    return next((each for each in entries if each and each.outcome and each.outcome.answered), None)


def _input_tokens(before: Entry | None) -> int:
    """Of its last round; 0 where we cannot tell."""
    rounds = before.outcome.stats.usage if before and before.outcome else []
    return (rounds[-1].input or 0) if rounds else 0


def _lost_tokens(before: Attempt, sent: int, expected: int, usage: Usage) -> int:
    """How many of the earlier request's were not read, less a block that was taken away since."""
    gone = len(before.block.text) // CHARS_PER_TOKEN if before.block and not before.keeps_block else 0
    return max(0, min(sent - gone, expected) - (usage.read or 0))


async def _change(ledger: Ledger, before: Entry, seen: CacheView) -> Miss | None:
    old, new = before.attempt.shape, seen.attempt.shape
    if old.model != new.model:
        return Miss("model_changed", f"{old.model} to {new.model}", "each model has a cache of its own")
    with suppress(StoreError):  # Without the store we know what changed, and not where.
        if old.tools != new.tools:
            named = await ledger.record(list[tuple[str, str]], before.conversation, f"shape/{old.tools}")
            return replace(_tool_change(named or [], seen.tools.named), cure=_cure_for_tools(old, seen))
        if old.system != new.system:
            lines = await ledger.record(str, before.conversation, f"shape/{old.system}")
            return _system_change(lines or "", seen)
    if old.tools != new.tools or old.system != new.system:
        return Miss("tools_changed" if old.tools != new.tools else "system_changed")
    if before.attempt.served != seen.attempt.served:
        return Miss("tools_changed", "the served tools", "they were offered in one request and not in the other")
    return None


def _edit(before: Entry, seen: CacheView, lineage: Lineage, is_low: bool) -> Miss | None:
    goes_back = lineage.abandoned is not None and seen.attempt.shape.length <= before.attempt.shape.length
    if goes_back and not is_low:
        return None  # It has not lost what it left behind.
    if (items := first_change(before.attempt.shape, seen.items)) is not None:
        place = f"message {items.stop}" if len(items) == 1 else f"one of messages {items.start + 1} to {items.stop}"
        return Miss("history_changed", place, "the app edited, trimmed or compacted it; only ever add to a history")
    return None


def _circumstance(attempt: Attempt, outcome: Outcome, seen: CacheView, expected: int) -> Miss:
    profile, shape = seen.profile, attempt.shape
    idle, lifetime = seen.attempt.at - outcome.at, shape.lifetime or profile.cache_seconds
    was_cached = any(usage.read or usage.written for usage in outcome.stats.usage)
    if _lacks_marker(attempt, seen, was_cached) and expected >= profile.min_cached_tokens:
        cure = 'cache_markers = "add"'
        return Miss("no_marker", hint=f"this provider caches nothing without cache_control; set {cure}", cure=cure)
    if idle > lifetime:
        return Miss(
            "expired", f"idle for {duration(idle)}", f"the provider keeps an entry for about {duration(lifetime)}"
        )
    # A profile's minimum is a guess for most models, and any cached token disproves it.
    if 0 < expected < profile.min_cached_tokens and not was_cached:
        return Miss(
            "too_short", f"{expected} tokens", f"the provider caches from {profile.min_cached_tokens} tokens on"
        )
    if seen.attempt.prunes and seen.attempt.carrying:
        return Miss("pruned", hint="planned: carrying the old results had cost as much as this")
    if seen.attempt.prunes:
        return Miss("history_changed", "old results were pruned", "raise prune.batch_tokens to prune less often")
    if _block_was_cached(attempt, outcome, profile, was_cached):
        cure = 'mode = "append"'
        return Miss("status_block", hint=f"the provider cached our block with the history; set {cure}", cure=cure)
    return Miss("unknown", hint="nothing that we can see has changed; the provider may have evicted the entry")


def _lacks_marker(before: Attempt, seen: CacheView, was_cached: bool) -> bool:
    needs_markers = seen.profile.needs_markers or (seen.may_need_markers and not was_cached)
    return needs_markers and not (before.shape.marked and seen.attempt.shape.marked)


def _block_was_cached(before: Attempt, outcome: Outcome, profile: Profile, was_cached: bool) -> bool:
    """The provider seems to have cached a block that we then took away."""
    if not before.block or before.keeps_block or before.shape.marked:
        return False
    wrote_at_end = any(usage.written for usage in outcome.stats.usage)
    return wrote_at_end or profile.mode == "append" or (was_cached and _missed_too(outcome))


def _missed_too(outcome: Outcome) -> bool:
    """The request before missed in the same way, which chance evictions seldom do."""
    return outcome.stats.miss is not None and outcome.stats.miss.cause in ("unknown", "status_block")


def saved_by_repair(lineage: Lineage, seen: CacheView, opening: Opening | None, rounds: list[Usage]) -> dict[str, int]:
    """An estimate for `RequestStats.saved`: the tokens read from the cache that lie after the client's own change."""
    before, read = last_answered(lineage), rounds[0].read if rounds else None
    old, new = before.attempt.shape if before else opening.shape if opening else None, seen.attempt.shape
    if not old or not read:
        return {}
    if new.given_tools and new.given_tools != (old.given_tools or old.tools):
        saved = read  # Tools come first in a prompt.
    elif new.given_system and new.given_system != (old.given_system or old.system):
        saved = read - seen.steady_tokens
    else:
        return {}
    return {"repair": saved} if saved > 0 else {}


def _tool_change(old: list[tuple[str, str]], new: list[tuple[str, str]]) -> Miss:
    if sorted(old) == sorted(new):
        moved = next((name for (name, _), (was, _) in zip(new, old, strict=True) if name != was), "")
        return Miss("tools_changed", f"{safe_name(moved)} moved", "the tools were reordered; sort them")
    before, after = dict(old), dict(new)
    name = next((name for name in (*after, *before) if before.get(name) != after.get(name)), "")
    what = "was added" if name not in before else "was removed" if name not in after else "changed"
    return Miss("tools_changed", f"{safe_name(name)} {what}", "offer the same tools on every request")


def _system_change(old_lines: str, seen: CacheView) -> Miss:
    system = seen.system
    old, new = (list(map(LineHash.parse, lines.split())) for lines in (old_lines, system.lines))
    pairs = list(zip_longest(old, new, fillvalue=LineHash()))
    if not (changed := [number for number, (was, now) in enumerate(pairs) if was.text != now.text]):
        return Miss("system_changed")
    clocks = {clock.line for clock in system.clocks}
    usual = _LINE_HINTS.get(
        pairs[changed[0]][1].holds, "keep the system prompt the same, and add what is new at the end"
    )
    hint = _CLOCK_HINT if changed[0] in clocks else usual
    others = [pairs[number] for number in changed if number not in clocks]
    cure = _volatile_lines(others, seen) if others else ""
    if not clocks.isdisjoint(changed) and (cure or not others):
        cure = "\n".join(filter(None, [_repair_line({"clock"}, seen.settings), cure]))
    return Miss("system_changed", f"line {changed[0] + 1}", hint, cure=cure)


def _cure_for_tools(old: Shape, seen: CacheView) -> str:
    """Where the tools are the same but for their order and spelling. A clock behind them needs its cure too."""
    new = seen.attempt.shape
    if not new.tool_set or old.tool_set != new.tool_set:
        return ""
    has_clock = old.system != new.system and bool(new.steady_system) and old.steady_system == new.steady_system
    return _repair_line({"tool_order", "clock"} if has_clock else {"tool_order"}, seen.settings)


def _repair_line(needed: set[str], settings: TenantSettings) -> str:
    """With the repairs that the config has, so that the line can replace the one there."""
    return f"repair = {json.dumps([name for name in _REPAIRS if name in needed or name in settings.repair])}"


def _volatile_lines(changed: list[tuple[LineHash, LineHash]], seen: CacheView) -> str:
    """Where each line that changed is `Name: value`, and has kept its name."""
    if len(changed) > _MAX_VOLATILE_LINES or any(not now.name or was.name != now.name for was, now in changed):
        return ""
    names, present = [seen.system.names[now.name] for _, now in changed], seen.settings.volatile_lines
    unmatched = (name for name in names if not any(each.search(name) for each in present))
    patterns = [each.pattern for each in present]
    patterns += ("^" + re.escape(name).replace("\\ ", " ").replace("\\-", "-") for name in unmatched)
    return f"volatile_lines = {json.dumps(list(dict.fromkeys(patterns)), ensure_ascii=False)}"


def _missing_lines(cure: str, settings: TenantSettings) -> str:
    """A cure without the lines that the config has."""

    def is_set(line: str) -> bool:
        ((name, wanted),) = tomllib.loads(line).items()
        present = getattr(settings, name)
        if isinstance(wanted, list):
            return set(wanted) <= {getattr(each, "pattern", each) for each in present}
        return bool(wanted == present)

    return "\n".join(line for line in cure.split("\n") if not is_set(line))


def advise(cause: str, loss: Loss, tables: dict[str, TenantSettings]) -> None:
    """Takes the cures that are set out of a loss, and adds what to do. `tables` has its tenants, by their place."""
    lacking = {cure: [name for name in tables if _missing_lines(cure, tables[name])] for cure in loss["cures"]}
    loss["cures"] = {cure: amount for cure, amount in loss["cures"].items() if lacking[cure]}
    loss["cure"] = next(iter(loss["cures"]), None)
    is_tried = any(getattr(each, name) for each in tables.values() for name in _SETTINGS_BY_CAUSE.get(cause, ()))
    notes = []
    if loss["cure"]:
        notes.append(f"the cure belongs under {' or '.join(lacking[loss['cure']])}")
    elif lacking:
        notes.append("its cure is in the config now, and holds for threads that began since")
    elif is_tried:
        notes.append("repair is on and does not reach these; a conversation's steps say why")
    if notes and all(each.mode == "observe" for each in tables.values()):
        notes.append(_ONLY_OBSERVING)
    loss["note"] = "; ".join(notes) or None
