"""The shell parser against real bash, and what it tells guards."""

import random
import shutil
import subprocess
from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from injectors.calls import Call
from injectors.shell import UnknownWord, commands_in, reach_of

BASH = shutil.which("bash")
# No program is on the path, so bash gives every command to this function. One write each keeps a pipeline's apart.
LOGGER = """command_not_found_handle() { local IFS=$'\\37'; local line="$*"
printf '%s\\36' "${line//$'\\n'/$'\\35'}" >> "$LOG"; [[ $1 != *[05] ]]; }
"""
WORDS = [
    *"a -x == = != =~ ! ] [ { } {} if done esac in time a#b é 2 a=b -- % $ a,b \\; \\a \\# \\' ''".split(" "),
    *("'a; b'", '"a | b"', '"it\'s"', "'\"'", '"a\nb"', "a\\\nb", '"a"\\b', "$'a\\'\\n\\x41'", '$"a"', '"\\$(no)"'),
    *("'$(no)'", "x{a,b}", "'{a,b}'", '"a\\\\"', '"#"', '")"', '"<<E"', "$v", '"$v"', "${v}x", "$((1 << 2))", "${#v}"),
]
INSIDE = ["$( @\n)", '"a $( @\n) b"', "<( @\n)", "${u:-$( @\n)}", "\"${u:-'$(%)'}\"", "`%`", '"`%`"', "`%` `%`"]
REDIRECTIONS = ["2>&1", "> f", ">>f", "2>f", "</dev/null", "0</dev/null", "&>f", ">&2", "<<< a", "3>&-", ">|f"]
COMPOUNDS = [
    *("( @\n)", "{ @\n}", "time (%)", "time { %; }", "! %", "! { %; }", "time %", "{ (%) }", "((%); %)"),
    *(
        "if @\nthen @\nelse @\nfi",
        "if %; then %; elif (%) then %; fi",
        "for i in a do; do @\ndone",
        "for v in c\ndo %; done",
    ),
    *("for ((i=0; i<1; i++)) do %; done", "while ((n++ < 1)) && %; do %; done", "case a in done) %;; (a|b) @\n;; esac"),
    *(
        "case a in\na) % ;&\n*) %\nesac",
        "{ fn#() { @\n}; fn#; }",
        "{ function fn#\n{ %; }; fn#; }",
        "[[ a < b && ( a =~ ^(a|b)$ ) ]]",
    ),
    *(
        "[ a = a ]",
        "(( 1 << 2 ))",
        "v=b",
        "v='c d'",
        "x=1 y=2",
        "x=1 >f",
        "y=(a # it's\n b)",
        "y[1<<2]=a",
        "export v=e",
    ),
]
DOCUMENTS = [("E", "E"), ("'E'", "E"), ('"E F"', "E F"), ("-E", "\tE"), ("\\E", "E"), (" E-1", "E-1")]
LINES = ["no; no", "it's", "| a | b |", " E", "Ex", '"', "", "\\$(no)", "# a", "a \\\\", "("]
JOINTS = [
    "\n",
    "\n",
    "\n\n",
    "; ",
    ";",
    " && ",
    "&&",
    " || ",
    " | ",
    " | ",
    "|",
    " |& ",
    " &&\n",
    " |\n",
    " # it's\n",
    " & ",
]


