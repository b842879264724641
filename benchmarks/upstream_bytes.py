"""Do we send upstream the very bytes that COMMIT did?

Each version replays the captures in a process of its own, on a fixed clock. For a change that should alter nothing.
"""

import argparse
import asyncio
import hashlib
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.speed.gateways import tree_of
from proxy.config.tenant import TenantSettings
from proxy.replay.recordings import read_recordings
from proxy.replay.rig import Rig

REPOSITORY = Path(__file__).parent.parent
CAPTURES = "captures*/*.jsonl.gz"
# Earlier versions sent httpx's own where a capture has none.
HEADERS = {"accept": "*/*", "accept-encoding": "gzip", "user-agent": "replay"}
WAYS: dict[str, dict[str, Any]] = {
    "auto": {},
    "replace": {"mode": "replace", "cache_markers": "add"},
    "append": {"mode": "append", "refresh": "always", "timestamps": True, "number_calls": True},
}


async def digests(folder: Path) -> dict[str, str]:
    """One for each request that reaches the provider, by capture, way and step."""
    found: dict[str, str] = {}
    for file in sorted(folder.glob(CAPTURES)):
        for way, settings in WAYS.items():
            sent = await _replayed(file, TenantSettings.model_validate(settings))
            found |= {f"{file.name} {way} {step}": each for step, each in enumerate(sent)}
    return found


async def _replayed(file: Path, settings: TenantSettings) -> list[str]:
    rig, sent = Rig(settings, settings.mode), []
    answer = rig.provider.answer

    def noting(path: str, headers: Any, data: bytes) -> Any:
        sent.append(hashlib.sha256(repr([path, sorted(headers.items()), data]).encode()).hexdigest())
        return answer(path, headers, data)

    rig.provider.answer = noting  # type: ignore[method-assign]
    for step in read_recordings(file)[0].steps:
        await rig.send(step._replace(headers=HEADERS | step.headers))
    await rig.close()
    return sent


def digests_of_tree(tree: Path, folder: Path) -> dict[str, str]:
    """By the tree's own copy of this module, which knows its own `Rig`."""
    command = [sys.executable, "-m", "benchmarks.upstream_bytes", str(folder.resolve())]
    found: dict[str, str] = json.loads(subprocess.check_output(command, cwd=tree))
    return found


def compare(folder: Path, commit: str) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(tree_of(commit, Path(scratch)))
        then, now = digests_of_tree(tree, folder), digests_of_tree(REPOSITORY, folder)
    differing = [name for name in then | now if then.get(name) != now.get(name)]
    print(*differing, f"{len(differing)} of {len(then)} requests differ from those of {commit}", sep="\n")
    return 1 if differing or not then else 0


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.upstream_bytes", description=__doc__)
    parser.add_argument("recordings", type=Path, help="the folder that holds captures/")
    parser.add_argument("commit", nargs="?", help="without one, this version's digests are printed")
    arguments = parser.parse_args()
    if not any(arguments.recordings.glob(CAPTURES)):
        parser.error(f"{arguments.recordings} has no {CAPTURES}")
    if arguments.commit:
        sys.exit(compare(arguments.recordings, arguments.commit))
    print(json.dumps(asyncio.run(digests(arguments.recordings))))


if __name__ == "__main__":
    main()
