"""Our text after a tool's result can make Claude end its turn without a word, so we ask once more without it."""

from dataclasses import dataclass
from typing import Self

from proxy.dialects.metadata import ended_by_choice
from proxy.exchange.followups.base import Circumstances, FollowUp, Resend
from proxy.exchange.rounds import is_empty
from proxy.planning.plan import SendPlan
from proxy.wire.slices import Json


@dataclass(slots=True)
class EmptyTurn(FollowUp):
    reads_replies = True
    only_if_empty = True

    plan: SendPlan
    is_first_round: bool = True

    @classmethod
    def of(cls, plan: SendPlan, circumstances: Circumstances) -> Self | None:
        is_at_risk = plan.policy.profile.may_end_empty and _block_follows_result(plan)
        return cls(plan) if is_at_risk and _can_ask_again(plan) else None

    def after_reply(self, body: Json, is_whole: bool) -> Resend | None:
        # Hidden rounds have been answered with the block in place, and may be bound to it.
        is_first, self.is_first_round = self.is_first_round, False
        dialect = self.plan.inputs.request.dialect
        if is_first and is_whole and ended_by_choice(body, dialect.name) and is_empty(body, dialect):
            return Resend(request=self.plan.withholding_block(), reason="empty_turn")
        return None


def _block_follows_result(plan: SendPlan) -> bool:
    history, block, last = plan.inputs.request.history, plan.attempt.block, plan.policy.last
    if not block or block.kind != "user" or not last:
        return False
    parts = map(history.part, history.indexes_backwards(last))
    return next((part.kind for part in parts if part.chain), "") == "result"


def _can_ask_again(plan: SendPlan) -> bool:
    request = plan.inputs.request
    if plan.follows_refusal or request.purpose != "generate" or request.resume_token:
        return False
    held = request.server_history
    takes_one_request = held is not None and (held.grows or bool(request.dialect.thread_field))
    # Asking again needs rounds that can be merged into one reply, as served tools do.
    return not takes_one_request and request.dialect.takes_served_tools(request.fields)