class Scripts:
    """Makes scripts of made-up programs. Each `p` and `q` has its own number, and a `q` is inside a word or a text."""

    def __init__(self, seed):
        self.random, self.count = random.Random(seed), 0

    def name(self, letter):
        self.count += 1
        return f"{letter}{self.count}"

    def fill(self, form, letter, depth):
        form = form.replace("fn#", self.name("fn"))
        makers = {"@": lambda: self.script(letter, depth + 1), "%": lambda: f"{self.name(letter)} a"}
        return "".join(makers[each]() if each in makers else each for each in form)

    def command(self, letter, depth, documents):
        pick, chance = self.random.choice, self.random.random
        if depth < 2 and chance() < 0.25:
            return self.fill(pick(COMPOUNDS), letter, depth) + pick(["", "", " 2>&1"])
        if depth < 2 and chance() < 0.05:
            return self.fill(pick(["x=$( @\n)", "eval '%; %'", "command %", "y=(`%`)"]), "q", depth)
        words = [pick(["", "", "", "\\", "A=1 ", ">f ", "''"]) + self.name(letter)]
        for _ in range(self.random.randrange(4)):
            if (kind := chance()) < 0.1 and depth < 2:
                words.append(self.fill(pick(INSIDE), "q", depth))
            elif kind < 0.2:
                start, end = pick(DOCUMENTS)
                words.append(f"<<{start}")
                documents += [pick(LINES), self.fill(pick(["a", "  $(%)", "`%`", "'$(%)'"]), "q", depth), end]
            else:
                words.append(pick(REDIRECTIONS if kind < 0.4 else WORDS))
        return pick([" ", " ", "\t", " \\\n "]).join(words)

    def script(self, letter="p", depth=0):
        text, documents = "", []
        for left in reversed(range(self.random.randint(1, 3 if depth else 7))):
            text += self.command(letter, 2 if documents else depth, documents)
            joint = self.random.choice(JOINTS) if left else "\n" * bool(documents)
            if "\n" in joint:
                joint += "".join(f"{line}\n" for line in documents)
                documents.clear()
            text += joint
        return text


def run_by_bash(script, folder):
    """The commands that bash runs, or None if it finds a syntax error."""
    log = folder / f"log{uuid4()}"  # A job of an earlier script may still be running.
    log.write_bytes(b"")
    done = subprocess.run(
        [BASH, "--norc", "-c", LOGGER + script],
        env={"PATH": str(folder / "empty"), "LOG": str(log)},
        cwd=folder,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=60,
    )
    lines = log.read_bytes().decode().replace("\35", "\n").split("\36")[:-1]
    return None if b"syntax error" in done.stderr else [tuple(line.split("\37")) for line in lines]


def check_against(ran, script):
    reach = reach_of(script)
    assert reach.is_whole
    reached = {each.words[0]: each.words for each in reach.commands if each.words}
    shown = {each.bare[0]: each.bare for each in commands_in(script) if each.bare}
    assert "no" not in reached and "…" not in shown
    for words in ran:
        assert reached[words[0]] == words or any(isinstance(word, UnknownWord) for word in reached[words[0]])
        if words[0].startswith("p"):
            assert shown[words[0]] == words or not set("$`{(").isdisjoint("".join(shown[words[0]]))


def test_no_command_that_bash_runs_is_lost(tmp_path):
    if not BASH or not run_by_bash("p1", tmp_path):
        pytest.skip("needs bash 4 or later")
    commands = 0
    for seed in range(60):
        script = Scripts(seed).script()
        if ran := run_by_bash(script, tmp_path):
            check_against(ran, script)
            commands += len(ran)
    assert commands > 200


@pytest.mark.parametrize(
    ("script", "commands"),
    [
        ("ls | sort | head\necho a\nrm x\npytest 2>&1", "ls, sort, head, echo a, rm x, pytest"),
        ("echo == tests ==\npytest", "echo == tests ==, pytest"),
        ("echo == && pytest", "echo ==, pytest"),
        ("cat > t.py <<E; pytest\na\nE", "cat, pytest"),
        ("cat <<A <<B\na\nA\nb\nB\npytest", "cat, pytest"),
        ("time (pytest)", "pytest"),
        ("a\n\\b c", "a, b c"),
        ("a\r\nb\r\n", "a, b"),
        ("cat <<E\n" + "| a | b | c | d |\n" * 500 + "E\npytest", "cat, pytest"),
        ("a; b 'c", "a, b, …"),
        ("if a; then b", "a, b, …"),
    ],
    ids=lambda text: text[:30],
)
def test_the_commands_that_sections_see(script, commands):
    assert ", ".join(" ".join(each.words) for each in commands_in(script)) == commands


def test_only_standard_output_is_written_to_a_file():
    assert [each.writes_to for each in commands_in("a 2>e; b 1>f 2>&1; c &>g")] == [(), ("f",), ("g",)]
    assert reach_of("f=e; a 2>$f").commands[0].writes_to == ("e",)


