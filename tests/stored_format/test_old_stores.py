"""What an earlier version stored opens whole, and its conversations go on."""

import json
import shutil
from base64 import b64decode

import pytest
import redis

from state_store import FORMAT_VERSION
from tests.stored_format.fixture import DEFAULTS, FOLDER
from tests.support.world import prompt_of


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
@pytest.mark.parametrize("backend", ["sqlite", "redis"])
async def test_an_old_store_opens_whole(world, request, tmp_path, version, backend):
    saved = json.loads((FOLDER / f"format_{version}" / f"{backend}.json").read_text())
    if backend == "sqlite":
        url = f"sqlite:///{shutil.copy(FOLDER / f'format_{version}' / 'state.db', tmp_path)}"
    else:
        with redis.Redis.from_url(url := request.getfixturevalue("redis_server").url) as client:
            for key, value in saved["keys"].items():
                client.restore(key, 0, b64decode(value))
    w = world(top={"store": url, "store_timeout": "20s"}, provider={"binds_thinking": True}, **DEFAULTS)
    w.now = saved["now"]
    assert saved["stats"].items() <= (await w.get("stats")).items()
    for old in saved["conversations"]:
        assert old["state"].items() <= (await w.get(f"conversations/{old['state']['id']}")).items()
        agent = w.agent(old["dialect"], id=old["id"], system="Working directory: /srv")
        agent.history = old["history"]
        await agent.send()
        assert (agent.id, agent.thread, agent.result) == (old["state"]["id"], old["state"]["thread"], "injected")
        assert [list(block) for block in prompt_of(w.seen[-1])[: len(old["prompt"])]] == old["prompt"]
        assert await agent.counts() == {"read": 1, "bash": 3} and "Read é" in w.block
