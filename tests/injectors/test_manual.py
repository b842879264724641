import re
import tomllib
from pathlib import Path

from tests.injectors.driving import after, begin

PAGE = (Path(__file__).parents[2] / "docs" / "status-block.md").read_text(encoding="utf-8")


def fenced(language):
    return re.search(rf"```{language}\n(.*?)\n```", PAGE, re.S)[1]


async def test_the_pages_block_is_what_the_proxy_writes(world):
    request = "Fix parse_date so that the tests pass. Never touch the tests."
    agent = begin(world, request=request, environment={"cwd": "/srv/app", "os": "linux", "shell": "bash"})
    items = [
        {"content": "Find the parser", "status": "completed"},
        {"content": "Fix parse_date", "status": "in_progress"},
    ]
    red = "FAILED tests/test_dates.py::test_leap_year - AssertionError\n1 failed, 7 passed in 0.31s"
    for move in [
        ("TodoWrite", {"todos": items}, "Updated."),
        ("Bash", {"command": "npm run dev"}, "Command running in background with ID: b1"),
        ("Bash", {"command": "pytest -q | tail -5"}, red),
        ("Edit", {"file_path": "/srv/app/src/dates.py", "new_string": "year % 4"}, "Edited."),
        ("Edit", {"file_path": "/srv/app/src/dates.py", "new_string": "year % 400"}, "Edited."),
        ("Bash", {"command": "git log -1 --format=%s"}, "Add dates"),
        *[("Read", {"file_path": "src/leap.py"}, "File does not exist.")] * 2,
    ]:
        await agent.step(*move)
        agent.world.now += 45
    assert await after(agent) == fenced("text")


async def test_the_pages_config_works(world):
    agent = begin(world, **tomllib.loads(fenced("toml"))["defaults"])
    block = await after(agent, ("phone_call", {"merchant": "Acme"}, "BUSY"), ("book", {}, "Error: SEAT_TAKEN"))
    assert 'phone_call for "Acme": 2 more allowed' in block
    assert (await agent.state())["tools"]["phone_call"] == {"calls": 1, "failures": 1}
    assert "hint: offer another seat" in block
