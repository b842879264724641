"""A slip in `retention` does not erase a store unannounced."""

import time

import pytest

from proxy.config.loading import ConfigError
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
