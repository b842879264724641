import pytest

from tests.injectors.driving import after, begin, lines
from tests.support import agent as agents
from tests.support.agent import everywhere

SCHEMA = {
    "type": "object",
    "properties": {"seat": {"type": "string"}, "cabin": {"enum": ["economy", "business"]}},
    "required": ["seat"],
}
ASIDE = ("think", {}, "Noted.")
LOST = ("read", {"path": "conf/shop.ini"}, "File not found: conf/shop.ini")


def remedy(block):
    return "".join(error.partition("; ")[2] for error in lines(block, "error"))


@everywhere
@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("book", {}, "it needs the argument seat"),
        ("book", {"seats": "1A"}, "the argument is spelt seat"),
        ("book", {"seat": "1A", "cabin": "busy"}, "cabin takes business, economy"),
        ("book", {"seat": "1A", "cabin": "economy"}, ""),
        ("Books", {}, "the nearest offered is book"),
        ("transfer", {}, ""),
    ],
)
async def test_the_requests_tools_say_what_would_work(world, dialect, monkeypatch, tool, arguments, expected):
    monkeypatch.setattr(agents, "SCHEMA", SCHEMA)
    agent = begin(world, dialect, agent={"tools": ("book", "think")})
    result = "Error: that went wrong" if tool == "book" else "Error: unknown tool"
    block = await after(agent, (tool, arguments, result), ASIDE)
    assert remedy(block) == expected
    assert not lines(await after(agent, ("book", {"seat": "1A"}, "Booked.")), "error")


@pytest.mark.parametrize(
    ("listing", "nearest"),
    [
        (("list_dir", {"path": "conf"}, "mail.ini\nshop.toml"), "conf/shop.toml"),
        (("list_dir", {"path": "conf"}, '["mail.ini", "my shop.ini"]'), "conf/my shop.ini"),
        (("bash", {"command": "ls -l conf"}, "-rw-r--r-- 1 a a 9 Jan 2 10:00 shops.ini"), "conf/shops.ini"),
        (("bash", {"command": "find . -name '*.ini'"}, "./etc/shop.ini\n./etc/mail.ini"), "etc/shop.ini"),
        (("glob", {"pattern": "**/*.ini"}, "a/shop.ini\nb/shop.ini"), None),
        (("list_dir", {"path": "conf"}, "mail.ini\nship_log.ini"), None),
        (("grep", {"pattern": "shop"}, "conf/shop.toml"), None),
    ],
)
@pytest.mark.parametrize("is_first", [True, False])
async def test_a_listing_before_or_after_names_the_one_nearest_path(world, listing, nearest, is_first):
    block = await after(begin(world), *([listing, LOST, ASIDE] if is_first else [LOST, listing]))
    expected = f'an earlier read found no such path; the nearest listed is "{nearest}"'
    assert lines(block, "error") == ([expected] if nearest else [])


@pytest.mark.parametrize(
    "result", ["cat: shop.ini: No such file or directory", "Error: shop.ini does not exist", "cannot open 'shop.ini'"]
)
async def test_a_commands_missing_path_outlasts_the_listing_by_the_same_tool(world, result):
    moves = [("bash", {"command": "cat shop.ini"}, result), ("bash", {"command": "ls"}, "shop.toml")]
    assert remedy(await after(begin(world), *moves)) == 'the nearest listed is "shop.toml"'


async def test_a_path_that_was_read_is_named_unless_it_is_gone_or_was_used_since(world):
    read, removed = ("read", {"path": "conf/shop.toml"}, "a = 1"), ("bash", {"command": "rm conf/shop.toml"}, "")
    assert remedy(await after(begin(world), read, LOST, ASIDE)) == 'the nearest used before is "conf/shop.toml"'
    assert not remedy(await after(begin(world), read, removed, LOST, ASIDE))
    assert not remedy(await after(begin(world), read, LOST, ("view", *read[1:])))


async def test_a_request_without_an_error_reads_neither_tools_nor_history_again(world, monkeypatch):
    read = []
    for name in ("tool_schemas", "recent_events"):
        monkeypatch.setattr(f"proxy.conversations.request.ModelRequest.{name}", lambda request: read.append(1) or {})
    agent = begin(world)
    await after(agent, ASIDE, ("list_dir", {}, "a.py"))
    assert not read
    await after(agent, LOST, ASIDE)
    assert read
