"""Gemini's streams. Each event is a whole reply in small, and a client reads until the connection ends."""

from collections.abc import Collection

from proxy.dialects.base import Merger, Watcher
from proxy.dialects.gemini_parts import Sieve, first_candidate, parts_of, with_parts
from proxy.dialects.parts import without
from proxy.wire.slices import Json
from proxy.wire.sse import frame


def _is_bare_text(part: Json) -> bool:
    return isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}


class GeminiWatcher(Watcher):
    def __init__(self) -> None:
        self._body: Json = {}
        self._candidate: Json = {}
        self._runs: list[list[Json]] = []
        """The parts. Pieces of one text share a run; a signed part is never joined to another."""

    @property
    def is_whole(self) -> bool:
        return bool(self._candidate.get("finishReason"))

    def see(self, event: Json) -> None:
        self._body |= event
        self._candidate |= {key: value for key, value in first_candidate(event).items() if value}
        for part in parts_of(event):
            last = self._runs[-1][-1] if self._runs else {}
            if _is_bare_text(part) and _is_bare_text(last) and part.get("thought") == last.get("thought"):
                self._runs[-1].append(part)
            else:
                self._runs.append([part])

    def body(self) -> Json:
        if not self._candidate:
            return self._body
        parts = [run[0] | {"text": "".join(p["text"] for p in run)} if run[1:] else run[0] for run in self._runs]
        return self._body | {"candidates": [self._candidate | {"content": {"role": "model", "parts": parts}}]}


class GeminiMerger(Merger):
    def __init__(self, ours: Collection[str]) -> None:
        super().__init__(ours)
        self._sieve = Sieve(ours)

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        kept = self._sieve.sift(parts := parts_of(event))
        self.intact = self.intact and not self._sieve.has_taken
        # Some servers give a finish reason in every event. One that more parts follow was not the last.
        passed = self._release() if parts else b""
        if kept != parts:
            event = with_parts(event, kept)
            sent = frame(event)
        if not (self.closing or first_candidate(event).get("finishReason")):
            return passed + (sent if kept or not parts else b"")
        self.closing.append((event, sent))
        if self._sieve.has_taken and kept:  # Another round may follow, and these parts must not wait for it.
            passed += self._release()
            self.closing = [(ending := with_parts(event, []), frame(ending))]
        return passed

    def close(self, merged: Json) -> bytes:
        if self.intact:
            return self.give_up()
        usage = {"usageMetadata": merged["usageMetadata"]} if "usageMetadata" in merged else {}
        return b"".join(frame(event | usage) for event, _ in self.closing)

    def next_round(self) -> None:
        super().next_round()
        self._sieve.next_round()

    def _release(self) -> bytes:
        """The held events, made to end nothing."""
        held, self.closing = self.closing, []
        if self.intact:
            return b"".join(sent for _, sent in held)
        events = (event for event, _ in held if parts_of(event) not in ([], [{"text": ""}]))
        return b"".join(frame(e | {"candidates": [without(first_candidate(e), "finishReason")]}) for e in events)
