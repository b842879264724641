"""Writes a release's stores, with what its proxy sent and reported. They are never rewritten.

Run it with the code of the release, as the last step before its tag or later from a checkout of it:

    PYTHONPATH=CHECKOUT python tests/stored_format/release.py [NAME]

NAME is the version unless given. `release_0.1.0` is by 38e513e, and `release_0.2.0` by a build before format 2.
"""

import asyncio
import json
import lzma
import sys
import tempfile
import tomllib
from pathlib import Path

import redis

import proxy
from proxy.simulator.replies import Say, ToolUse
from tests.support.agent import DIALECTS
from tests.support.pruning import COLD, pruned, worked
from tests.support.servers import RedisServer
from tests.support.world import World, prompt_of

EVERYWHERE = {"labels": ["user", "app"], "prices": {"*": {"input": 2, "output": 10, "read": 0.2, "write": 2.5}}}
REPORTS = [
    "conversations?limit=500",
    "conversations?alert=open",
    "conversations?label=user:ann",
    "conversations?cause=expired",
    "conversations/second step/handoff",
    "stats?since=1d",
    *(f"stats?since=1d&by={by}" for by in ("model", "mode", "minute", "day", "label:user", "conversation")),
]
DESK = ("phone", "refund", "read")
FAILING = "FAILED tests/test_dates.py::test_leap - assert 28 == 29\n===== 1 failed, 3 passed in 0.12s ====="
STORIES = {}


def story(**defaults):
    """Registers a generator of agents, by name, that are left in the middle of their work under these settings."""
    return lambda tell: STORIES.setdefault(tell.__name__, (tell, defaults))


@story(enforce=["limits"], tools={"phone": {"limit": 1}, "refund": {"limit": 1, "per": "order"}})
async def limits(w):
    for dialect in DIALECTS:
        for name in (f"limits in {dialect}", None):
            labels = {"x-agentbar-labels": f"user={'ann' if name else 'b%C3%B8'},app=desk"}
            agent = w.agent(dialect, id=name, tools=DESK, headers=labels).user(f"Help me in {dialect}")
            await agent.step("phone", {})
            await agent.send(Say(calls=[ToolUse("phone", {})]), Say(calls=[ToolUse("refund", {"order": "A1"})]))
            await agent.results('{"refunded": true}').step("read")
            yield name or f"no id in {dialect}", agent


@story(budget={"steps": 3})
async def steps(w):
    await w.admin("PATCH", "conversations/raised", json={"budget": {"steps": 5}})
    for name, spent in (("one left", 2), (None, 2), ("raised", 4), ("used up", 3)):
        agent = w.agent(id=name).user("Count the steps")
        for _ in range(spent):
            await agent.step()
        if name == "used up":
            await agent.send("That is all.")
            agent.user("More")
        yield name or "no id", agent


@story(budget={"usd": 15}, prices={"*": {"input": 0, "output": 1_000_000}})
async def dollars(w):
    for system in ("You plan.", "You write."):
        w.now += 1  # Two first steps at one instant would be listed in either order.
        agent = w.agent("responses", id="dear", system=system).user("Count the dollars")
        await agent.send("This reply is billed as 9 tokens.")
    yield "dear", agent.user("More")


@story(prune="auto")
async def recallable(w):
    for dialect, name in (("chat", None), ("messages", "pruned")):
        agent, ids = await pruned(w, dialect, id=name)
        await agent.send(Say(calls=[ToolUse("recall_result", {"id": ids[1]})]), Say(calls=[ToolUse("read", {})]))
        w.now += COLD
        await agent.results("ok").step()
        yield dialect, agent


@story(prune={"after_tokens": 2000, "batch_tokens": 2400, "keep_steps": 2})
async def fixed_size(w):
    yield "responses", await worked(w, "responses", steps=7)


@story(mode="append", timestamps=True, number_calls=True, repair=["clock", "tool_order"], keep_history=4)
async def appended(w):
    session = {"x-claude-code-session-id": "session"}
    for dialect in DIALECTS:
        system = "Working directory: /srv\nCurrent time: 2027-01-15T08:00:00Z"
        agent = w.agent(dialect, system=system, headers=session if dialect == "messages" else {}).user(
            f"Fix é in {dialect}"
        )
        for number, result in enumerate(("ok", "Error: no", "Error: no", "Error: no")):
            w.now += 30
            # A short id proves nothing, so such a conversation is found by its history alone.
            await agent.step("bash", {}, result, thinking="Hm." * (dialect == "messages"), call_id=f"c{number}")
        yield dialect, agent


