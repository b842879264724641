"""The manual's made-up client, added as one file to a copy of the source."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from injectors.clients.profile import Client
from tests.support.servers import ROOT

EXAMPLE = re.search(r"## A client.*?```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.S)[1]
RUN = """
import asyncio, json
import pytest

from injectors.clients.profile import Client
from tests.support.world import World

async def run():
    agent = World().agent(headers={"x-acme-run": "r1"}).user("Fix it").user("[acme] Memory is low.")
    await agent.step("set_agenda", {"agenda": [{"what": "Find it", "state": "in_progress"}]})
    await agent.step("read", {}, "Acme could not reach it")
    await agent.send()
    print(json.dumps(await agent.state()))

asyncio.run(run())
"""


def test_a_client_is_one_file(tmp_path):
    shutil.copytree(ROOT / "injectors", tmp_path / "injectors")
    (tmp_path / "injectors/clients/acme.py").write_text(EXAMPLE, "utf-8")
    output = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    state = json.loads(output)
    assert state["id"] == "r1" and "Memory" not in state["block"]
    assert state["tools"]["read"]["failures"] == 1
    assert [item["content"] for item in state["todos"]] == ["Find it"]


@pytest.mark.parametrize(("notes", "cause"), [("one", "a comma"), (("[one",), "bad pattern"), (("(?i)one",), "flags")])
def test_a_mistake_in_a_clients_file_is_named(notes, cause):
    with pytest.raises(ValueError, match=f"the client Acme: notes .*{cause}"):
        Client(name="Acme", notes=notes)
