"""The provider says that signed thinking no longer fits the history, so we ask again for it to be dropped."""

from dataclasses import dataclass
from typing import Self

from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.ledger.records import new_id
from proxy.planning.plan import Plan
from proxy.providers.lessons import is_binding_error
from proxy.transport.client import RefusalError


@dataclass(slots=True)
class DropThinking(FollowUp):
    plan: Plan
    degraded: bool

    @classmethod
    def of(cls, plan: Plan, circumstances: Circumstances) -> Self | None:
        return None if plan.follows_refusal else cls(plan, circumstances.degraded)

    def after_refusal(self, complaint: str) -> Resend | None:
        if not is_binding_error(complaint):
            return None
        if self.degraded:
            raise RefusalError(503, "store_unavailable", "this history needs blocks from the store, which is down", 2)
        second = self.plan.dropping_thinking(new_id())
        return Resend(request=second, reason="thinking_dropped") if second.differs_from(self.plan) else None
