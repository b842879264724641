"""Writes an attempt to the ledger and moves its thread's head, before anything is sent."""

from injectors.base import Alert
from proxy.conversations.lineage import Recollection
from proxy.conversations.request import ModelRequest
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, Head, Thread, pack
from state_store import Batch

_MAX_THREADS = 64
_MAX_WINDOWS = 4


def leaves_something(attempt: Attempt) -> bool:
    """A later request may need it even while the store is down."""
    return bool(attempt.kept or attempt.keeps_block or attempt.served or attempt.drops_thinking)


async def record(
    ledger: Ledger,
    request: ModelRequest,
    found: Recollection,
    attempt: Attempt,
    batch: Batch,
    step: int,
    alerts: list[Alert],
) -> None:
    batch = Batch(batch.add | {f"attempt/{attempt.id}": pack(attempt)}, pointers={found.sent_key: attempt.id})
    before = found.predecessor
    known = before.attempt.shape if before and before.conversation == found.conversation else None
    if request.system.digest and not (known and known.system == request.system.digest):
        batch.add[f"shape/{request.system.digest}"] = pack(request.system.lines)
    if request.tools.digest and not (known and known.tools == request.tools.digest):
        batch.add[f"shape/{request.tools.digest}"] = pack(request.tools.named)

    def move(head: Head) -> Head:
        head.named = head.named or bool(request.identity.id)
        old = head.thread(attempt.thread)
        if old and request.summarises:
            old.summariser = attempt.id
            return head
        new = Thread(
            attempt.thread,
            attempt.id,
            attempt.position,
            attempt.at,
            step,
            request.identity.subagent,
            attempt.parent,
            request.system.digest,
            request.tools.digest,
            request.uses_tools or bool(old and old.uses_tools),
            request.identity.window,
            attempt.id if request.summarises else "",
            attempt.id if attempt.block else old.with_block if old else "",
            request.model,
            alerts,
            request.history.opening,
            request.history.first_turn_chain,
        )
        if old:
            earlier = [*old.past_windows, old.window] if old.window != new.window else old.past_windows
            new.past_windows = earlier[-_MAX_WINDOWS:]
        head.threads = [new if thread is old else thread for thread in head.threads] + ([] if old else [new])
        if len(head.threads) > _MAX_THREADS:
            main = head.main()
            head.threads.remove(min((each for each in head.threads if each is not main), key=lambda each: each.at))
        return head

    await ledger.change(Head, found.conversation, "head", move, batch)
    if leaves_something(attempt):
        await ledger.mirror(found.conversation, batch)
