"""A gateway's own paths: where Messages has no /v1, and where it is under a prefix that we do not know."""

from tests.operations.test_paths import NOT_FOUND, answering_only_at


async def test_messages_without_v1_is_found_under_a_gateways_path(world):
    w = world(upstream="http://gateway.test/team", refresh="always")
    asked = answering_only_at(w, "/team/messages", NOT_FOUND)
    agent = w.agent("messages").user("Fix it")
    for _ in range(2):
        assert (await agent.send(path="/messages", keep=False)).status_code == 200
    assert asked == ["/team/v1/messages", "/team/messages", "/team/messages"] and w.block


async def test_messages_under_an_unknown_prefix_is_said_to_get_no_block(world):
    response = await world().agent("messages").user("Fix it").send(path="/team/v1/messages")
    assert response.headers["x-agentbar-result"] == "skipped; reason=relay_only"
