"""Which results meet a requirement."""

import pytest

from tests.guards.desk import calling, got, start

NOES = ["False", "false", "null", "None", "0", "no", "[]", '{"authenticated": false}', "{'pin_ok': 0}"]
NOES += ['{"result": false}', '{"isValid": false, "left": 2, "user": "ann"}', '{"output": "False"}']


@pytest.mark.parametrize(
    ("requirement", "results", "goes"),
    [
        *(({"tool": "check_pin"}, [answer], False) for answer in NOES),
        *(({"tool": "check_pin"}, [answer], True) for answer in ("True", "1", '{"valid": true, "locked": false}')),
        ({"tool": "check_pin"}, ["True", "False"], False),
        ({"tool": "check_pin"}, ["False", "True"], True),
        ({"tool": "run_tests"}, ["3 passed in 0.1s", "Exit code 1\n1 failed, 2 passed in 0.1s"], False),
        *(({"tool": "get_order"}, [answer], False) for answer in ("null", "{}", '{"found": false}')),
        ({"tool": "get_order"}, ['{"id": 1, "total": 0, "approved": false}'], True),
        ({"tool": "get_balance"}, ["0"], True),
        ({"tool": "log_consent"}, ["None"], True),
        ({"tool": "get_order", "result": "damaged"}, ['{"damaged": 0}'], False),
        ({"tool": "get_order", "result": "damaged"}, ['{"damaged": 1}'], True),
        ({"tool": "get_order", "result": "damaged && paid"}, ['{"damaged": 0, "paid": 1}'], False),
        ({"tool": "get_order", "result": "!refunded"}, ['{"refunded": 0}'], True),
        ({"tool": "check_fraud", "result": "!@"}, ["false"], True),
    ],
)
async def test_the_latest_result_must_not_be_a_no(world, requirement, results, goes):
    tool = f"mcp__desk__{requirement['tool']}"
    agent = start(world(enforce=["requires"], tools={"pay": {"requires": [requirement]}}), tools=(tool, "pay"))
    for result in results:
        await agent.step(tool, {}, result)
    await agent.send(calling("pay"), "I cannot.")
    assert got(agent) == ["pay"] * goes
