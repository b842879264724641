"""The manual's guard, added to a copy of the source as one file and one line in a list."""

import json
import re
import shutil
import subprocess
import sys

from tests.support.servers import ROOT

EXAMPLE = re.search(r"## A guard.*?```python\n(.*?)```", (ROOT / "docs/extending.md").read_text("utf-8"), re.S)[1]
RUN = """
import asyncio, json

from tests.guards.desk import calling
from tests.support.world import World

async def run():
    agent = World(enforce=["read_only"]).agent(id="c").user("Fix it")
    await agent.send(calling(("bash", {"command": "sed -i s/a/b/ x"})), calling(("bash", {"command": "cat x"})))
    print(json.dumps([[call.value for call in agent.calls], (await agent.state())["refused"]]))

asyncio.run(run())
"""


def test_a_guard_is_one_file_and_one_line(tmp_path):
    shutil.copytree(ROOT / "injectors", tmp_path / "injectors")
    (tmp_path / "injectors/guards/read_only.py").write_text(EXAMPLE, "utf-8")
    section = tmp_path / "injectors/guards/section.py"
    listed = section.read_text("utf-8").replace("    LoopRule,\n", "    LoopRule,\n    ReadOnlyRule,\n")
    section.write_text("from injectors.guards.read_only import ReadOnlyRule\n" + listed, "utf-8")
    output = subprocess.check_output([sys.executable, "-c", RUN], cwd=tmp_path, env={"PYTHONPATH": str(ROOT)})
    calls, [refused] = json.loads(output)
    assert calls == [{"command": "cat x"}] and refused["rule"] == "read_only"
