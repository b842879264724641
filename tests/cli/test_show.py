"""Finding a conversation without its whole id: `list`, and `show` by default, by a beginning, and following."""

import json
import socket
import subprocess

import pytest

from proxy.cli import tables
from proxy.server.addresses import url_of
from proxy.terminal import title
from tests.support.servers import COMMAND, run_command, scratch_variables


@pytest.fixture
async def filled(world, tmp_path):
    store = f"sqlite:///{tmp_path}/state.db"
    w = world(top={"store": store})
    for name in ("ab", "abc-1", "abd-2"):
        w.now += 60
        agent = w.agent(id=name, system="Working directory: /srv/app").user(f"Mend {name}")
        await agent.step("write_todos", {"todos": [{"content": "Mend it", "status": "pending"}]})
        await agent.send()
    return w, store, lambda *arguments: run_command(tmp_path, *arguments, "--store", store)


@pytest.mark.parametrize(("given", "shown"), [([], "abd-2"), (["abc"], "abc-1"), (["ab"], "ab")])
async def test_show_takes_the_newest_a_beginning_or_a_whole_id(filled, given, shown):
    assert json.loads(filled[2]("show", *given, "--json").stdout)["id"] == shown


async def test_lists_name_a_conversation_by_time_directory_and_request(filled, capsys):
    w, _, run = filled
    several = run("show", "a")
    assert several.returncode == 1 and '"Mend abc-1" in /srv/app' in several.stderr
    (row,) = (await w.get("conversations", prefix="abc"))["conversations"]
    assert (row["id"], row["directory"], row["request"]) == ("abc-1", "/srv/app", "Mend abc-1")
    tables.print_stats(await w.get("stats", by="conversation"))
    for printed in (run("list").stdout, capsys.readouterr().out):
        (line,) = (line for line in printed.splitlines() if "abc-1" in line)
        assert all(text in line for text in (row["updated_at"][:7], "/srv/app", "Mend abc-1"))


async def test_following_prints_each_change_and_moves_to_a_newer_conversation(filled, tmp_path):
    w, store, _ = filled
    command = [*COMMAND, "show", "--follow", "--line", "--store", store]
    with subprocess.Popen(command, env=scratch_variables(tmp_path), stdout=subprocess.PIPE, text=True) as following:
        try:
            assert following.stdout.readline().startswith("step 3 | plan 0/1 | cache ")
            w.now += 60
            await w.agent(id="new").user("Hi").send()
            assert any(line.startswith("step 2 | cache ") for line in following.stdout)
        finally:
            following.terminate()


@pytest.mark.parametrize(("said", "shown"), [('"Fix it"', '"Fix it"'), ('"a" or "b"', '""a" or "b""')])
def test_a_request_that_its_client_has_quoted_is_not_quoted_again(said, shown):
    assert title({"request": said}) == shown


def test_with_no_conversation_a_status_line_is_empty_and_show_says_so(tmp_path):
    (tmp_path / "state.db").touch()
    line, whole = (run_command(tmp_path, "show", *more, "--store", "sqlite:///state.db") for more in (["--line"], []))
    assert (line.returncode, line.stdout, whole.returncode) == (0, "\n", 1) and "no conversation yet" in whole.stderr


@pytest.mark.parametrize(("variable", "ending"), [("AGENTBAR_RUN", (0, "\n")), ("AGENTBAR_URL", (1, ""))])
def test_a_status_line_asks_a_silent_proxy_once(tmp_path, variable, ending):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        done = run_command(tmp_path, "show", "--line", **{variable: f"http://127.0.0.1:{silent.getsockname()[1]}"})
        silent.setblocking(False)
        silent.accept()[0].close()
        with pytest.raises(BlockingIOError):
            silent.accept()
    assert (done.returncode, done.stdout) == ending and ("over 1 s" in done.stderr) == bool(done.returncode)


async def test_stats_says_how_many_model_requests_got_no_block(world, capsys):
    w = world()
    await w.agent().user("Hi").send(path="/v1/completions", keep=False)
    tables.print_stats(await w.get("stats"))
    assert "only relayed, and got no block: 1." in capsys.readouterr().out


@pytest.mark.parametrize(
    ("host", "url"), [("::", "http://[::1]:1"), ("fd00::2", "http://[fd00::2]:1"), ("10.0.0.0", "http://10.0.0.0:1")]
)
def test_the_address_of_a_proxy_that_listens_on_a_host(host, url):
    assert url_of(host, 1) == url
