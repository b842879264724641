"""What the ledger stores. A field may be added with a default; none may change its meaning.

A conversation's scope holds `head`, `facts` and `task`, which are swapped, and records that are written once:
`attempt/ID`, `outcome/ID`, `kept/ID`, `shape/DIGEST`, `heir/ID` and `erasing`. `history/THREAD` is overwritten.
"""

import secrets
from typing import Any, Literal

from msgspec import Raw, Struct, field

from injectors.base import Alert
from injectors.calls import Call
from proxy.dialects.usage import Usage
from proxy.history.history import Anchor

Placement = Literal["user", "inline", "system"]
AdditionKind = Literal[
    "user",
    "inline",
    "system",
    "prefix",  # Text before a part's own.
    "suffix",
    "stub",  # Text in place of a result's.
    "no_thinking",  # The model's thinking is left out, from the start up to and including this turn.
    "turn",  # The upstream's real items, in place of the client's merged copy of them.
    "before_turn",  # Hidden rounds alone, where the client has changed its copy.
    "results",  # Our answers to a reply that also called the client's tools.
]
BLOCK_KINDS = ("user", "inline", "system")
Group = Literal["", "treated", "held_out"]
HELD_OUT = "holdout"
NOTHING_TO_SAY = "nothing_to_say"


class Recalled(Struct, array_like=True, frozen=True, gc=False):
    """Characters of a result in the client's history, which a hidden round has shown the model again."""

    result: Anchor
    start: int
    end: int


class Addition(Struct, array_like=True, omit_defaults=True, frozen=True, gc=False):
    kind: AdditionKind
    anchor: Anchor
    text: str
    """For the kinds that add items, a JSON array of them."""
    keeps_json: bool = False
    """An inline block goes inside a result that is JSON, and not after it."""
    earlier_items: int = 0
    """For `turn`: how many items before the model's turn are part of the client's copy too."""
    recallable: bool = False
    """For `stub`: it names `recall_result`, and is sent only where that is offered."""
    recalled: tuple[Recalled, ...] = ()
    """For the kinds that add items: what the placeholders in them stand for."""


class Cell(Struct, omit_defaults=True):
    """A link in the list of what a thread keeps, so that a step stores only what it adds."""

    additions: list[Addition]
    previous: str = ""


class Shown(Struct, array_like=True, frozen=True):
    """The newest block that the model has seen."""

    gist: str
    step: int
    at: float


