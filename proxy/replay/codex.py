"""Rebuilds Codex's requests from one of its rollout files: the items of its history, in order, among events."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import zip_longest

from proxy.dialects import RESPONSES
from proxy.dialects.parts import fingerprint
from proxy.dialects.usage import Usage, usage_of
from proxy.replay.steps import (
    PATHS,
    UNNAMED_MODEL,
    Node,
    Recording,
    Step,
    add_preamble,
    items_of,
    linked,
    moment_of,
    say_of,
    with_small_images,
)
from proxy.replay.trajectories import is_message
from proxy.wire.slices import Json, as_object, as_objects, as_string

_KINDS = ("session_meta", "response_item", "turn_context", "event_msg", "compacted")
_CONTEXT_OPENINGS = ("<", "# AGENTS.md")
_SUMMARY_OPENING = "Another language model started"


@dataclass(slots=True)
class _Reply:
    history: Node | None
    model: str
    window: int
    at: float | None
    usage: Usage | None
    items: list[Json] = field(default_factory=list)
    ended_at: float | None = None
    is_counted: bool = False
    """A count of tokens has followed it, so whatever the model says next answers another request."""


def is_line(entry: Json) -> bool:
    opens_early_log = {"id", "timestamp", "instructions"} <= entry.keys() <= {"id", "timestamp", "instructions", "git"}
    return opens_early_log or (entry.get("type") in _KINDS and isinstance(entry.get("payload"), dict))


def recording_of(name: str, lines: Iterable[Json]) -> Recording:
    rollout = _Rollout()
    for line in lines:
        rollout.read(line)
    fields: Json = {"instructions": rollout.instructions, "store": False}
    if any(item.get("type") == "reasoning" for reply in rollout.replies for item in reply.items):
        fields["reasoning"] = {"effort": "medium"}
    steps, thread = [], rollout.id or "rollout"
    for reply in _requested(rollout.replies):
        headers = {"user-agent": "codex_cli_rs/0", "thread-id": thread, "x-codex-window-id": f"{thread}:{reply.window}"}
        body = fields | {"model": reply.model or rollout.model or UNNAMED_MODEL}
        say, times = say_of(RESPONSES, reply.items), (reply.at, reply.ended_at)
        mark = fingerprint([reply.items, reply.usage and reply.usage.input]) if rollout.id else ""
        steps.append(Step(PATHS[RESPONSES], headers, body, say, *times, reply.usage, reply.history, "input", mark))
    add_preamble(steps, {"type": "function"})
    return Recording(name, steps, shows_markers=True, origin="" if rollout.is_fork else rollout.id)


def _requested(replies: list[_Reply]) -> list[_Reply]:
    """Some versions write each of a reply's parallel calls beside its result, and count the tokens once."""
    if 2 * sum(reply.is_counted for reply in replies) < len(replies):
        return replies
    return [
        reply
        for reply, following in zip_longest(replies, replies[1:])
        if reply.is_counted or not following or "call_id" not in following.items[0]
    ]


class _Rollout:
    def __init__(self) -> None:
        self.id = self.instructions = self.model = ""
        self.is_fork = False
        self.replies: list[_Reply] = []
        self._history: Node | None = None
        self._open: _Reply | None = None
        self._window = 0
        self._at: float | None = None
        self._total: object = None
        self._early_usage: Usage | None = None

    def read(self, line: Json) -> None:
        kind, payload, at = line.get("type"), as_object(line.get("payload")), moment_of(line.get("timestamp"))
        if kind == "session_meta" or (not kind and "instructions" in line):
            self._begin(payload or line)
        elif kind == "turn_context":
            self.model = as_string(payload.get("model")) or self.model
        elif kind == "compacted":
            self._compact(payload)
            self._at = at
        elif kind == "event_msg" and payload.get("type") == "token_count":
            self._count(as_object(payload.get("info")))
        elif kind == "event_msg" and payload.get("type") == "thread_rolled_back":
            self._roll_back(payload.get("num_turns"))
        elif kind == "response_item" or is_message(line):  # Early versions wrote the items bare.
            self._add(with_small_images(payload or line), at)

    def _begin(self, meta: Json) -> None:
        self.id = self.id or as_string(meta.get("id"))
        self.is_fork |= bool(meta.get("forked_from_id")) or meta.get("id", self.id) != self.id
        self.instructions = self.instructions or as_string(as_object(meta.get("base_instructions")).get("text"))
        self.model = self.model or as_string(meta.get("model"))

    def _add(self, item: Json, at: float | None) -> None:
        if item.get("type") == "ghost_snapshot":  # For undoing edits. It is never sent.
            return
        if RESPONSES.parse_item(item).role != "model":
            self._open = None
        elif self._history:
            if not self._open:
                self._open = _Reply(self._history, self.model, self._window, self._at, self._early_usage)
                self.replies.append(self._open)
                self._early_usage = None
            self._open.items.append(item)
            self._open.ended_at = at
        self._history, self._at = Node(self._history, item), at

    def _count(self, info: Json) -> None:
        """A count is repeated until the next request. Some versions write it before the reply, and some after."""
        last, total = as_object(info.get("last_token_usage")), info.get("total_token_usage")
        if total and total == self._total:
            return
        details = {
            "cached_tokens": last.get("cached_input_tokens"),
            "cache_write_tokens": last.get("cache_write_input_tokens"),
        }
        if not (usage := usage_of({"usage": last | {"input_tokens_details": details}})).input:
            return
        self._total, self._open = total, None
        if self.replies and not self.replies[-1].usage:
            self.replies[-1].usage = usage
        else:
            self._early_usage = usage
        if self.replies:
            self.replies[-1].is_counted = True

    def _compact(self, payload: Json) -> None:
        if not (kept := as_objects(payload.get("replacement_history"))):
            summary = as_string(payload.get("message"))
            summary = summary if summary.startswith(_SUMMARY_OPENING) else f"{_SUMMARY_OPENING} this work.\n{summary}"
            kept = [item for item in items_of(self._history) if item.get("role") in ("user", "developer")]
            kept = [item for item in kept if not _text(item).startswith(_SUMMARY_OPENING)]
            kept.append({"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]})
        self._history, self._open, self._early_usage = linked(map(with_small_images, kept)), None, None
        self._window += 1

    def _roll_back(self, turns: object) -> None:
        """Takes back the user's last messages, and all that followed them."""
        link, left, self._open = self._history, turns if isinstance(turns, int) else 0, None
        while link and left > 0:
            if link.item.get("role") == "user" and not _text(link.item).startswith(_CONTEXT_OPENINGS):
                self._history, left = link.before, left - 1
            link = link.before


def _text(item: Json) -> str:
    return "".join(as_string(part.get("text")) for part in as_objects(item.get("content")))
