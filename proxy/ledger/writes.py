"""The two writes of an attempt: before it is sent, and before the last byte of its reply leaves."""

from collections.abc import Callable

from msgspec.structs import replace

from proxy.ledger import tags
from proxy.ledger.compression import compressed, pack
from proxy.ledger.ledger import Ledger
from proxy.ledger.records import Attempt, Head, Outcome, RequestStats, Thread, new_id
from state_store import Batch, NewerFormatError, StoreError

_MAX_THREADS = 64
_MAX_WINDOWS = 4


async def write_attempt(
    ledger: Ledger, conversation: str, attempt: Attempt, batch: Batch, move: Callable[[Head], Head]
) -> None:
    """Adds the attempt to `batch` and writes that, with the head as `move` leaves it. Raises StoreError."""
    batch.add[key := f"attempt/{attempt.id}"] = ledger.pack_attempt(conversation, attempt)
    try:
        await ledger.change(Head, conversation, "head", move, batch)
    except StoreError as error:
        # A write that ran out of time may have landed all the same, and that attempt is never sent.
        if not isinstance(error, NewerFormatError):
            void = Outcome(at=attempt.at, status=0, stats=RequestStats())
            ledger.write_later(conversation, Batch({f"outcome/{attempt.id}": pack(void)}))
        raise
    if _leaves_something(attempt):  # Whole, since the mirror may lack its base.
        await ledger.mirror(conversation, Batch(batch.add | {key: pack(attempt)}, pointers=batch.pointers))


async def write_outcome(ledger: Ledger, conversation: str, attempt: Attempt, outcome: Outcome, batch: Batch) -> None:
    """Adds the outcome to `batch` and writes that. Raises StoreError after it has left it to be written later."""
    batch.add[f"outcome/{attempt.id}"] = compressed(outcome)
    batch.tags |= tags.of_outcome(outcome)
    batch.only_if = f"attempt/{attempt.id}"  # The conversation may have been erased while the reply came.
    if _leaves_something(attempt):
        await ledger.mirror(conversation, batch)
    try:
        await ledger.write(conversation, batch)
    except BaseException:  # A client that hangs up now cancels us, and may still keep the reply.
        ledger.write_later(conversation, batch)
        raise


async def keep_held(ledger: Ledger, conversation: str, attempt: Attempt, outcome: Outcome, keys: list[str]) -> None:
    """Carries an attempt through an outage where the server holds the history, since no later request repeats that."""
    if ledger.degraded:  # Its own id may have been noted as never sent.
        attempt = replace(attempt, id=new_id(), in_outage=True)
    records = {f"attempt/{attempt.id}": pack(attempt), f"outcome/{attempt.id}": pack(outcome)}
    await ledger.mirror(conversation, batch := Batch(records, pointers=dict.fromkeys(keys, attempt.id)))
    if ledger.degraded:
        ledger.write_later(conversation, batch)


def moved(head: Head, thread: Thread, *, named: bool) -> Head:
    """The head once `thread` has taken a step. A summariser does not move it, and is only noted."""
    thread = replace(thread, turn=max((each.turn for each in head.threads), default=0) + 1)
    if old := head.thread(thread.id):
        new = replace(old, summariser=thread.summariser) if thread.summariser else _following(old, thread)
        threads = [new if each is old else each for each in head.threads]
    else:
        threads = [*head.threads, thread]
    head = Head(head.named or named, threads)
    if len(threads) > _MAX_THREADS:
        main = head.main()
        head.threads.remove(min((each for each in threads if each is not main), key=lambda each: each.at))
    return head


def _following(old: Thread, new: Thread) -> Thread:
    """`new`, with what a thread remembers from step to step."""
    windows = [*old.past_windows, old.window] if old.window != new.window else old.past_windows
    return replace(
        new,
        uses_tools=new.uses_tools or old.uses_tools,
        with_block=new.with_block or old.with_block,
        past_windows=windows[-_MAX_WINDOWS:],
    )


def _leaves_something(attempt: Attempt) -> bool:
    """A later request may need the attempt even while the store is down."""
    return bool(attempt.kept or attempt.keeps_block or attempt.served or attempt.drops_thinking)
