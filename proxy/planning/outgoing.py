"""A request as the upstream gets it: its fields, its history and its headers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from msgspec import Raw

from injectors.sections.loops import Loops
from injectors.served import specs_for
from proxy.dialects.base import Fields
from proxy.history import canonical
from proxy.planning.markers import arrange_markers
from proxy.planning.plan import Preparation
from proxy.planning.rewrite import locate, rewrite, with_tools, without_stale_parts
from proxy.transport.client import Headers
from proxy.wire.compression import can_decode
from proxy.wire.slices import opens_with, raw, slice_array, write, write_around


@dataclass(slots=True)
class Outgoing:
    fields: Fields
    items: list[Raw]
    added_fields: list[str] = field(default_factory=list)
    """Those that an upstream might not know."""
    added_headers: dict[str, str] = field(default_factory=dict)
    changed: bool = True
    keeps_string: bool = False
    """The history is a plain string, and we add nothing to it."""

    def body(self, history_field: str) -> bytes:
        return write(self.fields) if self.keeps_string else write_around(self.fields, history_field, self.items)

    def headers(self, given: Headers, by_name: Mapping[str, str]) -> Headers:
        changes = {b"content-encoding": ""} if self.changed else {}
        if accepted := by_name.get("accept-encoding"):
            streams = opens_with(self.fields.get("stream"), b"t")  # A compressor holds events back.
            readable = [] if streams else [name for name in accepted.split(",") if can_decode(name)]
            changes[b"accept-encoding"] = ",".join(readable).strip() or "identity"
        for name, value in self.added_headers.items():
            listed = [each.decode(errors="replace") for key, each in given if key == name.encode()]
            changes[name.encode()] = ",".join(listed + [value] * all(value not in each for each in listed))
        kept = [header for header in given if header[0] not in changes]
        return kept + [(name, value.encode()) for name, value in changes.items() if value]


def outgoing_for(preparation: Preparation, *, plain: bool = False, with_block: bool = True) -> Outgoing:
    """`plain` leaves out whatever an upstream could refuse and the conversation can do without."""
    request, attempt, policy = preparation.request, preparation.attempt, preparation.policy
    dialect, lessons = request.dialect, preparation.lessons
    block = locate(request.history, [attempt.block]) if attempt.block and with_block else []
    draft = rewrite(request.history, [*preparation.located, *block], attempt.strips)
    changes: Fields = {}
    outcome = preparation.found.parent.entry.outcome if preparation.found.parent else None
    if request.server_history and outcome and outcome.hidden:
        if results := slice_array(outcome.hidden.results.encode()):
            dialect.add_results(draft, -1, results)
        # A client may know a reply by the id of its first round, and the server's history ends with the last.
        if not request.server_history.grows and outcome.reply_id not in ("", request.server_history.id):
            changes = dialect.continuing(request.fields, outcome.reply_id)
    if attempt.served and (specs := specs_for(attempt.served, preparation.tenant.settings)):
        changes["tools"] = with_tools(request.fields, [raw(dialect.tool(spec)) for spec in specs])
    marks = not plain and "cache_control" not in lessons
    removed = arrange_markers(draft, request, policy, attempt) if marks else ()
    if attempt.strips and request.system.has_stale_part:
        system = without_stale_parts(request.fields[dialect.system_field])
        changes |= {dialect.system_field: system} if system else {}
        removed += () if system else (dialect.system_field,)
    added = {} if plain else {name: v for name, v in _optional_fields(preparation).items() if name not in lessons}
    thinking, headers = (attempt.drops_thinking and dialect.dropping_unbound_thinking(request.fields)) or ({}, {})
    fields = {name: value for name, value in request.fields.items() if name not in removed}
    return Outgoing(
        fields | changes | added | thinking,
        draft.finish(),
        [*added, *["cache_control"] * (marks and policy.adds_marker)],
        headers,
        draft.changed or bool(changes or added or thinking or removed),
        not draft.changed and opens_with(fields.get(dialect.history_field), b'"'),
    )


def _optional_fields(preparation: Preparation) -> Fields:
    request, policy, view = preparation.request, preparation.policy, preparation.tracking.state.view
    if preparation.purpose != "generate":
        return {}
    fields = request.dialect.asking_usage(request.fields)
    wants_key = preparation.host in policy.profile.cache_key_hosts and request.dialect.takes_cache_key
    if wants_key and "prompt_cache_key" not in request.fields:
        fields["prompt_cache_key"] = raw(_cache_key(preparation))
    loops, moves = preparation.tenant.tracker.injectors["loops"], view.slices.get("loops")
    if (
        request.has_tools
        and not policy.no_block
        and moves
        and isinstance(loops, Loops)
        and loops.must_stop(moves, view)
    ):
        fields["tool_choice"] = request.dialect.no_tools
        preparation.reasons.append("stop_after")
    return fields


def _cache_key(preparation: Preparation) -> str:
    """Without an id it follows the opening words, which outlast a branch and an outage of the store."""
    request, history = preparation.request, preparation.request.history
    opening = next(filter(None, (history.part(part_index).chain for part_index in history.indexes_after(None))), b"")
    subject = preparation.found.conversation if request.identity.id or request.server_history else opening
    return "agentbar-" + canonical.digest(preparation.tenant.name, subject).hex()
