"""What repair has saved a request, as an estimate."""

from proxy.accounting.misses import CacheView, last_answered
from proxy.conversations.lineage import Lineage
from proxy.dialects.usage import Usage


def saved_by_repair(lineage: Lineage, seen: CacheView, rounds: list[Usage]) -> dict[str, int]:
    """For `RequestStats.saved`: the tokens read from the cache that lie after the client's own change.

    A thread's first request counts for nothing, though it may have read a prefix that only repair lets threads share.
    """
    before, read = last_answered(lineage), rounds[0].read if rounds else None
    if not before or not read:
        return {}
    old, new = before.attempt.shape, seen.attempt.shape
    if new.given_tools and new.given_tools != (old.given_tools or old.tools):
        saved = read  # Tools come first in a prompt.
    elif new.given_system and new.given_system != (old.given_system or old.system):
        saved = read - seen.steady_tokens
    else:
        return {}
    return {"repair": saved} if saved > 0 else {}
