import pytest

from injectors.calls import Call
from injectors.events import HistoryCompacted, UserSaid
from tests.injectors.working import WholeBarWork, Work

PATCH = (
    "*** Begin Patch\n*** Add File: a.py\n+*** Add File: no.py\n*** Delete File: b.py\n"
    "*** Update File: c.py\n*** Move to: d.py\n*** End Patch"
)


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("MultiEdit", {"file_path": "/app/a.py", "edits": [{"old_string": "a"}]}, "a.py"),
        ("write", {"filePath": "./a.py", "content": PATCH}, "a.py"),
        ("Write", {"filepath": "a.py"}, "a.py"),
        ("file_editor", {"command": "str_replace", "path": "a.py"}, "a.py"),
        ("file_editor", {"command": "view", "path": "a.py"}, ""),
        ("mcp__fs__create_file", {"path": "a.py"}, "a.py"),
        ("read_file", {"path": "a.py"}, ""),
        ("create", {"path": "a.py", "file_text": "a"}, "a.py"),
        ("bash", {"command": "cp x/a.py b.py; mv c.py d.py lib; cp e.py .; cp -r f g"}, "e.py lib/d.py lib/c.py b.py"),
        ("bash", {"command": "jq . a.json > b.json"}, "b.json"),
        ("TodoWrite", {"todos": [{"content": "a"}]}, ""),
        ("apply_patch", PATCH, "d.py c.py b.py a.py"),
        ("apply_patch", {"patchText": PATCH}, "d.py c.py b.py a.py"),
        ("shell", {"command": ["apply_patch", PATCH]}, "d.py c.py b.py a.py"),
        ("exec_command", {"cmd": f"apply_patch <<'E'\n{PATCH}\nE"}, "d.py c.py b.py a.py"),
        ("exec_command", {"cmd": "cat > a.py <<E\necho > no.py\nE", "workdir": "/app/lib"}, "lib/a.py"),
        ("bash", {"command": "(cd lib && sed -i '' -e s/a/b/ a.py b.py); echo a | tee -a c"}, "c lib/b.py lib/a.py"),
        ("bash", {"command": "perl -pi -e 's/a/b/' a.py"}, "a.py"),
        ("bash", {"command": "sed -i s/a/b/ *.py; cat > $f; cd $D && echo > a; echo a >&2; sed -n 1p a"}, ""),
        ("bash", {"command": "grep -q a b || echo a >> b"}, ""),
    ],
)
def test_the_paths_that_a_call_changed(tool, arguments, paths):
    assert Work().call(tool, arguments)["files"] == [f"/app/{path}" for path in paths.split()]


@pytest.mark.parametrize("outcome", ["failed", "declined", "unknown", "running"])
def test_an_edit_that_may_not_have_happened_is_left_out(outcome):
    assert not Work().edit(outcome=outcome)["files"]


def test_the_line_waits_until_it_says_more_than_the_last_result():
    work = WholeBarWork().call("apply_patch", PATCH)
    assert not work.line("files")
    assert work.edit("/tmp/try.py").line("files") == "changed d.py, c.py (deleted), b.py (deleted), a.py"


def test_long_paths_keep_enough_to_tell_them_apart():
    work = WholeBarWork().edit("/app/packages/server/src/api/index.ts").edit("/app/packages/server/src/db/index.ts")
    assert work.line("files") == "changed …/db/index.ts, …/api/index.ts"


def test_the_total_counts_each_path_once_past_the_cap():
    work = Work()
    for number in [*range(80), 0]:
        work.edit(f"f{number}.py")
    assert (work["files"][:2], len(work["files"]), work["files_total"]) == (["/app/f0.py", "/app/f79.py"], 64, 80)


@pytest.mark.parametrize(
    ("command", "output", "files"),
    [
        ("sed -i s/a/b/ a.py && pytest", "1 failed in 0.1s", ["/app/a.py"]),
        ("cat > a.py <<END\nx\nEND\npython a.py", "NameError: x", ["/app/a.py"]),
        ("pytest && sed -i s/a/b/ a.py && ls", "1 failed in 0.1s", []),
        ("sed -i s/a/b a.py && pytest", "sed: -e expression #1: unterminated", []),
        ("cd web && echo x > a.js && npm test", "(eval):cd:1: no such file or directory: web", []),
        ("echo x > a.py", "", []),
    ],
)
def test_a_write_counts_when_only_a_later_command_failed(command, output, files):
    assert Work().run(command, output, 1)["files"] == files


