"""The whole command, through `agentbar serve`, against a simulated model."""

import re

from benchmarks.effect import wordings
from benchmarks.effect.__main__ import main
from proxy.simulator.provider import SimulatedProvider
from proxy.simulator.replies import Say


def reads_only_the_block(seen):
    text = "\n".join(message["content"] for message in seen.items)
    found = re.search(r"\ntools: .*{} (\d)".format(re.search(r"the (\w+) tool", text)[1]), text)
    return Say(f'{{"answer": {found[1] if found else 0}}}')


def test_only_one_arm_gets_a_block_and_a_run_resumes(serve, tmp_path, capsys):
    provider = SimulatedProvider(reads_only_the_block)
    arguments = ["--url", f"{serve(provider)}/v1", "--model", "any", "--key", "dummy", "--kinds", "count"]
    arguments += ["--results", str(tmp_path / "results.jsonl"), "--fields", '{"temperature": null}']
    main([*arguments, "--cases", "3"])
    assert "| count | auto | 3 | 0 | 3 | 3 | 0 |" in capsys.readouterr().out
    assert all(seen.headers["authorization"] == "Bearer dummy" for seen in provider.seen)
    assert not any("temperature" in seen.body for seen in provider.seen)

    main([*arguments, "--cases", "3", "--wordings"])
    printed = capsys.readouterr().out
    assert len(provider.seen) == 3 * (2 + len(wordings.ALTERNATIVES["count"]))
    assert all(f"| count | {name} | 3 | 3 | 0 | 0 | 3 |" in printed for name in wordings.ALTERNATIVES["count"])
