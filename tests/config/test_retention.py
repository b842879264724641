"""No default erases what was stored for longer, and a slip in `retention` erases nothing unannounced."""

import sqlite3
import time
from contextlib import closing

import pytest
from redis import Redis

from proxy.config.loading import ConfigError
from proxy.config.settings import Settings
from proxy.runtime import Runtime
from state_store import Batch, Scope, open_store
from tests.support.servers import run_command

UPSTREAM = "http://127.0.0.1:9"
DAY = 86400


@pytest.mark.parametrize("line", ['retention = "6M"', 'retention = " 1.5 M"', 'shutdown_timeout = "1M"'])
def test_a_capital_m_is_refused_with_both_its_meanings(load, line):
    with pytest.raises(ConfigError, match="minutes or months"):
        load(line, upstream=UPSTREAM)


@pytest.mark.parametrize(("text", "seconds"), [("6m", 360), ("2D", 2 * DAY), ("500MS", 0.5)])
def test_other_units_are_read_in_any_case(load, text, seconds):
    assert load(f'retention = "{text}"', upstream=UPSTREAM).retention == seconds


@pytest.mark.parametrize(("retention", "is_warned"), [("6m", True), ("15d", False)])
async def test_check_and_serve_warn_of_erasing_most_of_a_store(tmp_path, proxy_process, retention, is_warned):
    url = f"sqlite:///{tmp_path}/state.db"
    for days in (20, 10, 5, 0):
        store = open_store(url, 30 * DAY, lambda days=days: time.time() - days * DAY)
        await store.write(Scope("default", f"c{days}"), Batch(put={"key": b"\x01"}))
        await store.close()
    arguments, before = ("--store", url, "--upstream", UPSTREAM), (tmp_path / "state.db").read_bytes()
    checked = run_command(tmp_path, "check", *arguments, AGENTBAR_RETENTION=retention)
    assert checked.returncode == 0 and (tmp_path / "state.db").read_bytes() == before
    proxy = proxy_process(*arguments, variables={"AGENTBAR_RETENTION": retention})
    assert ["erases 75% of the store" in text for text in (checked.stderr, proxy.log)] == [is_warned] * 2


async def store_days_ago(url, days, name, tenant="default", **settings):
    runtime = Runtime(Settings(store=url, **settings), lambda: time.time() - days * DAY, keeps_up=False)
    await runtime.store.write(Scope(tenant, name), Batch(put={"key": b"\x01"}))
    await runtime.close()


async def left_after_sweeping(url, days_on=0, tenant="default", **settings):
    runtime = Runtime(Settings(store=url, **settings), lambda: time.time() + days_on * DAY, keeps_up=False)
    await runtime.store.maintain()
    names = await runtime.store.recent(tenant, 10)
    await runtime.close()
    return sorted(names)


async def test_the_default_erases_nothing_that_was_stored_for_longer(tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    await store_days_ago(url, 370, "past a year", retention="365d")
    await store_days_ago(url, 45, "for a year", retention="365d")
    await store_days_ago(url, 44, "resumed", retention="365d")
    await store_days_ago(url, 40, "resumed")
    await store_days_ago(url, 5, "recent")
    assert await left_after_sweeping(url) == ["for a year", "recent", "resumed"]
    assert await left_after_sweeping(url, retention="30d") == ["recent"]


async def test_a_written_retention_leaves_totals_that_were_stored_for_longer(tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    await store_days_ago(url, 500, "hour", "default/totals", stats_retention="800d")
    assert await left_after_sweeping(url, tenant="default/totals", retention="7d") == ["hour"]
    assert await left_after_sweeping(url, tenant="default/totals", stats_retention="400d") == []


async def test_a_store_that_does_not_say_its_retention_stays_whole_for_another_30_days(tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    await store_days_ago(url, 200, "old", retention="365d")
    with closing(sqlite3.connect(tmp_path / "state.db")) as db:
        db.execute("DROP TABLE retentions")
    assert [await left_after_sweeping(url, days) for days in (0, 29, 31)] == [["old"], ["old"], []]


@pytest.mark.parametrize(("settings", "days", "listed"), [({}, 365, 2), ({"retention": "30d"}, 30, 1)])
async def test_on_redis_the_default_shortens_no_lifetime_and_no_list(redis_server, settings, days, listed):
    await store_days_ago(redis_server.url, 45, "old", retention="365d")
    await store_days_ago(redis_server.url, 1, "goes on", retention="365d")
    await store_days_ago(redis_server.url, 0, "goes on", **settings)
    assert len(await left_after_sweeping(redis_server.url, retention="365d")) == listed
    with Redis.from_url(redis_server.url) as redis:
        lifetimes = [redis.ttl(f"agentbar:{{default}}:{key}") for key in ("scope:goes on", "recent")]
    assert [round(each / DAY) for each in lifetimes] == [days, days]
