"""`python -m tests.stored_format.fixture` writes the stores of the current format, once. They are never rewritten."""

import asyncio
import json
import tempfile
from base64 import b64encode
from pathlib import Path

import redis

from proxy.simulator.replies import Call, Say
from state_store import FORMAT_VERSION
from tests.support.servers import RedisServer
from tests.support.world import World, prompt_of

FOLDER = Path(__file__).parent
DEFAULTS = {
    "mode": "append",
    "timestamps": True,
    "keep_history": 3,
    "serve_tools": ["todos"],
    "tools": {"bash": {"limit": 3}},
    "slots": {"path": {"from_arguments": {"tool": "read", "path": "path"}}},
    "flows": {
        "edit": {"starts_on": ["read"], "steps": [{"name": "run", "tool": "bash"}, {"name": "end", "tool": "x"}]}
    },
}


async def write(url):
    """One conversation in each dialect. Gives, for each, what a later version needs to go on with it."""
    w, conversations = World(top={"store": url}, provider={"binds_thinking": True}, **DEFAULTS), []
    await w.admin("PATCH", "conversations/named", json={"goal": "Ship it", "slots": {"ticket": 7}})
    for dialect, name in (("messages", "named"), ("chat", None), ("responses", "other")):
        agent = w.agent(dialect, id=name, system="Working directory: /srv").user("Fix it")
        plan = Call("rewrite_todo_list", {"todos": [{"content": "Read é", "status": "in_progress"}]})
        await agent.send(Say(calls=[plan]), Say(calls=[Call("read", {"path": "a"})]))
        agent.results("alpha")
        for result in ("ok", "Error: no", "Error: no"):
            w.now += 30
            await agent.step("bash", {}, result, thinking="Hm." * (dialect == "messages"))
        sent = {"dialect": dialect, "id": name, "history": agent.history, "prompt": prompt_of(w.seen[-1])}
        conversations.append(sent | {"state": await agent.state()})
    stats = await w.get("stats")
    await w.close()
    return {"now": w.now, "conversations": conversations, "stats": stats}


def dump(server):
    with redis.Redis.from_url(server.url) as client:
        return {key.decode(): b64encode(client.dump(key)).decode() for key in client.scan_iter()}


if __name__ == "__main__":
    folder = FOLDER / f"format_{FORMAT_VERSION}"
    folder.mkdir()
    (folder / "sqlite.json").write_text(json.dumps(asyncio.run(write(f"sqlite:///{folder}/state.db"))))
    with tempfile.TemporaryDirectory() as scratch, RedisServer(Path(scratch)) as server:
        (folder / "redis.json").write_text(json.dumps(asyncio.run(write(server.url)) | {"keys": dump(server)}))
