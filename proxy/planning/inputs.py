"""All that a plan is made from."""

from msgspec import Struct

from proxy.config.tenant import TenantSettings
from proxy.conversations.lineage import Lineage
from proxy.conversations.request import ModelRequest
from proxy.conversations.tracking import Tracked
from proxy.ledger.kept import Kept
from proxy.planning.rewritten import RewrittenRuns


class Inputs(Struct, frozen=True, kw_only=True):
    request: ModelRequest
    lineage: Lineage
    tracked: Tracked
    kept: Kept
    """What the attempt that the request comes from has kept."""
    rewritten_runs: RewrittenRuns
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
