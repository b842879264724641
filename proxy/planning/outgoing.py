"""A request as the upstream gets it: its fields, its history and its headers."""

from collections.abc import Mapping

from msgspec import Raw, Struct
from msgspec.structs import replace

from injectors.sections import Loops
from injectors.served import RECALL_GROUP, specs_for
from proxy.dialects.base import Fields
from proxy.history import canonical
from proxy.history.outline import Flag
from proxy.ledger.records import Attempt
from proxy.planning.additions import Additions
from proxy.planning.markers import arrange_markers
from proxy.planning.message_threads import declined_fields
from proxy.planning.policy import Inputs, Policy
from proxy.planning.pruning.recall import as_sent, filled
from proxy.planning.repair import Repair
from proxy.planning.rewrite import locate, without_stale_blocks
from proxy.planning.rewrite_cache import resumed
from proxy.planning.system_status import statuses_to_strip, stripped_field
from proxy.transport.client import Headers
from proxy.wire.compression import can_decode
from proxy.wire.draft import Draft
from proxy.wire.slices import opens_with, raw, slice_array, write, write_around


class Outgoing(Struct, frozen=True, kw_only=True):
    fields: Fields
    items: list[Raw]
    added_fields: list[str] = []
    """The fields of ours that an upstream might refuse."""
    added_headers: dict[str, str] = {}
    changed: bool = True
    keeps_string: bool = False
    """The history is a plain string, and we add nothing to it."""
    streams: bool = False
    stops_tools: bool = False
    removes_stale: bool = False

    @property
    def asks_for_usage(self) -> bool:
        """We have asked for a usage event that the client did not, and must not see."""
        return "stream_options" in self.added_fields

    def body(self, history_field: str) -> bytes:
        return write(self.fields) if self.keeps_string else write_around(self.fields, history_field, self.items)

    def headers(self, given: Headers, by_name: Mapping[str, str]) -> Headers:
        changes = {b"content-encoding": ""} if self.changed else {}
        if accepted := by_name.get("accept-encoding"):
            changes[b"accept-encoding"] = self._readable_encodings(accepted)
        for name, value in self.added_headers.items():
            listed = [each.decode(errors="replace") for key, each in given if key == name.encode()]
            changes[name.encode()] = ",".join(listed if any(value in each for each in listed) else [*listed, value])
        kept = [header for header in given if header[0] not in changes]
        return kept + [(name, value.encode()) for name, value in changes.items() if value]

    def _readable_encodings(self, accepted: str) -> str:
        if self.streams:
            return "identity"  # A compressor holds events back.
        return ",".join(filter(can_decode, accepted.split(","))).strip() or "identity"


def outgoing_for(
    inputs: Inputs,
    policy: Policy,
    attempt: Attempt,
    additions: Additions,
    repair: Repair,
    *,
    plain: bool = False,
    with_block: bool = True,
) -> Outgoing:
    """The rewritten request. `plain` leaves out whatever an upstream could refuse and the thread can do without."""
    if repaired := repair.changed_fields():
        inputs = replace(inputs, request=replace(inputs.request, fields=inputs.request.fields | repaired))
    request, dialect = inputs.request, inputs.request.dialect
    draft, removes_stale = _draft(inputs, policy, attempt, additions, plain=plain, with_block=with_block)
    for item, part in map(request.history.content_index, statuses_to_strip(request.history, attempt)):
        draft.content(item).remove(part)
    system, removed = stripped_field(request, attempt)
    removed += declined_fields(inputs, policy)
    changes = _after_hidden_rounds(inputs, draft) | _with_served_tools(inputs, attempt) | system
    stopping = {} if plain else _stopping_tools(inputs, policy)
    optional = {} if plain else _optional_fields(inputs, policy) | stopping
    added_fields = list(optional)
    if not plain and "cache_control" not in inputs.lessons:
        removed += arrange_markers(draft, request, policy, attempt)
        added_fields += ["cache_control"] if policy.adds_marker else []
    repair.edit_leading_items(draft)
    dropping = dialect.dropping_unbound_thinking(request.fields) if attempt.drops_thinking else None
    thinking, headers = dropping or ({}, {})
    changes |= optional | thinking
    fields = {name: value for name, value in request.fields.items() if name not in removed}
    hidden = inputs.resumed_rounds
    rounds = slice_array(filled(hidden.rounds, hidden.recalled, request.history).encode()) if hidden else []
    return Outgoing(
        fields=fields | changes,
        items=[*draft.finish(), *rounds] if rounds else draft.finish(),
        added_fields=added_fields,
        added_headers=headers,
        changed=draft.changed or bool(changes or removed or repaired or rounds),
        keeps_string=not draft.changed and opens_with(fields.get(dialect.history_field), b'"'),
        streams=request.streams,
        stops_tools=bool(stopping),
        removes_stale=removes_stale,
    )


