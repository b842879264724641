"""The one reader of shell scripts, and what `Call` makes of them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from injectors.calls import Call
from injectors.shell import commands_in
from tests.injectors.working import EDITS, Work


def shell(command):
    return Call("c", "bash", {"command": command}, "")


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("a 1 && b 2 || c | d & e; f", ["a 1 &&", "b 2 ||", "c |", "d &", "e ;", "f"]),
        ("A=1 a > f x 2>&1 | b", ["a x |", "b"]),
        ("cat > f <<'END-OF-FILE' && b\npytest; rm x\nEND-OF-FILE\nc", ["cat &&", "b ;", "c"]),
        ("cat <<-E | b\n\tpytest\n\tE", ["cat |", "b"]),
        ('echo "a; b $(c "d; e")" # ; f', ['echo a; b $(c "d; e")']),
        ("case $x in a) b;; *) c;; esac", ["b ;", "c"]),
        ("for f in *.py; do cat $f; done", ["cat $f"]),
        ("timeout 5 sh -c 'a && b' || c", ["a &&", "b ||", "c"]),
        ("g\\it pu'sh' \\\n  --force", ["git push --force"]),
        ('git pu\\\nsh "--f"\\orce', ["git push --force"]),
        (r".venv\Scripts\pytest tests\a.py", [".venv/Scripts/pytest tests/a.py"]),
        ("[ -f x ] && export A=1", ["[ -f x ] &&", "export A=1"]),
    ],
)
def test_the_commands_of_a_script(script, commands):
    assert [" ".join((*each.words, each.then)).strip() for each in commands_in(script)] == commands


def test_a_redirection_and_a_pipe_apply_to_what_has_just_ended():
    commands = commands_in("a && { b; c; } 2>&1 | d && e > f")
    assert [each.masked for each in commands] == [False, True, True, False, False]
    assert [each.writes_to for each in commands] == [(), (), (), (), ("f",)]


def test_a_long_chain_is_read_whole():
    assert len(commands_in(" && ".join(["a"] * 999))) == 999


@settings(max_examples=300, derandomize=True)
@given(
    st.lists(st.sampled_from([*"()|&;<>'\"`\\\n $#{}é", "<<E", "E", "cd", "sh -c ", "git", "mv", "if", "x"])).map(
        "".join
    )
)
def test_any_text_has_an_effect(script):
    assert shell(script).effect in ("looks", "edits", "acts")


@pytest.mark.parametrize(
    ("command", "effect"),
    [
        *((edit, "edits") for edit in EDITS),
        ("git -C app log | head", "looks"),
        ("echo 'sed -i s/a/b/ x.py'", "looks"),
        ("sed -n 1,5p x.py 2> /dev/null", "looks"),
        ("bin/test x.py", "acts"),
        ("make 2>&1 | tee build.log", "acts"),
        ("sed -i s/a/b/ x.py && pytest", "acts"),
    ],
)
def test_a_commands_effect(command, effect):
    assert shell(command).effect == effect


@pytest.mark.parametrize("edit", EDITS)
def test_every_section_sees_the_same_edit(edit):
    work = Work().run("pytest", "1 failed in 0.1s", 1).run(edit)
    [check] = work["checks"]
    assert (work["files"], check["edits_since"], check["step"]) == (["/app/x.py"], 1, 1)
    assert "rerun" not in work.line("checks")


@pytest.mark.parametrize("rest", ["ls | " * 2000, "ls; " * 6000, "a=(" * 3000, "echo " + "x" * 100_000], ids=len)
def test_what_lies_past_the_parsers_limits_is_one_unknown_command(rest):
    call = shell(f"ls\n{rest}")
    assert (call.commands[-1].words, call.effect) == (("…",), "acts")


def test_a_long_here_document_is_read_to_its_end():
    call = shell("cat > a.md <<END\n" + "| $a | <b> é |\n" * 300 + "text\n" * 15_000 + "END\npytest")
    assert [each.program for each in call.commands] == ["cat", "pytest"]
