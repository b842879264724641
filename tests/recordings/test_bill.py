"""What the block adds to the input bill of recorded runs, against a simulated cache."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

from tests.support.servers import COMMAND, scratch_variables

FILES = {"taubench_airline": 102, "tau2": 143, "miniswe_swebench": 57}


def test_the_bill_is_within_6_percent_of_direct_and_10_on_any_file(pytestconfig, tmp_path):
    """One test, so that the files are replayed once however tests are shared out."""
    folder = pytestconfig.getoption("--recordings").resolve() / "trajectories"

    def replay(name):
        command = [*COMMAND, "replay", folder / f"{name}.jsonl.gz", "--json", "--read-price=0.1", "--write-price=1.25"]
        return json.loads(subprocess.check_output(command, env=scratch_variables(tmp_path), cwd=tmp_path))

    with ThreadPoolExecutor() as pool:
        results = dict(zip(FILES, pool.map(replay, FILES), strict=True))
    assert {name: result["conversations"] for name, result in results.items()} == FILES
    files = {name: result["ways"] for name, result in results.items()}

    def relative(way):
        return sum(ways[way]["bill"] for ways in files.values()) / sum(
            ways["direct"]["bill"] for ways in files.values()
        )

    for mode in ("replace", "append"):
        for name, ways in files.items():
            assert ways[mode]["requests"] == ways["direct"]["requests"], (name, mode)
            assert ways[mode]["alerts"] == ways["replace"]["alerts"] != {}, (name, mode)
            assert 1 < ways[mode]["relative_bill"] <= 1.10, (name, mode)
        assert relative(mode) <= 1.06, mode
    assert relative("system_prompt") > 2