def _draft(
    inputs: Inputs, policy: Policy, attempt: Attempt, additions: Additions, *, plain: bool, with_block: bool
) -> tuple[Draft, bool]:
    """Also gives whether a stale block of the client's was removed."""
    history = inputs.request.history
    located = as_sent(additions.located, additions.tally, history, has_stubs=plain or sends_stubs(policy, attempt))
    located += locate(history, [attempt.block]) if attempt.block and with_block else []
    if attempt.strips and history.flags & Flag.STALE:
        return without_stale_blocks(history, located)
    return resumed(history, additions.rewritten, located), False


def sends_stubs(policy: Policy, attempt: Attempt) -> bool:
    """Without `recall_result`, pruned results go whole again, unless that would void signed thinking.

    A compaction keeps its stubs too: the client asks for it near the end of the window, as counted with them.
    """
    return RECALL_GROUP in attempt.served or policy.is_bound or attempt.summarises


def _after_hidden_rounds(inputs: Inputs, draft: Draft) -> Fields:
    """Where the server holds the history: adds our results from the last reply, and continues its last round."""
    request, parent = inputs.request, inputs.lineage.parent
    outcome, on_server = parent.entry.outcome if parent else None, request.server_history
    if not (on_server and outcome and outcome.hidden):
        return {}
    if results := slice_array(outcome.hidden.results.encode()):
        request.dialect.add_results(draft, -1, results)
    # A client may know a reply by the id of its first round, and the server's history ends with the last.
    if on_server.grows or outcome.reply_id in ("", on_server.id):
        return {}
    return request.dialect.continuing(request.fields, outcome.reply_id)


def _with_served_tools(inputs: Inputs, attempt: Attempt) -> Fields:
    request, specs = inputs.request, specs_for(attempt.served, inputs.settings) if attempt.served else []
    takes_tools = request.purpose != "count" or request.has_tools or request.dialect.counts_tools
    return request.dialect.with_tools(request.fields, specs) if specs and takes_tools else {}


def _optional_fields(inputs: Inputs, policy: Policy) -> Fields:
    """The fields that we add, less those that this upstream has refused."""
    request = inputs.request
    if request.purpose != "generate":
        return {}
    fields = request.dialect.asking_usage(request.fields)
    wants_key = inputs.host in policy.profile.cache_key_hosts and request.dialect.takes_cache_key
    if wants_key and "prompt_cache_key" not in request.fields:
        fields["prompt_cache_key"] = raw(_cache_key(inputs))
    return {name: value for name, value in fields.items() if name not in inputs.lessons}


def _stopping_tools(inputs: Inputs, policy: Policy) -> Fields:
    """The fields that end a loop, or a conversation at its budget, unless this upstream has refused them."""
    request, spending = inputs.request, inputs.tracked.state.view.spending
    if request.purpose != "generate" or not request.has_tools:
        return {}
    if not (spending and spending.is_used_up) and (policy.no_block or not _has_looped_too_long(inputs)):
        return {}
    fields = request.dialect.forbidding_calls(request.fields)
    return fields if inputs.lessons.isdisjoint(fields) else {}


def _has_looped_too_long(inputs: Inputs) -> bool:
    state = inputs.tracked.state
    loops, moves = state.tracker.injectors["loops"], Loops.slice_in(state.view)
    return moves is not None and isinstance(loops, Loops) and loops.must_stop(moves, state.view)


def _cache_key(inputs: Inputs) -> str:
    """A key for the conversation. Without an id it follows the opening words, which outlast a branch or an outage."""
    request, history = inputs.request, inputs.request.history
    opening = next(filter(None, (history.part(each).chain for each in history.indexes_after(None))), b"")
    subject = inputs.lineage.conversation if request.identity.id or request.server_history else opening
    return "agentbar-" + canonical.digest(inputs.tenant, subject).hex()
