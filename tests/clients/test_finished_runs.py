"""The providers' own SDKs, with a model that stops before every step."""

import re
import subprocess
import sys

import pytest

from proxy.simulator.replies import Say
from tests.clients.test_sdks import READ, TURNS, only_grows
from tests.support.agent import streamed_and_not
from tests.support.provider import StrictProvider
from tests.support.servers import ROOT, scratch_variables

STOP = Say("That will do.", thinking="Hm.")
ARGUMENTS = Say('{"path": "a"}', thinking="Hm.")
STEPS = [{"name": name, "tool": "read"} for name in ("first", "second")]
FINISH = {"enforce": ["flows", "finish"], "flows": {"reading": {"always": True, "force": True, "steps": STEPS}}}


@streamed_and_not
@pytest.mark.parametrize(
    ("dialect", "answer"), [*((dialect, READ) for dialect in TURNS), ("chat", ARGUMENTS), ("responses", ARGUMENTS)]
)
def test_a_run_is_finished(site, dialect, answer, stream):
    script = iter([STOP, answer, STOP, answer, Say("It says alpha.")])
    profiles = {"local": {"models": "", "mode": "append"}} if answer is ARGUMENTS else {}
    s = site(lambda seen: next(script), dialect == "messages", profiles=profiles, **FINISH)
    history = [{"role": "user", "content": "Read a twice"}]
    turns = [TURNS[dialect](s.url, history, stream) for _ in range(3)]
    assert [calls for _, calls in turns] == [["read"], ["read"], []]
    assert turns[0][0].startswith("That will do.") and "path" not in turns[0][0]
    assert only_grows(s.provider.seen) and len(s.provider.seen) == 5


def test_the_page_runs_as_printed(serve, proxy_process, tmp_path):
    def only_talks(seen):
        """As on llama.cpp, nothing but `response_format` binds it."""
        form = seen.body.get("response_format")
        return Say(f'{{"{form["json_schema"]["schema"]["required"][0]}": "x"}}' if form else "I will see to it.")

    page = (ROOT / "docs/finishing.md").read_text("utf-8")
    config, program = (re.search(rf"```{kind}\n(.*?)```", page, re.S)[1] for kind in ("toml", "python"))
    upstream = serve(StrictProvider(only_talks))
    (tmp_path / "agentbar.toml").write_text(config.replace("http://127.0.0.1:8080", upstream))
    proxy = proxy_process(*re.search(r"`agentbar serve (.*?)`", page)[1].split())
    command = [sys.executable, "-c", program.replace("http://127.0.0.1:8400", proxy.url)]
    ran = subprocess.run(command, env=scratch_variables(tmp_path), capture_output=True, text=True, timeout=300)
    assert ran.stdout.split()[::2] == ["fetch", "analyse", "send"] and ran.returncode == 0, ran.stderr
