"""Calls and results that a client writes as text, as smolagents does."""

from tests.support.world import extends


def calling(name, arguments):
    calls = [{"id": "call_1", "type": "function", "function": {"name": name, "arguments": arguments}}]
    return {"role": "assistant", "content": [{"type": "text", "text": f"Thought: go.\nCalling tools:\n{calls!r}"}]}


async def test_calls_results_and_failures_are_followed(world):
    w = world(mode="append")
    agent = w.agent(tools=(), id="c1").user("New task:\nRead a.txt")
    await agent.send("Thought: go.", keep=False)
    agent.history.append(calling("python_interpreter", "print(read('a'))"))
    await agent.user("Observation:\nExecution logs:\nalpha").send(keep=False)
    agent.history.append(calling("python_interpreter", "print(read('b'))"))
    await agent.user("Call id: call_1\nError:\nCode execution failed due to: KeyError: 'b'\nNow let's retry").send()
    state = await agent.state()
    assert state["tools"] == {"python_interpreter": {"calls": 2, "failures": 1}} and state["goal"] == "Read a.txt"
    assert extends(w.seen[-1], w.seen[0])


async def test_a_failed_call_that_shows_only_in_an_error_joined_to_the_last_message(world):
    agent = world().agent().user("New task:\nRead a.txt")
    await agent.send(keep=False)
    agent.history.append(calling("read", {"path": "a"}))
    agent.user("Observation:\nalpha")
    failure = "\nError:\nError executing tool 'read' with arguments {'path': 'b'}: KeyError: 'b'\nNow let's retry"
    for _ in range(3):
        await agent.send(keep=False)
        agent.history[-1]["content"] += failure
    state = await agent.state()
    assert state["tools"] == {"read": {"calls": 3, "failures": 2}}
    assert state["alerts"] == [{"kind": "failing", "tool": "read", "count": 2}]
