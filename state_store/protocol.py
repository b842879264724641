"""What every backend provides.

A *scope* is a group of records that live and expire together, such as one conversation's. A *pointer* is a
tenant-wide key that leads to a scope, for callers that do not know the scope's name yet. One that can lead to a
single scope may be spelled `NAME\\nKEY`, always or never, which lets Redis keep it in a third of the memory. A *tag*
is a word that any number of a tenant's scopes can have, and be listed by.
"""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

FORMAT_VERSION = 2


class StoreError(Exception):
    """The store cannot be used right now. The message names the cause and holds no credential."""


class Scope(NamedTuple):
    tenant: str
    name: str


class Retention(NamedTuple):
    """Seconds from a scope's last write to its end."""

    usual: float
    by_kind: Mapping[str, float] = {}
    """For the tenants whose name ends in a slash and that kind, as `acme/totals` does."""
    defaults: Collection[str] = ()
    """The kinds whose retention nobody chose. It does not shorten what another process stored for longer."""

    @property
    def seconds_by_kind(self) -> dict[str, float]:
        return {"": self.usual, **self.by_kind}

    def kind(self, tenant: str) -> str:
        """Empty for a tenant with the usual retention."""
        _, slash, ending = tenant.rpartition("/")
        return ending if slash and ending in self.by_kind else ""

    def of(self, tenant: str) -> float:
        return self.by_kind.get(self.kind(tenant), self.usual)


class Target(NamedTuple):
    """Where a pointer leads."""

    scope_name: str
    value: str


class Swap(NamedTuple):
    """Set `key` to `value` if it still holds `expected`; None expects it to be absent."""

    key: str
    expected: bytes | None
    value: bytes


@dataclass(slots=True)
class Batch:
    """Changes to one scope, each to another key, applied atomically. A lost swap does not hold the rest back."""

    add: dict[str, bytes] = field(default_factory=dict)
    """Written only where absent."""
    put: dict[str, bytes] = field(default_factory=dict)
    """Overwritten; for keys that have a single writer."""
    pointers: dict[str, str] = field(default_factory=dict)
    """The newest write wins."""
    swap: Swap | None = None
    only_if: str = ""
    """A record that must exist, or nothing is written. It keeps a late write from bringing back an erased scope."""
    remove: list[str] = field(default_factory=list)
    tags: dict[str, bool] = field(default_factory=dict)
    """True gives the scope that tag, and False takes it away."""
    keeps_age: bool = False
    """The scope's retention does not start again, and one that is absent is not made."""


class Store(Protocol):
    async def get(self, scope: Scope, keys: Sequence[str]) -> Mapping[str, bytes]:
        """The records that exist among `keys`."""

    async def scan(self, scope: Scope, prefix: str) -> Mapping[str, bytes]:
        """Every record whose key starts with `prefix`."""

    async def find(self, tenant: str, pointers: Sequence[str]) -> Mapping[str, Target]:
        """The pointers that exist among `pointers`."""

    async def write(self, scope: Scope, batch: Batch) -> bool:
        """Apply `batch` and restart the scope's retention. False means that its swap lost, or `only_if` is absent."""

    async def recent(self, tenant: str, limit: int, offset: int = 0) -> Sequence[str]:
        """Names of the tenant's scopes, the most recently written first."""

    async def count(self, tenant: str, since: float) -> int:
        """How many of the tenant's scopes were last written at that time or later."""

    def listing(self, tenant: str, tag: str = "", part: str = "") -> AsyncIterator[Mapping[str, float]]:
        """When each scope with that tag, and that part in its name in either case, was last written.

        They come in pages that each take little time, in no order, and a name may come twice.
        """

    async def tenants(self) -> Sequence[str]:
        """The tenants that have a scope. On Redis this scans every key."""

    async def erase(self, scope: Scope) -> None:
        """Remove a scope's records, its tags and the pointers that lead to it."""

    async def maintain(self) -> None:
        """Free what has expired. Called about once a second."""

    async def close(self) -> None: ...


class NewerFormatError(StoreError):
    def __init__(self, what: str, version: int) -> None:
        super().__init__(
            f"{what} has store format {version}, and this agentbar reads up to {FORMAT_VERSION}; "
            "it was left untouched, so upgrade agentbar"
        )
