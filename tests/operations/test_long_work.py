import asyncio
import threading
from contextlib import closing

from proxy.long_work import LongWork


async def test_a_tenant_waits_for_its_own_long_work_and_not_for_anothers():
    may_end = threading.Event()
    with closing(LongWork()) as work:
        first = asyncio.create_task(work.run(lambda: may_end.wait(30), tenant="a"))
        queued = [asyncio.create_task(work.run(may_end.is_set, tenant="a")) for _ in range(5)]
        await asyncio.sleep(0)
        assert await work.run(lambda: "read", tenant="b") == "read"
        assert work.is_busy and not first.done()
        may_end.set()
        assert all(await asyncio.gather(first, *queued))
        assert not work.is_busy