class ModelTraits(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """What a thread has shown of a model that no profile names."""

    model: str = ""
    plain_reasoning: bool = False
    reasoning: bool = False
    signed: bool = False
    cache_writes: bool = False


class Shape(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """What a request looked like to the provider's cache, in hashes."""

    model: str = ""
    system: str = ""
    tools: str = ""
    length: int = 0
    groups: bytes = b""
    """Two bytes for each item or, in a long history, for each run of items."""
    marked: bool = False
    lifetime: int = 0
    """Seconds, where the request chose how long it is cached."""
    given_system: str = ""
    given_tools: str = ""
    """As the client wrote them, where we have repaired them."""
    steady_system: str = ""
    """The client's system prompt without what its clocks read, where that differs from `system`."""
    tool_set: str = ""
    """The tools, whatever their order and spelling."""


class Carrying(Struct, array_like=True, omit_defaults=True, frozen=True):
    """The old results that wait for the next batch of stubs."""

    weighed: Anchor | None = None
    """The last part of the history that has been looked at."""
    first: Anchor | None = None
    waiting: int = 0
    """How many characters their stubs would spare."""
    paid: int = 0
    """How many characters of those results have been sent, over all requests."""
    system_changed: bool = False
    """The system prompt differs from that of the request before."""


class Repairs(Struct, frozen=True, kw_only=True):
    """What we mend in a thread's prompt. It is stored as one list, in which a prefix marks all but the kinds."""

    kinds: list[str] = []
    """The `repair` setting, as it was when the thread began."""
    line_patterns: list[str] = []
    """Likewise `volatile_lines`."""
    clocks: list[str] = []
    """The key of each clock that has been found in the system prompt."""
    leads: list[int] = []
    """The seconds by which each clock was ahead of UTC when its reading was new."""

    @classmethod
    def parse(cls, stored: list[str]) -> "Repairs":
        def marked(prefix: str) -> list[str]:
            return [each.removeprefix(prefix) for each in stored if each.startswith(prefix)]

        kinds, leads = [each for each in stored if ":" not in each], list(map(int, marked("lead:")))
        return cls(kinds=kinds, line_patterns=marked("line:"), clocks=marked("clock:"), leads=leads)

    def stored(self) -> list[str]:
        marked = {"line:": self.line_patterns, "clock:": self.clocks, "lead:": list(map(str, self.leads))}
        return [*self.kinds, *(prefix + each for prefix, values in marked.items() for each in values)]


NO_REPAIRS = Repairs()


class Attempt(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """One request to the upstream, recorded before it is sent."""

    id: str
    thread: str
    at: float
    seen_at: float
    """When this history first arrived; earlier than `at` for a retry."""
    position: bytes
    state: Raw
    shape: Shape
    parent: str = ""
    kept: str = ""
    """The cell that lists what it carried, apart from its own block."""
    block: Addition | None = None
    keeps_block: bool = False
    shown: Shown | None = None
    no_block: str = ""
    """Why it has no fresh block, as `X-Agentbar-Result` gives it."""
    trail: list[bytes] = []
    """The digests of the model's last few turns."""
    asked: list[bytes] = []
    """Digests of the user's first and latest requests, which a compacted history repeats."""
    evidence: ModelTraits = ModelTraits()
    strips: bool = False
    """The client's stale blocks were taken out."""
    keeps_system_status: bool = False
    """False only in a thread that 0.1.0 began."""
    drops_thinking: bool = False
    served: list[str] = []
    held_out: bool = False
    is_drawn: bool = False
    """Its conversation has been in the hold-out's comparison from the start, on either side."""
    summarises: bool = False
    follows_compaction: bool = False
    window: str = ""
    prunes: bool = False
    """This attempt adds a new batch of stubs."""
    before_tail: bytes = b""
    """The chain before the last message, where a client may add that message to one request and drop it again."""
    stored_repairs: list[str] = field(default=[], name="repairs")
    carrying: Carrying | None = None
    """Only under `prune`."""
    in_outage: bool = False
    """It was recorded afterwards, and the shared task lacks what it brought."""

    @property
    def is_quiet(self) -> bool:
        """It could have had a block, but there was nothing to say."""
        return self.no_block == NOTHING_TO_SAY

    @property
    def group(self) -> Group:
        return "" if not self.is_drawn else "held_out" if self.held_out else "treated"

    @property
    def repairs(self) -> Repairs:
        return Repairs.parse(self.stored_repairs) if self.stored_repairs else NO_REPAIRS


class Hidden(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """Rounds that the client did not see, as JSON arrays of items."""

    rounds: str
    last: str
    results: str
    state: Raw
    moved_block: bool = False
    """The block went after the rounds, so the attempt's own was not in the request that was answered."""
    block: str = ""
    """The one that went after the rounds, for the admin API."""
    recalled: tuple[Recalled, ...] = ()
    """What the placeholders in `rounds` and `results` stand for."""
    is_resumed: bool = False
    """The reply began in an earlier request, so `last` is only its end."""


class Passage(Struct, array_like=True, frozen=True):
    """A run of a reply's characters, as a hash."""

    first_character: str
    length: int
    digest: int


class Miss(Struct, omit_defaults=True, frozen=True):
    cause: str
    place: str = ""
    hint: str = ""
    tokens: int = 0
    """How many tokens the cache would have served without this miss."""
    cure: str = ""
    """The line of config that would have avoided it."""


class TokenPrices(Struct, array_like=True, frozen=True):
    """Dollars for a million tokens of input, as one request paid them."""

    cached: float
    uncached: float


class RequestStats(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """What stats and the dashboard need of one attempt."""

    thread: str = ""
    step: int = 0
    model: str = ""
    mode: str = ""
    group: Group = ""
    usage: list[Usage] = []
    """One for each time that the model read the thread's prompt."""
    advice: list[Usage] = []
    """One for each time that it consulted another model."""
    cost: float | None = None
    prices: TokenPrices | None = None
    block_tokens: int = 0
    kept_block_tokens: int = 0
    """Estimates, of its fresh block and of the earlier ones that it carried."""
    labels: dict[str, str] = {}
    miss: Miss | None = None
    failures: int = 0
    alerts: list[str] = []
    rule: str = ""
    """The rule of lineage that chose its thread."""
    refused: list[str] = []
    """The rule behind each call that a guard refused."""
    violations: list[str] = []
    """The rule that each call broke where that is not enforced."""
    saved: dict[str, int] = {}
    """An estimate in tokens. For `repair`, those read from the cache and not written again; for `prune`, not sent."""


class Outcome(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """How an attempt ended."""

    at: float
    status: int
    """0 where it was never sent, or never answered."""
    stats: RequestStats = field(name="bill")
    complete: bool = False
    was_cut_short: bool = False
    """The reply came whole, but the model had run out of room or was stopped."""
    reply_digest: bytes = field(default=b"", name="print")
    evidence: ModelTraits = ModelTraits()
    calls: list[Call] = []
    reply_id: str = ""
    answer: str | None = None
    hidden: Hidden | None = None
    passages: list[Passage] = []
    """Hashes of parts of the reply, to recognise a later history that quotes it."""

    @property
    def answered(self) -> bool:
        return 200 <= self.status < 300


class Thread(Struct, omit_defaults=True, frozen=True, kw_only=True):
    """Where a thread stands, as of its latest attempt."""

    id: str
    attempt: str
    position: bytes
    at: float
    step: int
    subagent: str = field(default="", name="lane")
    parent: str = ""
    system: str = ""
    tools: str = ""
    uses_tools: bool = False
    window: str = ""
    summariser: str = ""
    """The attempt that has asked for a summary since the thread last moved."""
    with_block: str = ""
    """The newest attempt that had a fresh block."""
    model: str = ""
    alerts: list[Alert] = []
    opening: bytes = b""
    first_turn: bytes = b""
    """The chain up to the first request, and up to the first call."""
    past_windows: list[str] = []
    key: str = ""
    """The hash of the API key that it runs under, where a client's session names the conversation."""
    turn: int = 0
    """Higher for the thread that has moved more recently."""
    group: Group = ""


class Head(Struct, omit_defaults=True):
    """A conversation's threads."""

    named: bool = False
    threads: list[Thread] = []

    def thread(self, thread_id: str) -> Thread | None:
        return next((thread for thread in self.threads if thread.id == thread_id), None)

    def main(self, subagent: str | None = None) -> Thread | None:
        """The main thread of one sub-agent or, by default, of the whole conversation.

        It is the first that uses tools or, where that agent has run again since, its latest run.
        """
        threads = [thread for thread in self.threads if subagent in (None, thread.subagent)]
        if not (first := min(threads, key=lambda each: (bool(each.subagent), not each.uses_tools), default=None)):
            return None
        agent = first.subagent, first.system, first.tools
        runs = (each for each in threads if (each.subagent, each.system, each.tools) == agent)
        return max(runs, key=lambda each: each.turn)


class Said(Struct, omit_defaults=True):
    """A message that `keep_history` asked for."""

    role: str
    content: str
    calls: list[dict[str, Any]] = []


def new_id(size: int = 8) -> str:
    return secrets.token_hex(size)