@pytest.mark.parametrize(
    ("command", "left"),
    [
        ("rm lib/try.py", "a.py"),
        ("rm -f -- lib/try.py other.py", "a.py"),
        ("sudo rm -rf lib/", "a.py"),
        ("cd lib && rm -f *.py", "a.py"),
        ("git -C . rm -r lib", "a.py"),
        ("git worktree remove --force lib", "a.py"),
        ("if [ -d lib ]; then rm -r lib; fi", "a.py"),
        ("git mv lib/try.py b.py", "b.py, a.py"),
        ("rm -rf lib; echo x > lib/new.py", "lib/new.py, a.py"),
        ("echo x > b.py; python b.py; rm b.py", "lib/try.py, a.py"),
        ("git -C lib checkout -- try.py", "a.py"),
        ("git restore lib/try.py", "a.py"),
        ("git restore --staged lib/try.py", "lib/try.py, a.py"),
        ("git checkout lib/try.py", "a.py"),
        ("git reset --hard && echo x > b.py", "b.py"),
        ("git checkout . && echo x > b.py", "b.py"),
        ("git checkout main -- a.py", "lib/try.py, a.py"),
        ("rm -f *.py", "lib/try.py"),
        ("rm -rf li dist", "lib/try.py, a.py"),
        ("git rm --cached lib/try.py", "lib/try.py, a.py"),
        ("docker exec web sh -c 'rm -r /app/lib; echo x > /app/b.py'", "lib/try.py, a.py"),
    ],
)
def test_what_the_shell_removed_is_no_longer_named(command, left):
    assert WholeBarWork().edit().edit("/app/lib/try.py").run(command).line("files") == f"changed {left}"


def test_a_removal_counts_while_its_script_runs_but_not_if_it_failed_or_was_refused():
    assert not Work().edit().start("rm -f a.py && npm start")["files"]
    assert Work().edit().run("rm a.py", "rm: a.py: Permission denied", 1)["files"]
    assert Work().edit().run("pytest && rm a.py", "1 failed in 0.1s", 1)["files"]
    assert Work().edit().run("rm a.py", code=None, outcome="declined")["files"]


def test_scratch_files_are_neither_named_nor_counted():
    work = WholeBarWork().edit().edit("/tmp/try.py").edit("/app/tmp/try.py").edit("/app/run.log")
    assert work.line("files") == "changed a.py"


@pytest.mark.parametrize(("tool", "more"), [("http_patch", {}), ("vault_write", {}), ("editor", {"action": "read"})])
def test_a_path_that_is_no_file_or_is_only_read_is_not_changed(tool, more):
    assert Work().call(tool, {"path": "/users/1", **more})["files"] == []


def test_one_file_by_two_paths_counts_once_where_the_directory_is_unknown():
    assert Work(cwd="").edit("/app/src/a.py").edit("src/a.py")["files"] == ["/app/src/a.py"]


def test_a_stash_takes_the_changes_away_until_it_is_popped():
    work = having_read().edit("lib/cart.py").run("git stash")
    assert not work["files"] and not work.idle(2).line("files")
    assert work.run("git stash pop")["files"] == ["/app/lib/cart.py"] and not work.idle(2).line("files")


@pytest.mark.parametrize(
    ("tool", "arguments", "paths"),
    [
        ("Read", {"file_path": "/app/a.py"}, "/app/a.py"),
        ("mcp__fs__read_multiple_files", {"paths": ["a", "b"]}, "a b"),
        ("str_replace_editor", {"command": "view", "path": "a.py"}, "a.py"),
        ("Grep", {"path": "a.py"}, ""),
        ("vault_read", {"path": "a"}, ""),
        (
            "shell",
            {"cmd": "cd lib && nl -ba a.py | sed -n '1,5p'; head -n 5 b", "workdir": "/w"},
            "/w/lib/a.py /w/lib/b",
        ),
        ("bash", {"command": "sed -n 1,5p a; sed -i 1d b; cat $c *.py; cat > d <<E\ncat e\nE"}, "a"),
    ],
)
def test_the_paths_that_a_call_reads(tool, arguments, paths):
    assert Call("c", tool, arguments, "").reads == paths.split()


