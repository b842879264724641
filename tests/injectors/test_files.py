import pytest

from tests.injectors.working import Work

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
    work = Work().call("apply_patch", PATCH)
    assert not work.line("files")
    assert work.edit("/tmp/try.py").line("files") == "changed d.py, c.py (deleted), b.py (deleted), a.py and 1 more"


def test_long_paths_keep_enough_to_tell_them_apart():
    work = Work().edit("/app/packages/server/src/api/index.ts").edit("/app/packages/server/src/db/index.ts")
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


def test_a_removed_file_is_shown_as_deleted():
    assert Work().edit("/app/try.py").run("rm try.py").run("rm -rf dist").line("files") == "changed try.py (deleted)"


@pytest.mark.parametrize(("tool", "more"), [("http_patch", {}), ("vault_write", {}), ("editor", {"action": "read"})])
def test_a_path_that_is_no_file_or_is_only_read_is_not_changed(tool, more):
    assert Work().call(tool, {"path": "/users/1", **more})["files"] == []


def test_one_file_by_two_paths_counts_once_where_the_directory_is_unknown():
    assert Work(cwd="").edit("/app/src/a.py").edit("src/a.py")["files"] == ["/app/src/a.py"]
