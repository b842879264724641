"""Rebuilds Claude Code's requests from one of its session files.

Lines form a tree by `parentUuid`: a rewind starts a branch, and a compaction or a sub-agent a new root. A reply has
a line for each block, and the results of parallel calls hang from their own calls, off the path that goes on.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import tee
from typing import Any, NamedTuple

from proxy.dialects import MESSAGES
from proxy.dialects.parts import fingerprint
from proxy.dialects.usage import Usage, usage_of
from proxy.replay.steps import (
    PATHS,
    UNNAMED_MODEL,
    Node,
    Recording,
    Step,
    add_preamble,
    moment_of,
    say_of,
    with_small_images,
)
from proxy.wire.slices import Json, as_object, as_objects, as_string

_NO_MODEL = "<synthetic>"  # The client wrote this reply itself, as after an error of the API.


@dataclass(slots=True, eq=False)
class _Reply:
    line: Json
    """Its first."""
    asked_after: "_Place"
    blocks: list[Json] = field(default_factory=list)
    results: list[Json] = field(default_factory=list)
    usage: Usage | None = None
    ended_at: float | None = None


class _Place(NamedTuple):
    """Where a conversation stands after a line."""

    history: Node | None = None
    reply: _Reply | None = None
    """The newest in `history`."""
    agent: str = ""
    at: float | None = None


def is_line(entry: Json) -> bool:
    holds_message = entry.get("type") in ("user", "assistant") and isinstance(entry.get("message"), dict)
    return holds_message or ("type" in entry and not entry.keys().isdisjoint(("parentUuid", "leafUuid", "sessionId")))


def recording_of(name: str, lines: Iterable[Json]) -> Recording:
    ahead, lines = tee(lines)
    session = _Session(_ids_differ(ahead))
    del ahead  # Or every line would be kept for it.
    for line in lines:
        session.read(line)
    # A fork's copy of a message that outlived a compaction has its usage set to zero, and was no request there.
    has_usage = any(reply.usage and reply.usage.input for reply in session.replies)
    asked = [reply for reply in session.replies if not (has_usage and reply.usage and reply.usage.input == 0)]
    threads: dict[str, list[_Reply]] = {}
    for reply in asked:
        threads.setdefault(reply.asked_after.agent, []).append(reply)
    steps: dict[_Reply, Step] = {}
    for replies in threads.values():
        steps |= zip(replies, _thread(replies, session.id or "session"), strict=True)
    return Recording(name, [steps[reply] for reply in asked], shows_markers=True)


def _ids_differ(lines: Iterator[Json]) -> bool:
    """Some relays give every reply the same id."""
    replies = (line for line in lines if line.get("type") == "assistant")
    ids = (_id_of(line) for line in replies if as_object(line.get("message")).get("model") != _NO_MODEL)
    first = next(ids, None)
    return any(each != first for each in ids)


def _id_of(line: Json) -> str:
    return f"{as_object(line.get('message')).get('id') or line.get('uuid')} {line.get('requestId')}"


class _Session:
    def __init__(self, ids_differ: bool) -> None:
        self._ids_differ = ids_differ
        self.id = ""
        self.replies: list[_Reply] = []
        self._by_id: dict[str, _Reply] = {}
        self._places: dict[str, _Place] = {}
        self._newest: dict[bool, _Place] = {}
        self._callers: dict[str, _Reply] = {}
        self._said: dict[str, tuple[str, _Reply | list[Json]]] = {}
        """By line, its parent and what it adds."""
        self._preserved: Json = {}

    def read(self, line: Json) -> None:
        uuid, parent = as_string(line.get("uuid")), as_string(line.get("parentUuid"))
        if uuid in self._places or not (uuid or line.get("type") in ("user", "assistant")):
            return
        self.id = self.id or as_string(line.get("sessionId"))
        place, message = self._place_before(line), as_object(line.get("message"))
        said: _Reply | list[Json]
        if line.get("type") != "assistant":
            said = self._without_results(_users_blocks(line))
        elif message.get("model") == _NO_MODEL or line.get("isApiErrorMessage"):
            said = []
        else:
            said = self._reply(line, message, place)
        place = _after(place, said)._replace(at=moment_of(line.get("timestamp")) or place.at)
        if line.get("subtype") == "compact_boundary":
            place = place._replace(history=None, reply=None)
            self._preserved = as_object(as_object(line.get("compactMetadata")).get("preservedSegment"))
        if uuid:
            self._said[uuid] = parent, said
            place = self._with_preserved(place) if uuid == self._preserved.get("anchorUuid") else place
            self._places[uuid] = place
        self._newest[bool(place.agent)] = place

    def _place_before(self, line: Json) -> _Place:
        is_aside = bool(line.get("isSidechain"))
        place = self._places.get(as_string(line.get("parentUuid")))
        if not place and line.get("parentUuid", "absent") is not None:  # Its parent's line was lost.
            place = self._newest.get(is_aside)
        if place and bool(place.agent) == is_aside:
            return place
        return _Place(agent=(as_string(line.get("agentId") or line.get("uuid")) or "agent") if is_aside else "")

    def _reply(self, line: Json, message: Json, place: _Place) -> _Reply:
        name = _id_of(line)
        reply, usage, blocks = self._by_id.get(name), usage_of(message), _blocks(message.get("content"))
        if not reply or not self._goes_on(reply, place, usage):
            reply = self._by_id[name] = _Reply(line, place)
            self.replies.append(reply)
        reply.blocks += [block for block in blocks if block not in reply.blocks]
        self._callers |= {as_string(block.get("id")): reply for block in blocks if block.get("type") == "tool_use"}
        if usage.input or (usage.input == 0 and not reply.usage):
            reply.usage = usage
        reply.ended_at = moment_of(line.get("timestamp"))
        return reply

    def _goes_on(self, reply: _Reply, place: _Place, usage: Usage) -> bool:
        """Whether a line with this reply's id is more of it."""
        if place.history and place.history.item["content"] is reply.results and not reply.results:
            return True
        # Something came between, as a result does between parallel calls.
        counts = {reply.usage and reply.usage.input, usage.input} - {None, 0}
        return self._ids_differ and len(counts) < 2

    def _without_results(self, blocks: list[Json]) -> list[Json]:
        """A result is handed to the reply that called for it, whichever branch its line is on."""
        others = []
        for block in blocks:
            if block.get("type") == "tool_result" and (
                caller := self._callers.get(as_string(block.get("tool_use_id")))
            ):
                caller.results.append(block)
            else:
                others.append(block)
        return others

    def _with_preserved(self, place: _Place) -> _Place:
        """The last messages before a compaction may follow its summary, without being written again."""
        kept: dict[str, None] = {}
        uuid, head = as_string(self._preserved.get("tailUuid")), as_string(self._preserved.get("headUuid"))
        while uuid in self._said and uuid not in kept and head not in kept:
            kept[uuid], uuid = None, self._said[uuid][0]
        for uuid in reversed(kept if head in kept else {}):
            place = self._places[uuid] = _after(place, self._said[uuid][1])
        return place


