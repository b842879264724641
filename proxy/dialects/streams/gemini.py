"""Gemini's streams."""

from proxy.dialects.gemini_parts import UNSIGNED, called, first_candidate, is_words, member, parts_of, with_parts
from proxy.dialects.parts import without
from proxy.dialects.streams import BegunCall, Merger, Watcher, Withheld
from proxy.wire.slices import Json
from proxy.wire.sse import frame


def _is_bare_text(part: Json) -> bool:
    return isinstance(part.get("text"), str) and part.keys() <= {"text", "thought"}


class GeminiWatcher(Watcher):
    """Each event has the shape of a whole reply, and a client reads until the connection ends."""

    def __init__(self) -> None:
        super().__init__()
        self.last_words = ""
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
            if is_words(part):
                self.last_words = part["text"]
            last = self._runs[-1][-1] if self._runs else {}
            if _is_bare_text(part) and _is_bare_text(last) and part.get("thought") == last.get("thought"):
                self._runs[-1].append(part)
            else:
                self._runs.append([part])
                self._calls += [part] if called(part) else []

    def body(self) -> Json:
        if not self._candidate:
            return self._body
        parts = [run[0] | {"text": "".join(p["text"] for p in run)} if run[1:] else run[0] for run in self._runs]
        return self._body | {"candidates": [self._candidate | {"content": {"role": "model", "parts": parts}}]}

    def call(self, number: int) -> BegunCall:
        return BegunCall(called(self._calls[number]), is_whole=True)

    def whole_call(self, number: int) -> Json:
        return {"role": "model", "parts": [self._calls[number]]}


class CallFilter:
    """Takes the withheld calls out of the parts of a reply's rounds, as they come."""

    def __init__(self) -> None:
        self.has_taken = False
        """A call of this round has been taken out."""
        self.last_words = ""
        self._calls = 0
        self._owes_signature = False
        self._gap = ""

    def shown(self, parts: list[Json], withheld: Withheld) -> list[Json]:
        kept = []
        for part in parts:
            name, is_signed = called(part), bool(member(part, "thoughtSignature"))
            self._calls += bool(name)
            if name and withheld.hides(name, self._calls - 1):
                self.has_taken, self._owes_signature = True, self._owes_signature or is_signed
                continue
            if name and self._owes_signature:  # Only a step's first call is signed, and that was withheld.
                part, self._owes_signature = part if is_signed else part | {"thoughtSignature": UNSIGNED}, False
            elif is_words(part):
                part = part | {"text": self._gap + part["text"]}
                self.last_words, self._gap = part["text"], ""
            kept.append(part)
        return kept

    def next_round(self) -> None:
        self.has_taken, self._owes_signature, self._calls = False, False, 0
        self._gap = "\n\n" if self.last_words[-1:].strip() else ""


class GeminiMerger(Merger):
    def __init__(self, withheld: Withheld) -> None:
        super().__init__(withheld)
        self._filter = CallFilter()

    def pass_on(self, event: Json, sent: bytes, watcher: Watcher) -> bytes:
        assert isinstance(watcher, GeminiWatcher)
        if self.intact:
            self._filter.last_words = watcher.last_words
        kept = self._filter.shown(parts := parts_of(event), self.withheld)
        self.intact = self.intact and not self._filter.has_taken
        # Some servers give a finish reason in every event. One that more parts follow was not the last.
        passed = self._release() if parts else b""
        if kept != parts:
            event = with_parts(event, kept)
            sent = frame(event)
        if not (self.closing or first_candidate(event).get("finishReason")):
            return passed + (sent if kept or not parts else b"")
        self.closing.append((event, sent))
        if self._filter.has_taken and kept:  # Another round may follow, and these parts must not wait for it.
            passed += self._release()
            self.closing = [(ending := with_parts(event, []), frame(ending))]
        return passed

    def _retold(self, event: Json, sent: bytes, merged: Json) -> bytes:
        return frame(event | ({"usageMetadata": merged["usageMetadata"]} if "usageMetadata" in merged else {}))

    def say(self, words: str, merged: Json) -> bytes:
        return frame({"candidates": [{"content": {"role": "model", "parts": parts_of(merged)[-1:]}}]})

    def next_round(self) -> bytes:
        self.intact = False
        self._filter.next_round()
        return self._release()

    def _release(self) -> bytes:
        """The held events, made to end nothing."""
        held, self.closing = self.closing, []
        if self.intact:
            return b"".join(sent for _, sent in held)
        events = (event for event, _ in held if parts_of(event) not in ([], [{"text": ""}]))
        return b"".join(frame(e | {"candidates": [without(first_candidate(e), "finishReason")]}) for e in events)
