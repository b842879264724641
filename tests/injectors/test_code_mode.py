"""Codex's scripts, read as the calls inside them, and its sub-agents. The fixtures are model-labelled."""

import json

import pytest

from injectors.clients.codex.scripts import calls_in
from tests.injectors.driving import after, begin, lines, plan, todos

DONE, FAILED = (f"Script {word}\nWall time 0.1 seconds\nOutput:\n" for word in ("completed", "failed"))
A, B = 'tools.exec_command({cmd: "a"})', "tools.exec_command({'cmd': `b`, yield_time_ms: 1_000,})"
PATCH = 'tools.apply_patch("*** Begin Patch\\n*** End Patch")'
NO_MATCH = "Script error:\napply_patch verification failed: no such lines"


def ran(code, output="out", **more):
    return {"chunk_id": "1a", "exit_code": code, "output": output, **more}


def read(script, *outputs, header=DONE):
    """Each call's command or name, with the last line of its result and its exit code or error flag."""
    calls = calls_in(script, [header, *(each if isinstance(each, str) else json.dumps(each) for each in outputs)])
    return calls and [
        (
            call.arguments["cmd"] if call.name == "exec_command" else call.name,
            call.result.rpartition("\n")[2],
            call.is_error or call.result.partition("exited with code ")[2][:1],
        )
        for call in calls
    ]


@pytest.mark.parametrize(
    ("script", "outputs"),
    [
        (f"// @exec: x\ntext(await {A});\ntext(await {B})", [ran(0, "x"), ran(1, "y")]),
        (f"const r = await Promise.all([{A}, {B}]); r.forEach(x => text(x));", [ran(0, "x"), ran(1, "y")]),
        (f"const [a, b] = await Promise.all([{A}, {B}]); text(b); text(a)", [ran(1, "y"), ran(0, "x")]),
        (f"for (const r of await Promise.all([{A}, {B}])) {{ text(JSON.stringify(r)); }}", [ran(0, "x"), ran(1, "y")]),
        (f"text(await Promise.all([{A}, {B}]))", [[ran(0, "x"), ran(1, "y")]]),
        ("for (const cmd of ['a', 'b']) text(await tools.exec_command({cmd}))", [ran(0, "x"), ran(1, "y")]),
        (
            "const r = await Promise.all(['a', 'b'].map(cmd => tools.exec_command({cmd}))); r.forEach(text)",
            [ran(0, "x"), ran(1, "y")],
        ),
        (
            f"const r = await Promise.allSettled([{A}, {B}]); for (let i = 0; i < r.length; i++) text({{i, ...r[i]}})",
            [{"status": "fulfilled", "value": ran(0, "x")}, {"status": "fulfilled", "value": ran(1, "y")}],
        ),
        (
            f"(await Promise.all([{A}, {B}])).forEach((r, i) => text(`#${{i + 1}} ${{r.exit_code}}\\n${{r.output}}`))",
            ["#1 0\nx", "#2 1\ny"],
        ),
    ],
)
def test_each_call_gets_its_own_result(script, outputs):
    assert read(script, *outputs) == [("a", "x", "0"), ("b", "y", "1")]


def test_an_exit_code_that_was_not_printed_is_not_made_up():
    script = f"const r = await {A}; text(r.output); if (r.session_id) text(r.session_id)"
    assert read(script, "x", "7") == [("a", "x", "")]


def test_a_live_process_keeps_its_session():
    [call] = calls_in(f"text(await {A})", [DONE, '{"chunk_id": "1", "session_id": 7, "output": ""}'])
    assert "Process running with session ID 7" in call.result


def test_a_patch_in_a_completed_script_succeeded():
    [call] = calls_in('const p = "one\\n" + `two \\u00e9`; await tools.apply_patch(p)', [DONE])
    assert call.arguments == "one\ntwo é" and "Success" in call.result


def test_a_failure_falls_on_the_call_that_threw_and_later_ones_never_ran():
    script = f"text(await {A}); await {PATCH}; text(await {B})"
    patch = ("apply_patch", NO_MATCH.partition("\n")[2], True)
    assert read(script, ran(0), NO_MATCH, header=FAILED) == [("a", "out", "0"), patch]


