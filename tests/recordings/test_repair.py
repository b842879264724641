from benchmarks.repair import ALL, CARELESS, REPAIRED, WELL_MADE, measure, relative_bills


async def test_with_repair_a_careless_app_pays_within_a_tenth_of_a_well_made_one(pytestconfig):
    tallies = await measure(pytestconfig.getoption("--recordings"))
    assert len(tallies) == 3
    for ways in tallies.values():
        assert ways[REPAIRED].requests == ways[REPAIRED].blocks == ways[WELL_MADE].requests
    assert 1 < relative_bills(tallies, REPAIRED)[ALL] <= 1.10
    assert min(relative_bills(tallies, CARELESS).values()) > 2