def _after(place: _Place, said: _Reply | list[Json]) -> _Place:
    if isinstance(said, list):
        return place._replace(history=Node(place.history, {"role": "user", "content": said})) if said else place
    if said is place.reply:
        return place
    # Both lists go on filling as later lines are read.
    answer = Node(place.history, {"role": "assistant", "content": said.blocks})
    return place._replace(history=Node(answer, {"role": "user", "content": said.results}), reply=said)


def _users_blocks(line: Json) -> list[Json]:
    """What a line adds to the user's turn. Meta lines are hidden from the user, and are sent all the same."""
    attachment = as_object(line.get("attachment"))
    if line.get("type") == "user":
        return _blocks(as_object(line.get("message")).get("content"))
    if rendered := as_objects(line.get("rendered")):
        return [block for each in rendered for block in _blocks(each.get("content"))]
    if attachment.get("type") == "queued_command":
        return _blocks(attachment.get("prompt"))
    return _blocks(line.get("content")) if line.get("subtype") == "local_command" else []


def _blocks(content: Any) -> list[Json]:
    if content and isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [with_small_images(block) for block in as_objects(content)]


def _thread(replies: list[_Reply], session: str) -> list[Step]:
    agent, directory = replies[0].asked_after.agent, as_string(replies[0].line.get("cwd"))
    headers = {"user-agent": "claude-cli/2", "x-claude-code-session-id": session}
    headers |= {"x-claude-code-agent-id": agent} if agent else {}
    is_long = any(reply.usage and reply.usage.written_long for reply in replies)
    marker = {"type": "ephemeral"} | ({"ttl": "1h"} if is_long else {})
    system = f"You are Claude Code.\n# Environment\n - Primary working directory: {directory}\n"
    fields: Json = {"system": [{"type": "text", "text": system, "cache_control": marker}]}
    if any(block.get("type") == "thinking" for reply in replies for block in reply.blocks):
        fields["thinking"] = {"type": "adaptive"}
    steps = []
    joined: dict[Node, Node | None] = {}
    for reply in replies:
        message, at = as_object(reply.line.get("message")), reply.asked_after.at
        say = say_of(MESSAGES, [{"role": "assistant", "content": reply.blocks}])
        body = fields | {"model": as_string(message.get("model")) or UNNAMED_MODEL}
        history = _marked(_joined(reply.asked_after.history, joined), marker)
        mark = fingerprint([reply.line.get("uuid"), message.get("id"), reply.ended_at, reply.blocks])
        step = Step(PATHS[MESSAGES], headers, body, say, at, reply.ended_at, reply.usage, history, "messages", mark)
        steps.append(step)
    add_preamble(steps, {"input_schema": {"type": "object"}}, marker)
    return steps


def _joined(end: Node | None, known: dict[Node, Node | None]) -> Node | None:
    """The history as it was sent: neighbours of one role are one message, and no message is empty."""
    pending = []
    while end and end not in known:
        pending.append(end)
        end = end.before
    history = known[end] if end else None
    for link in reversed(pending):
        role, content = link.item["role"], link.item["content"]
        if content and history and history.item["role"] == role:
            history = Node(history.before, {"role": role, "content": history.item["content"] + content})
        elif content:
            history = Node(history, link.item)
        known[link] = history
    return history


def _marked(end: Node | None, marker: Json) -> Node | None:
    """Claude Code has the cache written at the end of each request."""
    if not end:
        return None
    *blocks, last = end.item["content"]
    return Node(end.before, end.item | {"content": [*blocks, last | {"cache_control": marker}]})
