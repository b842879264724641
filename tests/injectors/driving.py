"""Shorthand for running calls through the proxy and reading what it says of them."""


def begin(world, dialect="chat", request="Fix it", agent=None, **settings):
    return world(**settings).agent(dialect, **{"id": "c1", **(agent or {})}).user(request)


async def after(agent, *moves):
    """The block that follows these moves, each a tool's name, its arguments and its result."""
    for move in moves:
        await agent.step(*move)
    response = await agent.send(keep=False)
    assert response.status_code == 200, response.text
    return agent.world.block or ""


def chores(number):
    """Healthy calls, all different."""
    return [("read", {"path": f"file{each}"}, f"contents {each}") for each in range(number)]


def lines(block, label):
    return [line.removeprefix(f"{label}: ") for line in (block or "").splitlines() if line.startswith(f"{label}: ")]


async def alerts(agent):
    return {alert["kind"]: alert.get("count") for alert in (await agent.state())["alerts"]}


async def plan(agent):
    return [(item["id"], item["content"], item["status"]) for item in (await agent.state())["todos"]]


async def tell(agent, **facts):
    response = await agent.world.admin("PATCH", "conversations/c1", json=facts)
    assert response.status_code == 200, response.text


def todos(*statuses, result="Updated."):
    items = [{"content": f"Task {number}", "status": status} for number, status in enumerate(statuses, 1)]
    return "write_todos", {"todos": items}, result
