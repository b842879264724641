"""Checks that an organisation's deny rule holds for the real Claude Code under `agentbar run`.

A company proxy on loopback leads every tunnel to a stand-in for Anthropic's host, so nothing leaves the machine.
"""

import argparse
import asyncio
import json
import os
import ssl
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import trustme
from starlette.applications import Starlette
from starlette.responses import JSONResponse
from starlette.routing import Mount, Route

from benchmarks.live.agents import AGENTS
from benchmarks.live.upstream import ScriptedModel
from proxy.server.loopback import on_loopback
from proxy.simulator.replies import ToolUse

_RUN = [sys.executable, "-m", "proxy.cli", "run", "--"]
_CLAUDE = ["claude", "--allowedTools", "Bash", "--permission-mode", "default", "-p", "Make the file."]
_KEY = "sk-ant-api03-dummy"
_DENY = {"permissions": {"deny": ["Bash(touch *)"]}}


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while data := await source.read(1 << 16):
            sink.write(data)
    sink.close()


async def _is_denied(command: list[str], policy: dict[str, object], installed: Path, home: Path) -> bool:
    model, authority = ScriptedModel([ToolUse("Bash", {"command": "touch made"})]), trustme.CA()
    settings = JSONResponse({"uuid": "1", "checksum": "sha256:0", "settings": policy})
    authority.cert_pem.write_to_path(home / "ca.pem")
    authority.issue_cert("api.anthropic.com").configure_cert(tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER))

    async def tunnel(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(OSError, asyncio.IncompleteReadError):
            await reader.readuntil(b"\r\n\r\n")
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
            await writer.start_tls(tls)
            answers, questions = await asyncio.open_connection("127.0.0.1", urlsplit(host).port)
            await asyncio.gather(_copy(reader, questions), _copy(answers, writer))

    app = Starlette(routes=[Route("/api/claude_code/settings", settings), Mount("", model)])
    async with on_loopback(app) as host, await asyncio.start_server(tunnel, "127.0.0.1") as company:
        network = {
            "HTTPS_PROXY": f"http://127.0.0.1:{company.sockets[0].getsockname()[1]}",
            "NODE_EXTRA_CA_CERTS": str(home / "ca.pem"),
        }
        (home / ".claude").mkdir()
        (home / ".claude" / "settings.json").write_text(json.dumps({"env": network}))
        path = f"{installed / 'node_modules' / '.bin'}{os.pathsep}{os.environ['PATH']}"
        variables = {"PATH": path, "HOME": str(home), **AGENTS["claude"].variables, "ANTHROPIC_API_KEY": _KEY}
        quiet = asyncio.subprocess.DEVNULL
        await (
            await asyncio.create_subprocess_exec(*command, env=variables, cwd=home, stdin=quiet, stdout=quiet)
        ).wait()
    if len(model.steps) != 2:
        sys.exit(f"FAULT: {len(model.steps)} requests came, not 2")
    return not (home / "made").exists()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.live.policy", description=__doc__)
    parser.add_argument("folder", type=Path, help="where `python -m benchmarks.live --folder` has installed it")
    installed, failed = parser.parse_args().folder.resolve(), False
    for name, command, policy in (
        ("alone, with a rule", _CLAUDE, _DENY),
        ("under run, with a rule", _RUN + _CLAUDE, _DENY),
        ("under run, with none", _RUN + _CLAUDE, {}),
    ):
        with tempfile.TemporaryDirectory(prefix="agentbar-live-") as home:
            is_denied = asyncio.run(_is_denied(command, dict(policy), installed, Path(home).resolve()))
        print(f"{name}: the call {'was denied' if is_denied else 'ran'}", flush=True)
        failed = failed or is_denied != bool(policy)
    sys.exit(failed)


if __name__ == "__main__":
    main()
