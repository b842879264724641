import asyncio
from statistics import median

from benchmarks.detection import NAMED_LOOPS, measure
from injectors.options import StatusOptions


def test_failures_loops_and_block_sizes_meet_their_targets(pytestconfig):
    """One test, since replaying every run takes half a minute and parallel workers would each do it."""
    figures = asyncio.run(measure(pytestconfig.getoption("--recordings")))
    assert figures.precision >= 0.98
    assert figures.recall >= 0.97
    assert figures.laps.keys() == NAMED_LOOPS.keys()
    assert all(lap and lap <= 3 for lap in figures.laps.values()), figures.laps
    assert figures.solved and figures.flagged_share <= 0.02
    assert median(figures.block_sizes) <= 320
    assert max(figures.block_sizes) <= StatusOptions().max_block_chars