def having_read(work=None):
    return (work or Work()).call("Read", {"file_path": "/app/lib/cart.py"}, "total = 1")


@pytest.mark.parametrize(
    ("script", "output", "verb"),
    [
        ("cp new.py lib/cart.py", "", "has"),
        ("cd lib && sed -i s/1/2/ cart.py", "", "has"),
        ("gen | tee lib/cart.py", "", "has"),
        ("gen > lib/cart.py", "", "has"),
        ("cp new/cart.py lib", "", "may have"),
        ("sed -i s/1/2/ lib/*.py", "", "may have"),
        ("black .", "reformatted lib/cart.py", "may have"),
        ("git pull", " lib/cart.py | 2 +-", "may have"),
        ("git restore lib/cart.py", "", ""),
        ("black lib/cart.py", "1 file left unchanged.", ""),
        ("black --check lib/cart.py", "would reformat lib/cart.py", ""),
        ("git pull", " lib/tax.py | 2 +-", ""),
        ("cp lib/cart.py old.py", "", ""),
        ("cat > lib/cart.py <<E\ntotal = 2\nE", "", ""),
        ("sed -i s/1/2/ lib/cart.py && cat lib/cart.py", "total = 2", ""),
        ("sed -i s/1/2/ lib/cart.py && git diff", "+++ b/lib/cart.py", ""),
        ("rm lib/cart.py", "", ""),
    ],
)
def test_a_file_that_changed_after_it_was_read_is_named_for_a_few_steps_once_out_of_sight(script, output, verb):
    work = having_read().run(script, output)
    assert not work.line("files")
    assert work.idle(2).line("files") == (verb and f"lib/cart.py {verb} changed since you read it")
    assert bool(work.idle().line("files")) == (verb == "has")
    assert not work.idle(5).line("files")


@pytest.mark.parametrize(
    ("report", "is_named"),
    [
        ("Files changed:\n- `lib/cart.py`: rounding", True),
        ("I have not changed cart.py.", False),
        ("See cart.py", False),
    ],
)
def test_a_sub_agent_changes_the_files_that_it_says_it_did(report, is_named):
    assert bool(having_read().call("Task", {"prompt": "Go"}, report).idle(2).line("files")) == is_named


def test_a_changed_file_comes_back_alone_when_a_message_names_it_until_it_is_read():
    work = having_read().run("cat tax.py", "rate = 1").run("cp a.py lib/cart.py; cp a.py tax.py")
    for number in range(40):
        work.run(f"cat {number}.py", "text")
    advice = "you have not read the current lib/cart.py. Read it first."
    work.state.fold([UserSaid("What is the total in Cart?")])
    assert work.line("files") == advice
    assert not work.idle().line("files")
    assert work.run("python main.py", 'File "lib/cart.py", line 1', 1).line("files") == advice
    assert not having_read(work).run("python main.py", 'File "lib/cart.py", line 1', 1).line("files")
    assert len(work.state.view.slices["files"].readings) == 32


def test_a_file_that_is_read_again_unchanged():
    work = having_read(having_read().idle(4))
    assert work.line("files") == "you read this text of lib/cart.py at step 1, and it is unchanged"
    assert not work.idle().line("files")
    assert not having_read(work.edit("lib/cart.py")).line("files")
    work.state.fold([HistoryCompacted()])
    assert not having_read(work).line("files")
    assert not work.run("cat lib/cart.py", "total = 2").line("files")


@pytest.mark.parametrize("is_new_request", [False, True])
def test_after_the_opening_a_new_request_may_read_a_file_afresh(is_new_request):
    work = having_read().idle(12)
    work.state.fold([UserSaid("Now the tax")] * is_new_request)
    assert bool(having_read(work).line("files")) != is_new_request
