"""All that a plan is made from."""

from msgspec import Struct

from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import Tracked
from proxy.ledger.kept import Kept
from proxy.ledger.ledger import Entry
from proxy.ledger.records import Hidden
from proxy.planning.rewrite_cache import RewriteCache


class Inputs(Struct, frozen=True, kw_only=True):
    request: ModelRequest
    lineage: Lineage
    tracked: Tracked
    kept: Kept
    """What the attempt that the request comes from has kept."""
    rewrite_cache: RewriteCache
    tenant: str
    settings: TenantSettings
    upstream: str
    """Its base URL."""
    host: str
    lessons: frozenset[str]
    attempt_id: str
    now: float
    degraded: bool
    """The store has failed, so nothing may be added that a later request would have to get back."""

    @property
    def resumed(self) -> Entry | None:
        """The attempt whose reply this request goes on with, by a token."""
        return self.lineage.retry_of if self.request.resume_token else None

    @property
    def resumed_rounds(self) -> Hidden | None:
        """The hidden rounds that were in that attempt's prompt."""
        return self.resumed.outcome.hidden if self.resumed and self.resumed.outcome else None
