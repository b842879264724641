"""Which calls one of Codex's scripts may make."""
# ruff: noqa: E501

import pytest

from injectors.clients.codex.reach import possible_calls
from injectors.clients.profile import UNKNOWN


def commands(script):
    """Each `cmd`; `?` where it is not known, `*` for any tool, and `+` after one that may be repeated."""
    found = []
    for name, arguments, may_repeat in possible_calls(script.replace("RUN", "tools.exec_command")):
        command = arguments.get("cmd") if isinstance(arguments, dict) else UNKNOWN
        found.append("*" if not name else ("?" if command is UNKNOWN else command) + "+" * may_repeat)
    return " ".join(found)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('// @exec: {"yield_time_ms": 5}\ntext((await RUN({"cmd": "a", n: 1_000})).output)', "a"),
        ('const r = await RUN({cmd: "a"}); if (r.exit_code === 0) { await RUN({cmd: "b"}) } else RUN({cmd: "c"})', "a b c"),
        ('try { await RUN({cmd: "a"}) } catch (e) { await RUN({cmd: "b"}) } finally { text(/[\'"]/.test("")) }', "a b"),
        ('const cmds = ["a", "b"]; await Promise.all(cmds.map((cmd, i) => RUN({cmd, n: i ? 1 : f(i)})))', "a a b b"),
        ('const out = []; for (const [, cmd] of [[1, "a"], [2, "b"]]) out.push(await RUN({cmd}))', "a b"),
        ('const out = {}; for (const [k, cmd] of Object.entries({x: "a"})) out[k] = await RUN({cmd})', "a"),
        ('const jobs = [{cmd: "a"}]; const rs = await Promise.all(jobs.map(j => RUN(j))); rs.map((r, i) => jobs[i])', "a"),
        ('[["x", "a"]].map(async ([name, cmd]) => ({name, ...(await RUN({cmd}))}))', "a"),
        ('const c = ["a", "b"]; for (let i = 0; i < c.length; i++) await RUN({cmd: c[i]})', "a+ b+"),
        ('await sh("a"); await sh("b"); async function sh(cmd, n = 5) { return RUN({cmd, n}) }', "a b"),
        ('const base = {cmd: "a"}; RUN({...base, n: 1}); RUN({...base, cmd: "b"})', "a b"),
        ('const d = "x"; RUN({cmd: `a/${d}` + 1}); RUN({cmd: ["a", d].join("-")}); RUN({cmd: JSON.stringify(d)})', 'a/x1 a-x "x"'),
        ('RUN({cmd: String.raw`a\\n`}); RUN({cmd: "\\x61\\u{62}"}); RUN({cmd: f() ? "a" : "b"})', "a\\n ab a b"),
        ('while (!(await RUN({cmd: "a"})).output) {}', "a+"),
        ('const {exec_command: sh} = tools, t = tools; sh({cmd: "a"}); t["exec_" + "command"]({cmd: "b"})', "a b"),
        ('text(`${(await RUN({cmd: "a"})).output}`); t\\u006fols.exec_command({cmd: "b"})', "a b"),
        ('text("RUN({cmd: 1})"); /* RUN() */ text(Object.keys(tools), typeof tools.x)', ""),
        ('export async function go() { await sh("a") } export const sh = cmd => RUN({cmd}); await go()', "a"),
        ('switch (f()) { case 1: function go() { RUN({cmd: "a"}) } case 2: go() }', "a"),
        ('const go = ({r = RUN({cmd: "a"})} = {}) => r; go(); RUN({cmd: "b\\\r\nc"}); RUN({cmd: `d\r\ne`})', "a bc d\ne"),
        ("const tools = ALL_TOOLS.filter(t => t.name); text(tools.map(t => t.name))", ""),
    ],
)  # fmt: skip
def test_calls_with_known_arguments_are_found_whatever_the_flow(script, expected):
    assert commands(script) == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ('RUN({cmd: load("c")})', "?"),
        ('RUN({cmd: `cat ${(await RUN({cmd: "a"})).output}`})', "a ?"),
        ('let cmd = "a"; if (f()) cmd = "b"; RUN({cmd})', "?"),
        ('let cmd = "a"; [cmd] = f(); RUN({cmd})', "?"),
        ('const cmd = "a"; { const cmd = f(); RUN({cmd}) } f(cmd => RUN({cmd}))', "? ?+"),
        ('const a = {cmd: "a"}, b = a; b.cmd = "b"; RUN(a); RUN({cmd: "c"})', "? c"),
        ('const a = {cmd: "a"}; [a.cmd] = f(); RUN(a)', "?"),
        ('const a = {cmd: "a"}; Object.assign(a, f()); RUN(a)', "?"),
        ('const cmds = ["a"]; cmds.push("b"); cmds.map(cmd => RUN({cmd}))', "?+"),
        ('const cmds = ["a"]; cmds.push(...["b"]); for (const cmd of cmds) RUN({cmd})', "?+"),
        ('const cmds = ["a"]; cmds["push"]("b"); for (const cmd of cmds) RUN({cmd})', "?+"),
        ('const a = {cmd: "a"}, {assign} = Object; assign(a, f()); RUN(a)', "?"),
        ('const a = {cmd: "a"}; for (a.cmd of f()) RUN(a)', "?+"),
        ('const steps = {go: () => sh("a")}; const sh = cmd => RUN({cmd}); steps.go()', "?+"),
        ('const cmds = []; cmds.push("b"); for (const cmd of cmds) RUN({cmd})', "?+"),
        ('RUN({cmd: "a", ...f()}); RUN({cmd: "a", [f()]: 1}); RUN({get cmd() { return "a" }})', "? ? ?"),
        ('RUN.call(null, {cmd: "a"}); RUN(...[{cmd: "a"}])', "?+ ?+"),
        ('function go(cmd) { RUN({cmd}); go("b") } go("a")', "a ?+"),
        ('const o = {go() { RUN({cmd: "a"}) }}; class A { x = RUN({cmd: "b"}) }', "a+ b"),
        ('tools[f()]({}); f(tools); eval("1"); globalThis.tools.x()', "* * * *"),
        ('RUN({cmd: "a"', "?+"),
        pytest.param("(" * 5000 + 'RUN({cmd: "a"})' + ")" * 5000, "?+", id="deep"),
        pytest.param('const a = "xx"' + "".join(f", {'a' * (n + 1)} = {'a' * n} + {'a' * n}" for n in range(1, 60)) + "; RUN({})", "?+", id="doubling"),
    ],
)  # fmt: skip
def test_what_a_script_computes_is_never_taken_for_known(script, expected):
    assert commands(script) == expected
