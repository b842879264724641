"""Mends what in a client's prompt costs it the cache: a clock, other lines that change, and shuffled tools.

Invariant: the repairs are chosen once for a thread, and a line leaves the system prompt only for a block that has it.
"""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from injectors.text import redact
from proxy.accounting.counts import CHARS_PER_TOKEN
from proxy.accounting.shapes import item_shapes
from proxy.conversations.local_time import leads_to_record
from proxy.conversations.request import ModelRequest
from proxy.dialects.base import Fields
from proxy.dialects.system_text import with_texts
from proxy.dialects.tool_order import ordered_tools, with_ordered_tools
from proxy.history.clocks import Reading, replaced
from proxy.history.clocks.times import WrittenTime
from proxy.history.frozen_text import is_block
from proxy.history.preamble import System, ToolList, digest_of, system_texts
from proxy.ledger.records import NO_REPAIRS, Attempt, Repairs
from proxy.planning.policy import Inputs, Policy
from proxy.wire.draft import Draft

POINTER = "[see the latest agent_status]"
_WHOLE_LINE_CHARS = 200  # Of a longer line, the block has the clock's sentence. The rest is still in the prompt.
_CONTEXT_CHARS = 100
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|(?<=。)")
_MAX_VOLATILE_CHARS = 8000  # Lines past this stay where they are.


class Moved(Struct, frozen=True, kw_only=True):
    """A system prompt without what changes in it."""

    edits: dict[str, str]
    """The new text for each old one."""
    quotes: tuple[str, ...]
    digest: str
    lines: str
    """As `System.lines`, where each line that has changed has the same hash."""
    steady_chars: int
    """How many come before the first line that has changed."""


def _move_lines(
    texts: Sequence[str], system: System, clocks: Sequence[Reading], patterns: Sequence[re.Pattern[str]]
) -> Moved | None:
    """Takes the lines that change out of a system prompt, for the block to quote. None where there are none."""
    texts = [text for text in texts if not is_block(text)]
    lines = "\n".join(texts).split("\n")
    left, quotes = _changes(lines, clocks, patterns)
    if not left:
        return None
    edited = _edited(texts, [left.get(number, line) for number, line in enumerate(lines)])
    return Moved(
        edits={old: new for old, new in zip(texts, edited, strict=True) if old != new},
        quotes=quotes,
        digest=digest_of("\n".join(edited)),
        lines=" ".join("moved" if number in left else each for number, each in enumerate(system.lines.split())),
        steady_chars=sum(len(line) + 1 for line in lines[: min(left)]),
    )


def _changes(
    lines: Sequence[str], clocks: Sequence[Reading], patterns: Sequence[re.Pattern[str]]
) -> tuple[dict[int, str | None], tuple[str, ...]]:
    """By its number, what is left of each line that changes; and the quotes, in the prompt's order."""
    left: dict[int, str | None] = {}
    quotes: dict[int, list[str]] = {}
    for number in {clock.line for clock in clocks}:
        times = [clock.time for clock in clocks if clock.line == number]
        left[number], quotes[number] = replaced(lines[number], times, POINTER), _quotes(lines[number], times)
    for number in _volatile(lines, patterns) if patterns else ():
        left[number], quotes[number] = None, [lines[number].strip()]
    return left, tuple(quote for number in sorted(quotes) for quote in quotes[number])


def _volatile(lines: Sequence[str], patterns: Sequence[re.Pattern[str]]) -> list[int]:
    """A line that holds a secret stays, since blocks are stored and shown."""
    numbers, room = [], _MAX_VOLATILE_CHARS
    for number, line in enumerate(each.removesuffix("\r") for each in lines):
        is_named = line.strip() and any(pattern.search(line) for pattern in patterns)
        if is_named and len(line) <= room and redact(line) == line:
            numbers.append(number)
            room -= len(line)
    return numbers


def _quotes(line: str, times: Sequence[WrittenTime]) -> list[str]:
    passages = [line] if len(line) <= _WHOLE_LINE_CHARS else [_sentence_of(time, line) for time in times]
    return [redact(passage.strip()) for passage in dict.fromkeys(passages)]


def _sentence_of(time: WrittenTime, line: str) -> str:
    before = _SENTENCE_END.split(line[: time.start])[-1]
    after = _SENTENCE_END.split(line[time.end :], 1)[0]
    # Whole words only: the stump of a secret would not be known for one.
    if len(before) > _CONTEXT_CHARS:
        before = "…" + before[-_CONTEXT_CHARS:].partition(" ")[2]
    if len(after) > _CONTEXT_CHARS:
        after = after[:_CONTEXT_CHARS].rpartition(" ")[0] + "…"
    return before + line[time.start : time.end] + after


