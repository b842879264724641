"""The examples of docs/task-state.md, run from the page itself."""

import re
import subprocess
import sys

from proxy.simulator.replies import Say, ToolUse
from tests.support.provider import StrictProvider
from tests.support.servers import ROOT, scratch_variables
from tests.support.world import blocks_in

PAGE = (ROOT / "docs" / "task-state.md").read_text()


def fenced(language, opening):
    return next(block for block in re.findall(rf"```{language}\n(.*?)```", PAGE, re.S) if block.startswith(opening))


def run(folder, proxy, name, *arguments):
    variables = scratch_variables(folder, OPENAI_BASE_URL=f"{proxy.url}/v1", OPENAI_API_KEY="dummy")
    command = [sys.executable, "-c", fenced("python", f"# {name}"), *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, check=True).stdout


def refund_model(seen):
    """It knows nothing but the block and the last thing that the user said."""
    block = "".join(blocks_in(seen)[-1:])
    said = next(each.text.partition("\n\n")[0] for each in seen.blocks if each.role == "user")
    if "flow:" not in block:
        return Say(calls=[ToolUse("get_order", {"order_id": re.search(r"\d+", said)[0]})])
    if "missing: reason" in block:
        return Say(calls=[ToolUse("set_slots", {"reason": said})]) if "broken" in said else Say("What went wrong?")
    if "is complete" in block:
        return Say("Refunded.")
    return Say(calls=[ToolUse("issue_refund", {"order_id": re.search(r'order_id = "(\d+)"', block)[1]})])


def test_the_support_agent_resumes_at_the_right_step_after_a_kill(serve, proxy_process, tmp_path):
    provider = StrictProvider(refund_model)
    (tmp_path / "agentbar.toml").write_text('store_timeout = "20s"\n' + fenced("toml", "[defaults]\nserve_tools"))
    proxy = proxy_process("--upstream", serve(provider), "--config", "agentbar.toml")
    assert run(tmp_path, proxy, "support.py", "ticket-7", "Refund order 123456") == "What went wrong?\n"
    proxy.kill()
    proxy.start()
    provider.seen.clear()
    assert run(tmp_path, proxy, "support.py", "ticket-7", "It arrived broken") == "Refunded.\n"
    assert fenced("text", "slot:") in blocks_in(provider.seen[0])[0]
    state = proxy.get("/admin/conversations/ticket-7").json()
    assert state["flow"] == {"name": "refund", "step": None, "missing": []}
    assert state["slots"]["reason"] == {"value": "It arrived broken", "source": "model"}
    assert {name: tally["calls"] for name, tally in state["tools"].items()} == {"issue_refund": 1}


def test_each_step_of_the_chain_gets_the_results_of_those_before(serve, proxy_process, tmp_path):
    answers = ["Owls fly silently.", "A paragraph on silent flight.", "Night Wings"]
    provider = StrictProvider(lambda seen: Say(answers[len(provider.seen) - 1]))
    proxy = proxy_process("--upstream", serve(provider), variables={"AGENTBAR_STORE_TIMEOUT": "20s"})
    assert run(tmp_path, proxy, "chain.py").splitlines() == answers
    (block,) = blocks_in(provider.seen[2])
    assert all(text in block for text in ("List three facts about owls.", *answers[:2]))
