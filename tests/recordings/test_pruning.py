import pytest

from benchmarks.pruning import measure, relative, worst


@pytest.mark.parametrize(("model", "most"), [("claude-opus-5-6", 1), ("claude-opus-4-8", 0.9), ("gpt-6.3-astra", 0.8)])
async def test_pruning_lowers_the_bill_of_real_runs(pytestconfig, model, most):
    runs = await measure(pytestconfig.getoption("--recordings"), model, ("direct", "unpruned", "pruned"))
    assert relative(runs, "pruned") <= most
    assert 1 < relative(runs, "unpruned") <= 1.03
    assert worst(runs, "pruned") <= 1.10
