"""An alert that the first release raised is on its conversation's page, as it is in the list."""

from msgspec import Raw
from msgspec.structs import replace

from proxy.ledger.records import Attempt, pack, unpack
from state_store import Batch, Scope
from tests.support.reports import loop


async def test_the_state_has_the_alerts_of_a_loop_slice_that_is_no_longer_read(world, tmp_path):
    w = world(top={"store": f"sqlite:///{tmp_path}/state.db"})
    await loop(w.agent(id="stuck").user("Fix it"))
    await w.restart()
    store, scope = w.runtime.store, Scope("default", "stuck")
    for key, stored in (await store.scan(scope, "attempt/")).items():
        attempt = unpack(Attempt, key, stored)
        state = Raw(bytes(attempt.state).replace(b'"loops by turn":', b'"loops":'))
        await store.write(scope, Batch(put={key: pack(replace(attempt, state=state))}))
    (row,) = (await w.get("conversations", alert="open"))["conversations"]
    assert "failing" in [alert["kind"] for alert in row["alerts"]]
    assert (await w.get("conversations/stuck"))["alerts"] == row["alerts"]
