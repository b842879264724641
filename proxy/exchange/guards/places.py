"""Takes a place under its tool's limit for each call that a guard is about to release."""

from functools import partial

from msgspec.structs import replace

from injectors.calls import Call
from injectors.guards import (
    LimitReachedError,
    Objection,
    Reservation,
    Subject,
    cannot_tell,
    limit_reached,
    place_taken_by,
)
from injectors.sections import DIGEST_CHARS
from proxy.conversations.tasks import Sharing, give_back, reserve_calls
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import new_id
from proxy.planning.plan import SendPlan
from state_store import StoreError


class Places:
    """For one request."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._doubtful: set[str] = set()
        """Reservations whose calls were refused, and which the store may have taken all the same."""
        self._unreserved: dict[Subject, int] = {}
        """The released calls that only their own thread counts."""

    async def take(self, calls: list[Call], plan: SendPlan) -> Objection | None:
        """For all of them, or for none."""
        settings, sharing = plan.inputs.settings, plan.inputs.tracked.sharing
        if not (sharing and "limits" in settings.enforced):
            return None
        reservations, unreserved, blank = [], self._unreserved.copy(), _blank(sharing, plan)
        counted_alone, is_shared = [], sharing.is_shared
        for number, call in enumerate(calls):
            if not (place := place_taken_by(call, settings)):
                continue
            if is_shared or place.tool.scope == "tenant":
                id, tool, digest = f"{blank.id}{number:x}", place.subject[0], call.digest[:DIGEST_CHARS]
                reservations.append(replace(blank, id=id, tool=tool, value=place.value, digest=digest))
            else:
                counted_alone.append(place.subject)
                unreserved[place.subject] = unreserved.get(place.subject, 0) + 1
        self._ledger.start_over()
        try:
            counts, limits = await sharing.counts.read(self._ledger, counted_alone), sharing.limits
            for subject in counted_alone:
                if (len(counts[subject].calls) if subject in counts else 0) + unreserved[subject] > limits[subject[0]]:
                    raise LimitReachedError(subject[0])
            if reservations:
                await self._reserve(sharing, reservations)
        except LimitReachedError as error:
            return Objection("limits", limit_reached(str(error), settings))
        except StoreError:
            return cannot_tell("limits")
        self._unreserved = unreserved
        return None

    async def _reserve(self, sharing: Sharing, new: list[Reservation]) -> None:
        try:
            await reserve_calls(self._ledger, sharing, new, {*sharing.retried, *self._doubtful})
        except LimitReachedError:
            raise
        except BaseException:  # The store failed or the client hung up. The write may land all the same.
            self._doubtful.update(each.id for each in new)
            self._ledger.do_later(sharing.counts.conversation, partial(give_back, sharing=sharing, reservations=new))
            raise


def _blank(sharing: Sharing, plan: SendPlan) -> Reservation:
    """What the reservations that are made together have in common."""
    attempt = plan.attempt
    return Reservation(
        id=new_id(),
        attempt=attempt.id,
        thread=attempt.thread,
        position=attempt.position,
        agent=sharing.agent,
        at=attempt.at,
        tool="",
        value="",
        digest="",
    )