@pytest.mark.parametrize(
    "form",
    [
        *("a $(@)", "a `@`", "a <(@)", "x=$(@)", "cat <<E\n  $(@)\nE", "f() { @; }", "for x in $(@); do a; done"),
        *("eval '@'", "eval @", "trap '@' EXIT", "command @", "builtin eval @", "exec -a n @", "coproc @"),
        *("bash --norc -eo pipefail -c '@'", "sh -c -- '@'", "odd --x 1 bash -lc '@'", "su me -c '@'", "flock f @"),
        *("bash <<E\n@\nE", "sudo sh -s <<'E'\n@\nE", "sh <<< '@'", "echo '@' | sh", "cat <<E | bash\n@\nE"),
        *("printf '@\\n' | sh", "docker exec -i c sh <<< '@'", "ssh box <<< '@'", "ssh box bash <<< '@'"),
        *("env -S '@'", "uv run env -S'@'", "env -C d A=1 @", "sudo -g g -uroot @", "watch -n 1 '@'", "ssh -p 2 box @"),
        *("xargs -n 1 -I % @", "find . -exec a {} + -exec @ \\;", "timeout --kill-after 1 5 nice @"),
        *(
            "$'\\x72m' -r x",
            "rm {-r,x}",
            "{rm,-r} x",
            "c='rm -r'; $c x",
            'a && f=x && rm -r "$f"',
            "f=a; f=x; rm -r $f",
        ),
        *("export f=x; a $(rm -r ${f})", "c='@'; sh -c \"$c\"", "f=x; for i in a; do rm -r $f; done"),
    ],
)
def test_a_guard_sees_the_command(form):
    reach = Call("c", "bash", {"command": form.replace("@", "rm -r x")}, "").reach
    assert reach.is_whole and ("rm", "-r", "x") in [each.bare for each in reach.commands]


@pytest.mark.parametrize(
    "script",
    ["echo 'rm x'", "cat <<E\nrm x\nE", "cat <<'E'\n$(rm x)\nE", "a # $(rm x)", "command -v rm", "echo sh -c 'rm x'"],
)
def test_text_is_no_command(script):
    reach = reach_of(script)
    assert reach.is_whole and "rm" not in [each.program for each in reach.commands]


@pytest.mark.parametrize(
    "script",
    [
        *("rm $f", "rm $(a)", "rm *.py", "rm ~/x", "rm {1..3}", "rm {a,{b,c}}", "xargs rm", "find -exec rm {} +"),
        *("f=$(a); rm $f", "a && f=x; rm $f", "(f=x); rm $f", "f=x a; rm $f", "f=x; read f; rm $f", "f=x | a; rm $f"),
        *("f=x; f+=y; rm $f", "f=x; g() { rm $f; }; f=y; g", "f=x; for f in a; do rm $f; done", "f=x; . ./a; rm $f"),
        *("f=x; while a; do rm $f; f=y; done", "f=x; sh -c 'rm $f'", "f=x; f=y f=$(a); rm $f", "IFS=x; f=axb; rm $f"),
    ],
)
def test_a_value_that_is_not_known(script):
    [words] = [each.words for each in reach_of(script).commands if each.words[0] == "rm"]
    assert [isinstance(word, UnknownWord) for word in words] == [False, True]


@pytest.mark.parametrize(
    "script",
    ["a | sh", "eval $x", 'sh -c "a $x"', "sh <(a)", "sh < f", "a 'b", "a `if`", "xargs sh -c", "eval " * 50 + "a"],
)
def test_a_script_that_cannot_be_read_whole(script):
    assert not reach_of(script).is_whole


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from([*"()[]|&;<>'\"`\\\n $#{},=", "<<E", "E", "sh -c ", "eval ", "case ", "for ", "x"])))
def test_what_sections_cannot_read_guards_cannot_either(parts):
    script = "".join(parts)
    is_whole = reach_of(script).is_whole
    assert not (is_whole and ("…",) in [each.words for each in commands_in(script)])
