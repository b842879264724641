import re
import tomllib
from pathlib import Path

from tests.injectors.driving import after, begin

PAGE = (Path(__file__).parents[2] / "docs" / "status-block.md").read_text(encoding="utf-8")


def fenced(language):
    return re.search(rf"```{language}\n(.*?)\n```", PAGE, re.S)[1]


async def test_the_pages_block_is_what_the_proxy_writes(world):
    agent = begin(world, environment={"cwd": "/srv/app", "os": "linux", "shell": "bash"})
    items = [{"content": "Find the parser", "status": "in_progress"}, {"content": "Fix parse_date"}]
    await agent.step("write_todos", {"todos": items})
    for seconds in (180, 180, 2):
        await agent.step("read_file", {"path": "src/dates.py"}, "FileNotFoundError: src/dates.py")
        agent.world.now += seconds
    assert await after(agent) == fenced("text")


async def test_the_pages_config_works(world):
    agent = begin(world, **tomllib.loads(fenced("toml"))["defaults"])
    block = await after(agent, ("phone_call", {"merchant": "Acme"}, "BUSY"), ("book", {}, "Error: SEAT_TAKEN"))
    assert 'phone_call for "Acme" 1 of 3 used' in block and "phone_call 1 (1 failed)" in block
    assert "hint: offer another seat" in block
