"""Mends what in a client's prompt costs it the cache: a clock, other lines that change, and shuffled tools.

Invariant: the repairs are chosen once for a thread, and a line leaves the system prompt only for a block that has it.
"""

import re
from typing import Self

from msgspec import Struct
from msgspec.structs import replace

from proxy.accounting.misses import CHARS_PER_TOKEN
from proxy.accounting.shapes import item_shapes
from proxy.conversations.local_time import leads_to_record
from proxy.conversations.request import ModelRequest
from proxy.dialects.base import Fields
from proxy.dialects.system_text import with_texts
from proxy.dialects.tool_order import ordered_tools, with_ordered_tools
from proxy.history.clocks import Reading
from proxy.history.outline import Flag
from proxy.history.preamble import System, Tools, system_texts
from proxy.ledger.records import NO_REPAIRS, Attempt, Repairs
from proxy.planning.inputs import Inputs
from proxy.planning.policy import Policy
from proxy.planning.repair.moved_lines import Moved, move_lines
from proxy.wire.draft import Draft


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
    def tools(self) -> Tools:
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
    if chosen == NO_REPAIRS or (policy.mode == "observe" and not is_bound(inputs, policy)):
        return Repair(request=request, chosen=chosen)
    clocks = _clocks(request.system, chosen, before) if "clock" in chosen.kinds else []
    leads = leads_to_record(request.system, before, inputs.now) if clocks else []
    repair = Repair(
        request=request,
        chosen=replace(chosen, clocks=[clock.key for clock in clocks], leads=leads),
        moved=_moved(request, clocks, chosen),
        orders_tools="tool_order" in chosen.kinds and request.has_tools,
    )
    return _as_last_time(repair, before) if before and is_bound(inputs, policy) else repair


def is_bound(inputs: Inputs, policy: Policy) -> bool:
    """The history holds signed thinking that any change before it would void."""
    return policy.binds and bool(inputs.request.history.flags & Flag.SIGNED)


def _same_agents_attempt(inputs: Inputs, policy: Policy) -> Attempt | None:
    """The attempt whose choice holds. An agent that takes a history over has another prompt, and chooses anew."""
    entry = inputs.lineage.predecessor
    return entry.attempt if entry and (inputs.lineage.rule != "hand_over" or is_bound(inputs, policy)) else None


def _chosen_from_now_on(inputs: Inputs, policy: Policy) -> Repairs:
    settings = inputs.settings
    # Without the store, the next request could not learn what its signed thinking was written after.
    if policy.mode == "observe" or is_bound(inputs, policy) or (inputs.degraded and policy.may_bind):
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
    return move_lines(system_texts(request.fields, request.history), request.system, clocks, patterns)


def _as_last_time(repair: Repair, before: Attempt) -> Repair:
    """Signed thinking needs the prompt that it was written after, which may have gone as the client wrote it."""
    moved = repair.moved if before.shape.given_system else None
    return replace(repair, moved=moved, orders_tools=repair.orders_tools and bool(before.shape.given_tools))
