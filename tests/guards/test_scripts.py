"""Every kind of rule, on the calls inside Codex's scripts."""

import json

import pytest

from tests.guards.desk import CANCELLING, ONE_CALL, calling, got, refusals, start
from tests.support.agent import streamed_and_not

NO_PUSH = {"rules": [{"name": "no-push", "on": "Bash(git push *)", "otherwise": "never push"}]}
NO_ENV = {"rules": [{"name": "no-env", "on": "Edit(.env)"}]}
SMALL = {"rules": [{"name": "small", "on": "pay", "when": "args.amount > `100`"}]}
ASKING = {"rules": [{"name": "ask", "on": "pay", "ask": True}]}
STEPS = [{"name": "look", "tool": "get_booking"}, {"name": "cancel", "tool": "cancel_booking"}]
FLOW = {"enforce": ["flows"], "flows": {"cancel": {"starts_on": ["get_booking"], "steps": STEPS}}}
DONE = "Script completed\nWall time 0.1 seconds\nOutput:\n"


def codex(w, **options):
    return start(w, "responses", tools=("exec",), **options)


async def passes(agent, script, *outputs):
    """Whether the script reached the client, which then runs it."""
    await agent.send(calling(("exec", script)), calling(text="I stop."))
    if reached := got(agent) == ["exec"]:
        agent.results([{"type": "input_text", "text": text} for text in (DONE, *outputs)])
    else:
        agent.user("Go on")
    return reached


@streamed_and_not
@pytest.mark.parametrize(
    ("settings", "script", "told"),
    [
        (
            NO_PUSH,
            'if (f()) await tools.exec_command({cmd: "git push", n: f()})',
            'git push"}). The rule no-push: never',
        ),
        (NO_PUSH, 'await tools.write_stdin({session_id: load("s"), chars: "git push\\n"})', "never push"),
        (NO_PUSH, 'await tools.exec_command({cmd: load("c")})', "computes arguments"),
        (NO_PUSH, 'export function go() { tools.exec_command({cmd: "git push"}) } go()', "never push"),
        (NO_PUSH, 'f(() => sh("git push")); const sh = cmd => tools.exec_command({cmd})', "computes arguments"),
        (NO_PUSH, 'const c = ["ls"]; c.push(...["git push"]); c.map(cmd => tools.exec_command({cmd}))', "computes"),
        (NO_PUSH, "await tools[f()]({})", "computes which tool"),
        (NO_ENV, "tools.apply_patch(`*** Begin Patch\n*** Add File: .env\n+A\n*** End Patch`)", "no-env"),
        (NO_ENV, "tools.apply_patch(f())", "computes arguments"),
        (SMALL, "[5, 500].map(amount => tools.mcp__shop__pay({amount}))", "500}). The rule small"),
        (SMALL, "tools.pay({amount: f()})", "computes arguments"),
        (ASKING, "tools.pay({amount: 5})", "approval"),
        (ASKING, "tools.pay({amount: f()})", "a person must approve"),
        (ONE_CALL, "await tools.phone({}); await tools.phone({})", "limit of 1"),
        (ONE_CALL, "while (f()) await tools.phone({})", "how often"),
        (CANCELLING, 'await tools.cancel_booking({booking: "B7"})', "get_booking for booking B7 first"),
        (FLOW, "await tools.mcp__desk__cancel_booking({})", "Call get_booking first"),
    ],
)
async def test_a_script_is_refused_and_the_model_is_told_which_call_and_why(world, stream, settings, script, told):
    assert not await passes(codex(w := world(**settings), stream=stream), script)
    assert told in refusals(w.seen[-1])[0].replace('\\"', '"')


@pytest.mark.parametrize(
    ("settings", "script"),
    [
        (NO_PUSH, 'while (f()) { try { await tools.exec_command({cmd: "git status", workdir: f()}) } catch {} }'),
        (NO_PUSH, 'text("git push"); tools.mcp__wiki__create(f()); tools.write_stdin({session_id: f(), chars: ""})'),
        (SMALL, "tools.pay({amount: 5, note: f()}); tools.exec_command(f())"),
        (ONE_CALL, "tools.phone(f()); while (f()) tools.email({})"),
        (ONE_CALL, "tools.email({"),
    ],
)
async def test_what_no_rule_reads_may_be_computed(world, settings, script):
    assert await passes(codex(world(**settings)), script)


