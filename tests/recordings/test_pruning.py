from benchmarks.pruning import PRICES, measure


async def test_pruning_lowers_the_bill_of_the_longest_runs(pytestconfig):
    bills = {way: tally.bill(*PRICES) for way, tally in (await measure(pytestconfig.getoption("--recordings"))).items()}
    assert max(bills["pruning past 30,000"], bills["pruning past 15,000"]) < bills["direct"] < bills["agentbar"]
