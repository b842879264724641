"""The files under deploy/, as far as they can be run without a container engine."""

import json
import os
import re
import shutil
import signal
import subprocess
import textwrap
import tomllib

import httpx
import pytest

from proxy import load_settings
from tests.operations.rigs import CHAT, OPENING, HeldStream, client_of, remote
from tests.support.agent import Agent
from tests.support.servers import ROOT, accepts, free_port, wait_for
from tests.support.world import ADMIN, TOKEN, blocks_in, extends

DEPLOY = ROOT / "deploy"
COMPOSE = DEPLOY / "compose"


@pytest.fixture
def daemon(stack, tmp_path):
    def start(port, name, *arguments):
        program = shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin")
        if not program:
            pytest.skip(f"{name} is not installed")
        process = subprocess.Popen([program, *map(str, arguments)], cwd=tmp_path, env={}, process_group=0)
        stack.callback(process.wait)
        stack.callback(os.killpg, process.pid, signal.SIGKILL)
        wait_for(lambda: accepts(port), f"{name} to start")

    return start


@pytest.fixture
def topology(daemon, gate, proxy_process, tmp_path):
    """Compose's nginx, replicas and Redis, from its own files. Only the addresses differ."""
    port = free_port()
    daemon(port, "redis-server", COMPOSE / "redis.conf", "--requirepass", "word", "--bind", "127.0.0.1", "--port", port)
    variables = {"AGENTBAR_CONFIG": str(COMPOSE / "config/agentbar.toml"), "AGENTBAR_UPSTREAM": gate.url}
    variables |= {"AGENTBAR_STORE": f"redis://:word@127.0.0.1:{port}", "AGENTBAR_STORE_TIMEOUT": "60s"}
    replicas = [proxy_process(variables=variables) for _ in range(2)]
    port, config = free_port(), (COMPOSE / "nginx.conf").read_text()
    addresses = {f"agentbar-{number}:8400": f"127.0.0.1:{each.port}" for number, each in enumerate(replicas, 1)}
    for written, here in (addresses | {"listen 8080": f"listen 127.0.0.1:{port}"}).items():
        assert written in config
        config = config.replace(written, here)
    (tmp_path / "nginx.conf").write_text(config)
    daemon(port, "nginx", "-p", tmp_path, "-c", tmp_path / "nginx.conf", "-e", "stderr")
    return f"http://127.0.0.1:{port}", replicas


async def test_the_compose_topology_streams_balances_and_outlives_a_replica(topology, gate):
    url, replicas = topology
    stream = await HeldStream.through(url)
    gate.opened.set()
    assert await stream.ends_whole()

    there, seen = remote(url, gate.provider), gate.provider.seen
    headers = {"x-agentbar-mode": "append", "session_id": "s1", "x-agentbar-facts": json.dumps({"goal": "g" * 900})}
    agent = Agent(there, "messages", id="c1", headers=headers, stream=True).user("Fix it")
    for _ in range(6):
        await agent.step()
    for replica in replicas:
        replica.wait_for_log('"conversation":"c1"')
    replicas[0].kill()
    for _ in range(6):
        await agent.step()
    assert all(map(extends, seen[2:], seen[1:])) and len(blocks_in(seen[-1])) > 1
    assert seen[-1].headers["session_id"] == "s1"
    assert (await there.http.get("/admin/conversations/c1", headers=ADMIN)).json()["tools"]["read"]["calls"] == 11

    large = await there.http.post(CHAT, json=OPENING | {"padding": "x" * (3 << 20)})
    assert large.headers["x-agentbar-result"] == "skipped; reason=nothing_to_say"
    upgrade = await client_of(url).get("/v1/responses", headers={"connection": "upgrade", "upgrade": "websocket"})
    assert upgrade.status_code == 426


