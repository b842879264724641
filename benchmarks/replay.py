"""`python -m benchmarks.replay RECORDINGS`: how near replay's direct bill comes to what real runs recorded.

The runs are written out again in the forms of Claude Code's and Codex's own logs, and timed with the default
options too. Without RECORDINGS, it times the replay of a made-up session of 1,000 steps.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.agent_logs import ClaudeLog, CodexLog
from benchmarks.real_runs import read_runs
from proxy.wire.slices import Json

STEPS, STEPS_TO_COMPACTION = 1000, 200


def as_claude_log(run: list[Json]) -> ClaudeLog:
    log = ClaudeLog(run[0]["meta"]["session"])
    for window in run:
        if log.last:
            log.line("system", subtype="compact_boundary", parentUuid=None)
        steps = window["meta"]["steps"]
        for index, message in enumerate(window["messages"]):
            if step := steps.get(str(index)):
                used, log.model, log.now = step["usage"], step["model"], step.get("t_reply") or step["t"]
                usage = {"input_tokens": used["plain"], "cache_read_input_tokens": used["read"]}
                usage["cache_creation_input_tokens"] = used["write"]
                usage["cache_creation"] = {"ephemeral_1h_input_tokens": used.get("write_1h")}
                log.reply(*message["content"], usage=usage)
            elif message["role"] == "user":
                log.now = steps.get(str(index + 1), {}).get("t", log.now)
                log.user(message["content"])
    return log


def as_codex_log(run: list[Json]) -> CodexLog:
    log = CodexLog(run[0]["meta"]["session"], "gpt-5.5")
    log.lines[0]["payload"]["base_instructions"]["text"] = run[0]["system"]
    for window in run:
        steps = window["meta"]["steps"]
        opening = 0 if window is run[0] else min(map(int, steps), default=0)
        if opening:
            log.now = steps[str(opening)]["t"]
            log.line("compacted", replacement_history=window["messages"][:opening])
        used = None
        for index, item in list(enumerate(window["messages"]))[opening:]:
            log.now = steps.get(str(index + 1), {}).get("t", log.now)
            if str(index) in steps:
                if used:
                    log.count(used["plain"] + used["read"], used["read"])
                used = steps[str(index)].get("usage")
            log.line("response_item", **item)
        if used:
            log.count(used["plain"] + used["read"], used["read"])
    return log


def replayed(path: Path) -> Json:
    command = [sys.executable, "-m", "proxy.cli", "replay", str(path), "--json", "--main-ways"]
    return dict(json.loads(subprocess.check_output(command)))


def seconds_of(path: Path) -> tuple[float, float]:
    """By the clock, and of CPU in both processes, for a replay with the default options, its start included."""
    before, began = os.times(), time.monotonic()
    subprocess.check_output([sys.executable, "-m", "proxy.cli", "replay", str(path)])
    used = os.times().children_user + os.times().children_system - before.children_user - before.children_system
    return time.monotonic() - began, used


def compare(recordings: Path, scratch: Path) -> None:
    codex = [run for run in read_runs(recordings / "runs") if run[0]["dialect"] == "responses"]
    for run in (*read_runs(recordings / "runs-2"), *codex):
        log = as_claude_log(run) if run[0]["dialect"] == "messages" else as_codex_log(run)
        log.save(scratch / run[0]["dialect"] / f"{log.name}.jsonl")
    print("| Logs | Requests | Recorded | Simulated direct | Requests a second | A second of CPU |")
    print("|---|--:|--:|--:|--:|--:|")
    for name, dialect in (("Claude Code", "messages"), ("Codex", "responses")):
        figures = replayed(scratch / dialect)
        bills = (figures["recorded"], figures["ways"]["direct"])
        cells = " | ".join(f"${each['cost_usd']:.2f} ({each['hit_rate']:.1%})" for each in bills)
        requests = figures["ways"]["direct"]["requests"]
        rates = " | ".join(f"{requests / seconds:.0f}" for seconds in seconds_of(scratch / dialect))
        print(f"| {name} | {requests:,} | {cells} | {rates} |")


def time_long_session(scratch: Path) -> None:
    log = ClaudeLog()
    for number in range(STEPS):
        if number % STEPS_TO_COMPACTION == 0:
            log.line("system", subtype="compact_boundary", parentUuid=None)
            log.user("This session is being continued from a previous conversation." if number else "Read it all")
        log.run(f"cat {number}.txt", f"a line of file {number}\n" * 150)
    (seconds, cpu), used = seconds_of(log.save(scratch / "long.jsonl")), resource.getrusage(resource.RUSAGE_CHILDREN)
    print(f"{STEPS:,} steps: {seconds:.1f} s, {cpu:.1f} s of CPU, {used.ru_maxrss / 1024:.0f} MB at most in a process")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 1:
            compare(Path(sys.argv[1]), Path(folder))
        else:
            time_long_session(Path(folder))
