from benchmarks.pruning import measure, relative, worst


async def test_pruning_lowers_the_bill_of_real_runs(pytestconfig):
    bills = await measure(pytestconfig.getoption("--recordings"), ("direct", "unpruned", "pruned"))
    assert relative(bills["Claude Code"], "pruned") <= 0.90
    assert relative(bills["Codex"], "pruned") <= 0.80
    assert all(worst(runs, "pruned") <= 1.10 for runs in bills.values())