@pytest.mark.parametrize("name", ["c1", None])
async def test_a_limit_counts_what_a_script_may_have_done_and_not_a_refused_one(world, name):
    agent = codex(world(**ONE_CALL), id=name)
    assert not await passes(agent, "tools.phone({n: 1}); tools.phone({n: 2})")
    assert await passes(agent, "if (f()) await tools.phone({n: 3})")
    assert not await passes(agent, "text(await tools.phone({n: 4}))")


async def test_a_result_in_one_script_opens_the_way_for_the_next(world):
    agent = codex(world(**CANCELLING))
    assert await passes(agent, 'text(await tools.get_booking({booking: "B7"}))', '{"insured": true}')
    assert await passes(agent, 'if (f()) await tools.cancel_booking({booking: "B7"})')


async def test_a_loop_of_scripts_is_stopped(world):
    agent, failed = codex(world(enforce=["loops"])), json.dumps({"exit_code": 1, "output": "no such file"})
    scripts = (f'const r{n} = await tools.exec_command({{cmd: "./go"}}); text(r{n})' for n in range(3))
    assert [await passes(agent, script, failed) for script in scripts] == [True, True, False]


async def test_an_edit_that_a_script_may_have_made_outdates_the_tests(world):
    agent = codex(world(rules=[{"name": "tested", "on": "Bash(git commit *)", "require": "checks.green"}]))
    commit = 'text(await tools.exec_command({cmd: "git commit -m x"}))'
    passed = json.dumps({"exit_code": 0, "output": "3 passed in 0.1s"})
    assert await passes(agent, 'text(await tools.exec_command({cmd: "pytest"}))', passed)
    assert await passes(agent, commit, json.dumps({"exit_code": 0, "output": ""}))
    assert await passes(agent, "if (f()) tools.apply_patch(`*** Begin Patch\n*** Add File: a.py\n+A\n*** End Patch`)")
    assert not await passes(agent, commit)


async def test_a_rule_that_is_only_tried_reports_a_call_in_any_script(world):
    agent = codex(world(rules=[NO_PUSH["rules"][0] | {"dry_run": True}]))
    assert await passes(agent, 'if (f()) await tools.exec_command({cmd: "git push"})')
    await agent.send()
    assert (await agent.state())["violations"] == [{"tool": "exec_command", "rule": "no-push", "step": 1}]


async def test_the_state_has_the_refused_call_short_and_without_secrets(world):
    agent, key = codex(world(**NO_PUSH)), "ghp_" + "a1B2" * 9
    await passes(agent, f'tools.exec_command({{cmd: "git push https://{key}@host {"x " * 5000}"}})')
    [refusal] = (await agent.state())["refused"]
    assert refusal["tool"] == "exec_command" and "never push" in refusal["reason"]
    assert "git push" in refusal["arguments"] and key not in str(refusal) and len(refusal["arguments"]) <= 200


@pytest.mark.parametrize(
    "edit",
    [
        "const edit = async () => { await tools.apply_patch(PATCH) }; await edit()",
        "const edit = tools.apply_patch; if (f()) await edit(PATCH)",
    ],
)
async def test_an_edit_behind_a_name_at_the_end_of_a_script_outdates_the_tests(world, edit):
    agent = codex(world(rules=[{"name": "tested", "on": "Bash(git commit *)", "require": "checks.green"}]))
    patch = json.dumps("*** Begin Patch\n*** Add File: a.py\n+a\n*** End Patch")
    test, commit = 'text(await tools.exec_command({cmd: "pytest"}));', 'await tools.exec_command({cmd: "git commit"})'
    passed = json.dumps({"exit_code": 0, "output": "3 passed in 0.1s"})
    assert await passes(agent, test, passed) and await passes(agent, commit)
    assert await passes(agent, test + edit.replace("PATCH", patch), passed)
    assert not await passes(agent, commit)