def _edited(texts: Sequence[str], lines: Sequence[str | None]) -> list[str]:
    """The texts, made of their `lines` again. None may end up blank: providers refuse that, and it may be marked."""
    remaining, edited = iter(lines), []
    for text in texts:
        new = "\n".join(line for line in islice(remaining, text.count("\n") + 1) if line is not None)
        edited.append(new if new.strip() or new == text else POINTER)
    return edited


class Repair(Struct, frozen=True, kw_only=True):
    """What is done to one request."""

    request: ModelRequest
    chosen: Repairs
    moved: Moved | None = None
    orders_tools: bool = False

    @property
    def system(self) -> System:
        """As the provider gets it."""
        given = self.request.system
        return replace(given, digest=self.moved.digest, lines=self.moved.lines) if self.moved else given

    @property
    def tools(self) -> ToolList:
        """As the provider gets them."""
        return self.request.tools.in_order() if self.orders_tools else self.request.tools

    @property
    def item_shapes(self) -> bytes:
        return item_shapes(self.request, self.system, self.tools)

    @property
    def steady_tokens(self) -> int:
        """About how many tokens come before the first line that is moved."""
        return (self.request.tools.size + self.moved.steady_chars) // CHARS_PER_TOKEN if self.moved else 0

    def leaving_lines(self) -> Self:
        return replace(self, moved=None)

    def undone(self) -> Self:
        return replace(self, moved=None, orders_tools=False)

    def changed_fields(self) -> Fields:
        fields = self.request.fields
        changes = ordered_tools(fields) if self.orders_tools else {}
        if self.moved and (name := self.request.dialect.system_key(fields)) in fields:
            changes[name] = with_texts(fields[name], self.moved.edits)
        return changes

    def edit_leading_items(self, draft: Draft) -> None:
        """Call this after every other edit, since it serialises the leading system items."""
        orders_items = self.orders_tools and bool(self.request.system.item_tools)
        for index in range(self.request.system.leading_items if self.moved or orders_items else 0):
            if not (content := draft.content(index)).is_empty:
                item = with_texts(content.close(), self.moved.edits) if self.moved else content.close()
                draft.replace(index, [with_ordered_tools(item) if orders_items else item])


def repair_for(inputs: Inputs, policy: Policy) -> Repair:
    request, before = inputs.request, _same_agents_attempt(inputs, policy)
    chosen = before.repairs if before else _chosen_from_now_on(inputs, policy)
    if chosen == NO_REPAIRS or (policy.mode == "observe" and not policy.is_bound):
        return Repair(request=request, chosen=chosen)
    clocks = _clocks(request.system, chosen, before) if "clock" in chosen.kinds else []
    leads = leads_to_record(request.system, before, inputs.now) if clocks else []
    repair = Repair(
        request=request,
        chosen=replace(chosen, clocks=[clock.key for clock in clocks], leads=leads),
        moved=_moved(request, clocks, chosen),
        orders_tools="tool_order" in chosen.kinds and request.has_tools,
    )
    return _as_last_time(repair, before) if before and policy.is_bound else repair


def _same_agents_attempt(inputs: Inputs, policy: Policy) -> Attempt | None:
    """The attempt whose choice holds. An agent that takes a history over has another prompt, and chooses anew."""
    entry = inputs.lineage.predecessor
    return entry.attempt if entry and (inputs.lineage.rule != "hand_over" or policy.is_bound) else None


def _chosen_from_now_on(inputs: Inputs, policy: Policy) -> Repairs:
    settings = inputs.settings
    # Without the store, the next request could not learn what its signed thinking was written after.
    if policy.mode == "observe" or policy.is_bound or (inputs.degraded and policy.may_bind):
        return NO_REPAIRS
    return Repairs(kinds=list(settings.repair), line_patterns=[each.pattern for each in settings.volatile_lines])


def _clocks(system: System, chosen: Repairs, before: Attempt | None) -> list[Reading]:
    """The times to move. A known clock stays one when it is stale, and a fixed time is not one for being near now."""
    known = [each for each in system.readings if each.key in chosen.clocks]
    is_unchanged = before is not None and system.digest == (before.shape.given_system or before.shape.system)
    new = [clock for clock in system.clocks if clock.is_labelled or not (known or is_unchanged)]
    return [each for each in system.readings if each in known or each in new]


def _moved(request: ModelRequest, clocks: list[Reading], chosen: Repairs) -> Moved | None:
    patterns = [re.compile(each) for each in chosen.line_patterns]
    if not (clocks or patterns) or request.dialect.hides_history(request.fields):
        return None
    return _move_lines(system_texts(request.fields, request.history), request.system, clocks, patterns)


def _as_last_time(repair: Repair, before: Attempt) -> Repair:
    """Signed thinking needs the prompt that it was written after, which may have gone as the client wrote it."""
    moved = repair.moved if before.shape.given_system else None
    return replace(repair, moved=moved, orders_tools=repair.orders_tools and bool(before.shape.given_tools))
