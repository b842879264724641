"""What the benchmark saw for itself. Times are `time.monotonic()`."""

from dataclasses import dataclass, field
from typing import Literal

CUT = 0
"""The status of a request that got no whole answer."""

Counts = dict[str, tuple[int, int]]
"""Calls and failures, by tool."""


@dataclass(slots=True)
class Arrival:
    """A request as the upstream got it. The proxy can send more than one for a client's one."""

    parts: tuple[bytes, ...]
    """A digest of the model, system prompt and tools, then one of each message's bytes."""
    blocks: int
    marks: frozenset[str]
    refused: bool = False

    def extends(self, earlier: "Arrival") -> bool:
        return self.parts[: len(earlier.parts)] == earlier.parts


@dataclass(slots=True)
class Request:
    """One try at a step, as the client saw it."""

    step: int
    replica: int
    sent: float
    ended: float = 0.0
    status: int = CUT
    result: str = ""
    """X-Agentbar-Result."""
    retry_after: int | None = None
    error: str = ""
    arrivals: list[Arrival] = field(default_factory=list)

    @property
    def kept(self) -> Arrival | None:
        """What the upstream answered, if the client went on from that answer."""
        return self.arrivals[-1] if self.status == 200 and self.arrivals else None


@dataclass(slots=True)
class Thread:
    mark: str
    label: str
    requests: list[Request] = field(default_factory=list)
    true_counts: Counts = field(default_factory=dict)
    admin_counts: Counts | str = "never read"
    """Or why they could not be read."""


@dataclass(frozen=True, slots=True)
class Fault:
    kind: Literal["pause", "kill", "reload"]
    start: float
    end: float
    replica: int | None = None

    def overlaps(self, request: Request) -> bool:
        return self.replica in (None, request.replica) and request.sent <= self.end and self.start <= request.ended


@dataclass(slots=True)
class Record:
    threads: list[Thread]
    faults: list[Fault]

    def met(self, kind: str, request: Request) -> bool:
        return any(fault.kind == kind and fault.overlaps(request) for fault in self.faults)
