"""Traffic for reports and lists."""

PRICES = {"*": {"input": 2, "output": 10, "read": 0.2, "write": 2.5}}


async def ask(w, header="", dialect="chat", **options):
    agent = w.agent(dialect, headers={"x-agentbar-labels": header} if header else {}, **options).user("Hi")
    assert (await agent.send()).status_code == 200
    return agent


async def loop(agent):
    for _ in range(4):
        await agent.step("read", {}, "Error: no such file")
    return agent


async def requests_by(w, by, **query):
    return {group["key"]: group["requests"] for group in (await w.get("stats", by=by, **query))["groups"]}


async def listed(w, **query):
    page = await w.get("conversations", **query)
    assert page["total"] == len(page["conversations"])
    return [row["id"] for row in page["conversations"]]
