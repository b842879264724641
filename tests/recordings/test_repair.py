from benchmarks.repair import CARELESS, REPAIRED, WELL_MADE, measure, relative_bills


async def test_with_repair_a_careless_app_pays_within_a_tenth_of_a_well_made_one(pytestconfig):
    tallies = await measure(pytestconfig.getoption("--recordings"))
    assert len(tallies) == 3
    for ways in tallies.values():
        assert ways[REPAIRED].requests == ways[REPAIRED].blocks == ways[WELL_MADE].requests
    assert all(1 < bill <= 1.10 for bill in relative_bills(tallies, REPAIRED).values())
    assert min(relative_bills(tallies, CARELESS).values()) > 2
