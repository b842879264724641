"""Without a conversation id, only a random call id ties a cut history to the one before it."""

import pytest

from proxy.history.outline import is_random_id

FEW_SYMBOLS = "call_3a7f3c07a9f3c970a3f7c9a0"


@pytest.mark.parametrize(
    "call_id",
    [
        FEW_SYMBOLS,
        "call_3A7F3C07A9F3C970",
        "call_381905318809573310957183",
        "chatcmpl-tool-5be15b0e7d1b50de71b5e0d7b15ed07b",
        "7d1b50de-71b5-4e0d-b15e-d07b5be15b0e",
        "toolu_01Hq7ZrVw3KxNc8TbLm2YdPf",
    ],
)
def test_a_random_id_is_one_however_its_symbols_fall(call_id):
    assert is_random_id(call_id)


@pytest.mark.parametrize(
    "call_id",
    [
        "",
        "call_0",
        "functions.read:12",
        "call_0000000000000001",
        "call_000000000000000000a1b2c3",
        "call_1798186093123456",
        "call_deadbeefdeadbeef",
        "readfile00000001",
        "00000000-0000-4000-8000-000000000123",
    ],
)
def test_a_counter_a_time_or_a_placeholder_is_not(call_id):
    assert not is_random_id(call_id)


async def test_a_sliding_window_keeps_counting_past_an_id_of_few_symbols(world):
    agent = world(mode="append").agent("messages").user("Fix it")
    for number in range(8):
        await agent.step(call_id=FEW_SYMBOLS if number == 4 else None)
        agent.history[1:] = agent.history[1:][-4:]
    await agent.send()
    assert await agent.counts() == {"read": 8}