async def test_the_dashboard_and_the_alerts_use_only_metrics_and_labels_that_exist(world):
    w = world(prices={"*": {"input": 1, "output": 1}})
    agent = w.agent().user("Fix it " * 2000)
    for _ in range(4):
        await agent.step(arguments={}, result="Error: no")
    await w.http.post(CHAT, content=b"unreadable")
    exposed = (await w.http.get("/metrics", headers=ADMIN)).text
    panels = json.loads((COMPOSE / "grafana/agentbar.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    names = re.findall(r"agentbar_\w+", " ".join(queries) + (COMPOSE / "alerts.yml").read_text())
    assert set(names) <= set(re.findall(r"^agentbar_\w+", exposed, re.M))
    for query in queries:
        grouping, name = re.search(r"by \((.*?)\).*?(agentbar_\w+)", query).groups()
        sample = re.search(rf"^{name}[{{ ].*", exposed, re.M)[0]
        assert all(f'{label}="' in sample for label in {*grouping.split(", ")} - {"instance"}), query


def test_prometheus_scrapes_the_proxy_and_an_alert_fires(daemon, configure, proxy_process, tmp_path):
    """With Compose's own files. Only the addresses and the pace differ."""
    proxy, port = proxy_process("--config", path := configure()), free_port()
    config = (COMPOSE / "prometheus.yml").read_text()
    for written, here in {
        '"agentbar-1:8400", "agentbar-2:8400"': f'"127.0.0.1:{proxy.port}"',
        "/run/secrets/admin_token": "admin_token",
        "scrape_interval: 15s": "scrape_interval: 1s\n  evaluation_interval: 200ms",
    }.items():
        assert written in config
        config = config.replace(written, here)
    (tmp_path / "prometheus.yml").write_text(config)
    (tmp_path / "admin_token").write_text(TOKEN)
    shutil.copy(COMPOSE / "alerts.yml", tmp_path)
    options = [f"--web.listen-address=127.0.0.1:{port}", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    daemon(port, "prometheus", *options)

    def series(query):
        response = httpx.get(f"http://127.0.0.1:{port}/api/v1/query", params={"query": query}, timeout=60)
        return [each["metric"] for each in response.json()["data"]["result"]] if response.is_success else []

    firing = 'ALERTS{alertstate="firing"}'
    wait_for(lambda: series('agentbar_config_reloads_total{outcome="refused"} == 0'), "the first scrape")
    assert not series(firing)
    path.write_text("this is no config")
    proxy.process.send_signal(signal.SIGHUP)
    (alert,) = wait_for(lambda: series(firing), "an alert")
    assert alert["alertname"] == "AgentbarConfigRefused"


def test_every_supervisor_waits_longer_than_the_proxy_does(tmp_path):
    manifest = (DEPLOY / "kubernetes/agentbar.yaml").read_text()
    (mapped := tmp_path / "agentbar.toml").write_text(
        textwrap.dedent(re.search(r"toml: \|\n(.*?)---", manifest, re.S)[1])
    )
    for config, text, pattern in [
        (mapped, manifest, r"terminationGracePeriodSeconds: (\d+)"),
        (COMPOSE / "config/agentbar.toml", (COMPOSE / "compose.yaml").read_text(), r"stop_grace_period: (\d+)s"),
        (None, (DEPLOY / "systemd/agentbar.service").read_text(), r"TimeoutStopSec=(\d+)"),
    ]:
        assert int(re.search(pattern, text)[1]) > load_settings(config).shutdown_timeout


def test_the_image_copies_only_what_exists_and_is_let_into_its_context():
    copies = re.findall(r"^COPY (?!--from)(.+) \S+$", (DEPLOY / "Dockerfile").read_text(), re.M)
    sources = {name for line in copies for name in line.split()}
    assert sources == set(re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M))
    assert all((ROOT / name).exists() for name in sources)


def test_the_images_and_the_changelog_have_the_version_of_the_package():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    for file in ("deploy/Dockerfile", "deploy/kubernetes/agentbar.yaml", "docs/operations.md"):
        assert set(re.findall(r"agentbar:(\d+\.[\d.]+)", (ROOT / file).read_text())) == {version}, file
    assert re.findall(r"^## (.+)", (ROOT / "CHANGELOG.md").read_text(), re.M)[0] == version
