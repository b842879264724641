from benchmarks.pruning import PRICES, measure


async def test_pruning_lowers_the_bill_of_the_longest_runs(pytestconfig):
    bills = {way: tally.bill(*PRICES) for way, tally in (await measure(pytestconfig.getoption("--recordings"))).items()}
    assert bills["agentbar, pruning"] < bills["direct"] < bills["agentbar"]