@story(
    mode="append",
    serve_tools=["todos", "slots"],
    slots={
        "order": {"from_arguments": {"tool": "get_order", "path": "order"}},
        "amount": {"from_result": {"tool": "get_order", "path": "amount"}, "type": "number"},
        "reason": {},
    },
    flows={
        "refund": {
            "starts_on": ["get_order"],
            "key": "order",
            "steps": [
                {"name": "check", "tool": "get_order"},
                {"name": "confirm", "needs": ["reason"]},
                {"name": "pay", "tool": "refund"},
            ],
        }
    },
)
async def compacted(w):
    await w.admin("PATCH", "conversations/long", json={"constraints": ["Never push"], "slots": {"ticket": 7}})
    tools = ("Read", "Bash", "Edit", "deploy", "get_order", "refund")
    agent = w.agent("messages", id="long", system="Working directory: /srv", tools=tools).user("Fix the leap year")
    plan = [{"content": "Mend parse_date", "status": "in_progress"}, {"content": "Refund", "status": "pending"}]
    await agent.send(
        Say(calls=[ToolUse("rewrite_todo_list", {"todos": plan})]), Say(calls=[ToolUse("get_order", {"order": "A1"})])
    )
    agent.results('{"amount": 250}')
    await agent.send(
        Say(calls=[ToolUse("set_slots", {"reason": "broken"})]), Say(calls=[ToolUse("get_order", {"order": "B2"})])
    )
    agent.results('{"amount": 40}')
    for call in (
        ("Bash", {"command": "npm run dev", "run_in_background": True}, "Command running in background with ID: b7"),
        ("Bash", {"command": "cd app && pytest -q"}, f"Exit code 1\n{FAILING}"),
        ("Edit", {"file_path": "/srv/app/dates.py", "old_string": "28", "new_string": "29"}, "The file was updated."),
        ("deploy", {"to": "staging"}, "Error: the disk is full"),
    ):
        w.now += 30
        await agent.step(*call)
    await agent.send("I will go on.")
    agent.history = []
    await agent.user("This session is being continued from another.").step("get_order", {"order": "B2"}, "{}")
    await agent.step("Read", {"file_path": "/srv/app/README"})
    yield "long", agent


@story(mode="append", refresh="always")
async def drifting(w):
    """Long enough for its attempts to have more than one base."""
    agent = w.agent("responses", id="drifting", tools=("read", "Edit")).user("Rename it")
    for number in range(24):
        await agent.step("Edit", {"file_path": f"/srv/module_{number}.py", "old_string": "a" * 300, "new_string": "b"})
    yield "drifting", agent


@story()
async def handed_off(w):
    await w.agent(id="first step", tools=()).user("List facts about owls").send('{"owls": "turn their heads"}')
    agent = w.agent(id="second step", tools=(), headers={"x-agentbar-parent": "first step"}).user("Draft it")
    await agent.send("Owls look behind them.")
    yield "second step", agent.user("Shorter")


@story(
    enforce=["limits"],
    tools={"phone": {"limit": 1, "per": "to", "scope": "tenant"}},
    rules=[{"name": "large", "on": "refund", "ask": True}],
)
async def permitted(w):
    agent = w.agent(id="permitted", tools=DESK).user("Phone, then refund")
    await agent.step("phone", {"to": "A"})
    await agent.send(Say(calls=[ToolUse("refund", {"amount": 120})]), "I wait for approval.")
    [waiting] = (await w.get("approvals"))["approvals"]
    await w.admin("POST", f"approvals/{waiting['id']}", json={"approved": True})
    yield "permitted", agent.user("It is approved")


@story(budgets=[{"usd": 5, "period": "month"}], prices={"*": {"input": 0, "output": 1_000_000}})
async def monthly(w):
    agent = w.agent(id="monthly").user("Count the month")
    await agent.send("This reply is billed as 9 tokens.")
    yield "monthly", agent.user("More")


def settings_of(url, defaults):
    return {"top": {"store": url, "store_timeout": "20s"}, "provider": {"binds_thinking": True}, **defaults}


async def report(w, path):
    response = await w.admin("GET", path)
    assert response.status_code == 200, response.text
    return response.json()


async def write(url):
    """Tells each story. Gives what a later version needs to go on with them, and the reports to compare."""
    stories, now = {}, None
    for name, (tell, own) in STORIES.items():
        w, agents = World(**settings_of(url, defaults := EVERYWHERE | own)), {}
        w.now = now or w.now
        async for key, agent in tell(w):
            client = {each: getattr(agent, each) for each in ("dialect", "system", "tools", "headers", "history")}
            state, steps = await agent.state(), await w.get(f"conversations/{agent.id}/steps", thread=agent.thread)
            agents[key] = {"client": client, "prompt": prompt_of(w.seen[-1]), "state": state, "steps": steps}
        stories[name], now = {"defaults": defaults, "now": w.now, "agents": agents}, w.now + 60
        await w.close()
    w = World(**settings_of(url, EVERYWHERE))
    w.now = now
    reports = {path: await report(w, path) for path in REPORTS}
    await w.close()
    return {"stories": stories, "defaults": EVERYWHERE, "now": now, "reports": reports}


def dump(server):
    with redis.Redis.from_url(server.url) as client:
        client.config_set("rdbcompression", "no")  # The whole file compresses far better.
        return {key.decode(): client.dump(key).decode("latin-1") for key in client.scan_iter()}


def main(scratch):
    project = tomllib.loads((Path(proxy.__file__).parents[1] / "pyproject.toml").read_text())["project"]
    files = {"sqlite.json": json.dumps(asyncio.run(write(f"sqlite:///{scratch}/state.db"))).encode()}
    files["state.db"] = (scratch / "state.db").read_bytes()
    with RedisServer(scratch) as server:
        files["redis.json"] = json.dumps(asyncio.run(write(server.url)) | {"keys": dump(server)}).encode()
    version = sys.argv[1] if sys.argv[1:] else project["version"]
    (folder := Path(__file__).with_name(f"release_{version}")).mkdir()
    for name, content in files.items():
        (folder / f"{name}.xz").write_bytes(lzma.compress(content))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
