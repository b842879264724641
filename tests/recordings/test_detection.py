import asyncio
from statistics import median

from benchmarks.detection import NAMED_LOOPS, measure
from benchmarks.run_figures import measure_runs
from injectors.options import StatusOptions


def test_failures_loops_and_block_sizes_meet_their_targets(pytestconfig):
    """One test, since replaying every run takes half a minute and parallel workers would each do it."""
    figures = asyncio.run(measure(pytestconfig.getoption("--recordings")))
    assert figures.verdicts.precision >= 0.98
    assert figures.verdicts.recall >= 0.98
    assert figures.laps.keys() == NAMED_LOOPS.keys()
    assert all(lap and lap <= 3 for lap in figures.laps.values()), figures.laps
    assert figures.solved and figures.flagged_share <= 0.02
    assert median(figures.block_sizes) <= 320
    assert max(figures.block_sizes) <= StatusOptions().max_block_chars


def test_real_runs_meet_their_targets(pytestconfig):
    figures = asyncio.run(measure_runs(pytestconfig.getoption("--recordings")))
    assert figures.verdicts.precision >= 0.98 and figures.verdicts.recall >= 0.98
    assert figures.red_runs[True] >= 0.95 * figures.red_runs.total() > 0
    assert figures.edits[True] >= 0.99 * figures.edits.total() > 0
    assert len(figures.alerted) <= 0.05 * figures.runs
    assert median(figures.block_sizes) <= 450