@pytest.mark.parametrize(
    ("script", "outputs", "header"),
    [
        (f"if (load('x')) text(await {A})", [ran(0)], DONE),
        (f"try {{ await {PATCH} }} catch (e) {{}}", [], DONE),
        (f"load('x') && await {PATCH}", [], DONE),
        (f"const f = () => {PATCH}", [], DONE),
        (PATCH, [], DONE),
        (f"await Promise.allSettled([{PATCH}])", [], DONE),
        (f"await Promise.race([{PATCH}])", [], DONE),
        (f"Promise.all([{PATCH}])", [], DONE),
        (f"await {A}; text(await {B})", [ran(0)], DONE),
        (f"text(await {A}); text(await {B})", [ran(0)], DONE),
        (f"text((await {A}).output.slice(0, 9))", ["x"], DONE),
        (f"const r = await {A}; text(await tools.exec_command({{cmd: r.output}}))", [ran(0)], DONE),
        (f"text('{PATCH}') // {A}".replace("\\n", ""), ["x"], DONE),
        (f"await {PATCH}; await {PATCH}", [NO_MATCH], FAILED),
        (f"text(await {A})", ["Script error:\nSyntaxError: Unexpected token"], FAILED),
        (f"text(await {A})", [], "Script running with cell ID 3\n"),
        ("const a = [1, 1];" + "const a = [a, a];" * 99 + "await tools.x(a)", [], DONE),
        ("const a = 'xx';" + "const a = a + a;" * 99 + "await tools.x(a)", [], DONE),
        ("await tools.x(" + "JSON.stringify(" * 60 + "'a'" + ")" * 61, [], DONE),
        ("[" * 5000 + A, [], DONE),
    ],
    ids=range(20),
)
def test_what_cannot_be_told_is_not_read(script, outputs, header):
    assert not read(script, *outputs, header=header)


async def run(agent, script, *texts):
    await agent.step("exec", script, [{"type": "input_text", "text": text} for text in texts])


async def test_sections_see_ordinary_calls(world):
    agent = begin(world, "responses")
    await run(agent, f"text(await {A}); text(await {B})", DONE, json.dumps(ran(0)), json.dumps(ran(2, "boom")))
    await run(agent, f"text(await {PATCH})", FAILED, NO_MATCH)
    await run(agent, f"text(await {PATCH})", DONE, "{}")
    await run(agent, f"while (more()) await {A}", DONE)
    await after(agent)
    tallies = {name: (each["calls"], each["failures"]) for name, each in (await agent.state())["tools"].items()}
    assert tallies == {"exec_command": (2, 1), "apply_patch": (2, 1), "exec": (1, 0)}


def message_to(recipient, kind="NEW_TASK"):
    text = f"Message Type: {kind}\nTask name: {recipient}\nSender: /root\nPayload:\nRead the log"
    return {"type": "agent_message", "recipient": recipient, "content": [{"type": "input_text", "text": text}]}


@pytest.mark.parametrize("mode", ["append", "replace"])
async def test_a_sub_agent_starts_without_its_parents_work(world, mode):
    parent = (
        world(mode=mode, refresh="always")
        .agent("responses", system="cwd: /srv", headers={"thread-id": "p"})
        .user("Fix it")
    )
    await parent.step(*todos("in_progress"))
    await parent.step("bash", {"command": "make"}, "Exit code 2")
    child = parent.fork(headers={"thread-id": "c", "x-codex-parent-thread-id": "p"})
    child.history.append(message_to("/root/helper"))
    await child.step("read")
    block = child.world.block
    assert block.replace(";", "").split()[1:3] == ["step", "1"] and lines(block, "cwd") == ["/srv"]
    assert not any(lines(block, label) for label in ("todos", "tools", "error"))
    child.history.append(message_to("/root/helper"))
    await after(child)
    assert await child.counts() == {"read": 1} and (await child.state())["goal"] == "Read the log"
    parent.history.append(message_to("/root", "FINAL_ANSWER"))
    await after(parent)
    assert await parent.counts() == {"write_todos": 1, "bash": 1} and await plan(parent)
