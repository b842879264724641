import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest

from state_store import FORMAT_VERSION, Batch, Scope, StoreError, open_store
from tests.support.servers import run_command, scratch_variables

ONE = Scope("acme", "one")
PAGE = 4096
INCREMENTS = """
import asyncio, sys
from state_store import Batch, Scope, Swap, open_store

async def main():
    sys.stdin.read()
    store, scope, done = open_store(sys.argv[1], 3600), Scope("acme", "one"), 0
    while done < 200:
        before = (await store.get(scope, ["n"])).get("n")
        done += await store.write(scope, Batch(swap=Swap("n", before, b"%d" % (int(before or 0) + 1))))
    await store.close()

asyncio.run(main())
"""


@pytest.fixture
def file(tmp_path):
    return tmp_path / "data" / "state.db"


async def filled(file, scopes=200, **options):
    store = open_store(f"sqlite:///{file}", 3600, **options)
    for number in range(scopes):
        batch = Batch({"a": b"private words " * 200}, pointers={f"p{number}": "a"})
        await store.write(Scope(f"tenant{number % 3}", f"c{number}"), batch)
    return store


def execute(file, sql):
    with closing(sqlite3.connect(file)) as db:
        db.executescript(sql)


def overwrite(file, start, length):
    with file.open("r+b") as opened:
        opened.seek(start)
        opened.write(b"\xa5" * length)


def contents(file):
    return {each.name: each.read_bytes() for each in file.parent.iterdir() if not each.name.endswith("-shm")}


def as_foreign(file):
    file.unlink()
    execute(file, "CREATE TABLE invoices (total); INSERT INTO invoices VALUES (12)")


SPOILERS = {
    "text": (lambda file: file.write_text("these are my notes\n" * 50), "is corrupt"),
    "header": (lambda file: overwrite(file, 0, 100), "is corrupt"),
    "middle": (lambda file: overwrite(file, 40 * PAGE, 3 * PAGE), "is corrupt"),
    "truncated": (lambda file: file.write_bytes(file.read_bytes()[: 50 * PAGE]), "is corrupt"),
    "foreign": (as_foreign, "another program's database"),
    "newer": (lambda file: execute(file, f"PRAGMA user_version = {FORMAT_VERSION + 1}"), "upgrade agentbar"),
}


@pytest.mark.parametrize("kind", SPOILERS)
async def test_a_file_that_cannot_be_used_is_named_and_left_untouched(file, kind):
    spoil, cause = SPOILERS[kind]
    await (await filled(file)).close()
    spoil(file)
    before = contents(file)
    with pytest.raises(StoreError, match=cause) as refusal:
        open_store(f"sqlite:///{file}", 3600)
    assert str(file) in str(refusal.value)
    assert contents(file) == before


@pytest.mark.parametrize("kind", ["middle", "newer"])
async def test_serve_stops_at_such_a_file_with_one_line(file, kind, tmp_path):
    spoil, cause = SPOILERS[kind]
    await (await filled(file)).close()
    spoil(file)
    before = contents(file)
    done = run_command(tmp_path, "serve", "--upstream", "http://127.0.0.1:9", "--store", f"sqlite:///{file}")
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1 and str(file) in line and cause in line
    assert contents(file) == before


async def test_a_log_that_a_killed_newer_version_left_is_not_copied_in(file, tmp_path):
    store = await filled(file)
    execute(file, f"PRAGMA user_version = {FORMAT_VERSION + 1}")
    copy = shutil.copytree(file.parent, tmp_path / "copy") / file.name
    await store.close()
    before = contents(copy)
    with pytest.raises(StoreError, match=f"store format {FORMAT_VERSION + 1}"):
        open_store(f"sqlite:///{copy}", 3600)
    assert contents(copy) == before and before["state.db-wal"]


async def test_damage_that_is_met_later_stops_all_writing(file):
    await (await filled(file)).close()
    store = open_store(f"sqlite:///{file}", 3600)
    overwrite(file, 20 * PAGE, file.stat().st_size - 20 * PAGE)
    before = file.read_bytes()
    for operation in (store.get(Scope("tenant0", "c150"), ["a"]), store.write(ONE, Batch()), store.maintain()):
        with pytest.raises(StoreError, match=f"{file} is corrupt"):
            await operation
    await store.close()
    assert file.read_bytes() == before


async def test_a_backup_of_a_live_store_can_be_served(file, tmp_path):
    live, backup = await filled(file, 3), tmp_path / "backup.db"
    execute(file, f"VACUUM INTO '{backup}'")
    await live.close()
    store = open_store(f"sqlite:///{backup}", 3600)
    assert await store.recent("tenant2", 10) == ["c2"] and (tmp_path / "backup.db-wal").exists()
    await store.close()


def test_a_place_where_no_file_can_be_is_named(tmp_path):
    with pytest.raises(StoreError, match=f"cannot open the SQLite store {tmp_path}"):
        open_store(f"sqlite:///{tmp_path}", 3600)


async def test_only_its_owner_can_read_the_store(file):
    store = await filled(file, 1)
    modes = {each.name: stat.S_IMODE(each.stat().st_mode) for each in (file.parent, *file.parent.iterdir())}
    await store.close()
    assert modes == {"data": 0o700, "state.db": 0o600, "state.db-wal": 0o600, "state.db-shm": 0o600}


async def test_expiry_gives_the_disk_back_for_every_tenant(file):
    now = 0
    store = await filled(file, 600, clock=lambda: now)
    await store.maintain()
    full, now = file.stat().st_size, 3601
    await store.write(ONE, Batch({"a": b"young"}))
    await store.maintain()
    assert await store.get(ONE, ["a"]) == {"a": b"young"}
    assert sum(each.stat().st_size for each in file.parent.glob("state.db*")) < full / 10
    await store.close()


async def test_what_is_erased_cannot_be_read_from_the_disk(file):
    store = await filled(file, 1)
    await store.erase(Scope("tenant0", "c0"))
    await store.maintain()
    on_disk = b"".join(contents(file).values())
    await store.close()
    assert on_disk and b"private words" not in on_disk


async def test_what_a_process_changed_just_before_it_ended_reaches_the_file(file):
    ending, idle = await filled(file, 1), open_store(f"sqlite:///{file}", 3600)
    await idle.maintain()
    await ending.erase(Scope("tenant0", "c0"))
    await ending.write(ONE, Batch({"a": b"last words"}))
    await ending.close()
    await idle.maintain()
    on_disk = file.read_bytes()
    await idle.close()
    assert b"last words" in on_disk and b"private words" not in on_disk


async def test_processes_that_create_the_file_together_and_race_lose_no_write(file, tmp_path):
    command = [sys.executable, "-c", INCREMENTS, f"sqlite:///{file}"]
    racers = [subprocess.Popen(command, stdin=subprocess.PIPE, env=scratch_variables(tmp_path)) for _ in range(3)]
    for racer in racers:
        racer.stdin.close()
    assert [racer.wait() for racer in racers] == [0, 0, 0]
    store = open_store(f"sqlite:///{file}", 3600)
    assert await store.get(ONE, ["n"]) == {"n": b"600"}
    await store.close()
