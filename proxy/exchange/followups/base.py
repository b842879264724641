"""What a follow-up is, what it is shown, and what it may ask for. It does no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar, Self

from msgspec import Struct

from proxy.exchange.forced_call import ForcedCall
from proxy.exchange.guards.guard import Guard
from proxy.ledger.records import Hidden
from proxy.planning.outgoing import Outgoing
from proxy.planning.plan import SendPlan
from proxy.providers.lessons import Lessons
from proxy.wire.slices import Json


class Circumstances(Struct, frozen=True, kw_only=True):
    """What a follow-up may need beside the plan."""

    degraded: bool
    """The store has failed, so nothing that this attempt changes will be remembered."""
    clock: Callable[[], float]
    lessons: Lessons
    guard: Guard | None
    """It has judged a round's calls by the time that a follow-up is shown the round."""


class Resend(Struct, frozen=True, kw_only=True):
    request: SendPlan | Outgoing
    """A plan is a new attempt, with follow-ups of its own. Anything else is one more round of this attempt."""
    reason: str = ""
    """For `X-Agentbar-Result` and the stats."""
    adds_block: bool = False
    """The round ends in a block, which the request before it may have lacked."""
    forced: ForcedCall | None = None
    """The round's words may be this call's arguments."""
    is_optional: bool = False
    """Should the round fail, the client gets the reply as it stands now."""
    once_accepted: Callable[[], list[str]] | None = None
    """Called if the upstream takes the request. It gives more reasons."""


class FollowUp(ABC):
    reads_replies: ClassVar[bool] = False
    """Without this it hears of a refusal only, and is let go, with the request's body, once a reply has begun."""
    only_if_empty: ClassVar[bool] = False
    """Of the replies that it reads, only an empty one concerns it. A stream may let it go at its first content."""

    @classmethod
    @abstractmethod
    def of(cls, plan: SendPlan, circumstances: Circumstances) -> Self | None:
        """The follow-up for one attempt, or None where there is nothing for it to do."""

    def after_refusal(self, complaint: str) -> Resend | None:
        """Answers a 400, a 422 or a chat template's 500, given its body."""
        return None

    def after_server_error(self, complaint: str) -> Resend | None:
        """Answers any other 500, given its body."""
        return None

    def take_back_round(self) -> None:  # noqa: B027
        """An optional round has failed, and the reply ends where it stood before."""

    def after_reply(self, body: Json, is_whole: bool) -> Resend | None:
        """Answers a round's reply. A stream is shown in the shape that it would have had unstreamed."""
        return None

    def withheld_tools(self) -> frozenset[str]:
        """The tools whose calls the client must not see."""
        return frozenset()

    def last_words(self) -> str:
        """Words of ours for a reply that would otherwise be empty, as when all its calls were refused."""
        return ""

    def secrets(self) -> list[str]:
        """The thread's, where its rounds may have added to them."""
        return []

    def hidden(self) -> Hidden | None:
        """The rounds that the client has not seen, and that its next request must get back."""
        return None
