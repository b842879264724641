import asyncio
from collections import Counter, defaultdict
from types import SimpleNamespace

import httpx

from proxy.simulator.replies import Say, ToolUse
from tests.operations.rigs import PATIENT, client_of, write_config
from tests.support.agent import DIALECTS, Agent
from tests.support.provider import StrictProvider
from tests.support.world import ADMIN, blocks_in, extends

CONVERSATIONS, ROUNDS, AT_ONCE = 200, 5, 8


class Model:
    """Answers with one call. `kill` runs as the upstream gets the victim's request number `fuse`, and so mid-flight."""

    def __init__(self):
        self.answered, self.by_conversation, self.fuse, self.kill = {}, defaultdict(list), 0, None

    def __call__(self, seen):
        self.by_conversation[int(seen.headers["x-number"])].append(seen)
        self.answered[call_id := f"call_{id(seen):024x}"] = seen
        if seen.headers["x-replica"] == "1":
            self.fuse -= 1
            if self.fuse == 0:
                self.kill()
        return Say(calls=[ToolUse("bash" if len(self.answered) % 3 else "read", {"n": len(self.answered)}, call_id)])


def calls_in(seen):
    return sum(block.kind == "call" for block in seen.blocks)


async def test_two_replicas_keep_every_count_and_block_while_one_is_killed_again_and_again(
    serve, proxy_process, redis_server, tmp_path
):
    model = Model()
    defaults = {"upstream": serve(StrictProvider(model)), "mode": "append", "refresh": "always"}
    file = write_config(tmp_path / "agentbar.toml", {"store": redis_server.url, **PATIENT, "defaults": defaults})
    steady, victim = replicas = [proxy_process("--config", file) for _ in range(2)]
    model.kill = victim.kill
    # The agents' own scripts go nowhere: with requests interleaved, the model above decides.
    worlds = [SimpleNamespace(http=client_of(each.url), provider=SimpleNamespace()) for each in replicas]
    agents = [
        Agent(None, DIALECTS[n % 3], f"c{n}" if n % 4 < 2 else None, headers={"x-number": str(n)}, stream=n % 5 < 2)
        for n in range(CONVERSATIONS)
    ]
    kept, made, ids, cut = defaultdict(list), defaultdict(Counter), defaultdict(set), []

    async def send(number, replica):
        agent = agents[number]
        agent.world = worlds[replica]
        made[number].update(call.name for call in agent.calls if len(kept[number]) > made[number].total())
        try:
            await agent.send(headers={"x-replica": str(replica)})
        except httpx.TransportError as error:
            assert replica == 1
            cut.append(error)
            return await send(number, 0)
        assert (agent.response.status_code, agent.result) == (200, "injected")
        kept[number].append(model.answered[agent.calls[0].id])
        ids[number].add(agent.id)
        return agent.results("ok")

    async def client(numbers, turn):
        for number in numbers:
            await send(number, (number + turn) % 2)

    for number, agent in enumerate(agents):
        agent.user(f"Fix test {number % 50}")  # Strangers open with the same words.
    for turn in range(ROUNDS):
        model.fuse, numbers = 95 - 5 * turn, iter(range(CONVERSATIONS))
        await asyncio.gather(*(client(numbers, turn) for _ in range(AT_ONCE)))
        assert victim.process.poll() == -9
        await asyncio.to_thread(victim.start)

    assert sum(not isinstance(error, httpx.ConnectError) for error in cut) >= ROUNDS
    assert len(set.union(*ids.values())) == CONVERSATIONS
    for number, agent in enumerate(agents):
        for seen in model.by_conversation[number]:
            assert calls_in(seen) == 0 or extends(seen, kept[number][calls_in(seen) - 1])
            assert len(blocks_in(seen)) == calls_in(seen) + 1
        state = (await worlds[number % 2].http.get(f"/admin/conversations/{agent.id}", headers=ADMIN)).json()
        assert {name: tally["calls"] for name, tally in state["tools"].items()} == made[number]
        assert made[number].total() == ROUNDS - 1 and len(state["threads"]) == 1
        assert all(f"{name} {calls}" in blocks_in(kept[number][-1])[-1] for name, calls in made[number].items())
    assert '"level":"error"' not in steady.log + victim.log
