"""Works out the arguments and variables with which a command sends its model traffic through the proxy."""

import re
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

from proxy.failure import CommandError
from proxy.launch.clients import LAUNCHES, claude_code
from proxy.launch.config_files import read
from proxy.launch.start import ANTHROPIC, GOOGLE, OPENAI, PROXY_VARIABLES, Launch, Machine, Start, first_of, network_in

_VENDORS = {"OPENAI_BASE_URL": OPENAI, "ANTHROPIC_BASE_URL": ANTHROPIC, "GOOGLE_GEMINI_BASE_URL": GOOGLE}
_ONLY_IF_SET = (
    "OPENAI_API_BASE",
    "ANTHROPIC_API_BASE",
    "AZURE_OPENAI_ENDPOINT",
    "GROQ_BASE_URL",
    "COPILOT_PROVIDER_BASE_URL",
    "KIMI_MODEL_BASE_URL",
    "GOOGLE_VERTEX_BASE_URL",
    "ANTHROPIC_VERTEX_BASE_URL",
    "ANTHROPIC_FOUNDRY_BASE_URL",
)
_OLDER_NAMES = {"OPENAI_BASE_URL": "OPENAI_API_BASE", "ANTHROPIC_BASE_URL": "ANTHROPIC_API_BASE"}
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx")
_ASSIGNMENT = re.compile(r"\w+=")
_VERSION = re.compile(r"(?<=.)@.*")


def point(command: list[str], variables: Mapping[str, str], directory: Path, home: Path, machine: Machine) -> Start:
    assigned = list(takewhile(_ASSIGNMENT.match, command[1:]))
    rest = command[1 + len(assigned) :]
    if Path(command[0]).name == "env" and rest and not rest[0].startswith("-"):
        given = dict(word.split("=", 1) for word in assigned)
        inner = point(rest, {**variables, **given}, directory, Path(given.get("HOME", home)), machine)
        inner.program.insert(0, command[0])
        inner.network = network_in(given) | inner.network
        return inner
    launch, length = _client_of(command)
    upstreams, withheld = _upstreams(variables, directory)
    start = Start(
        program=command[:length],
        arguments=command[length:],
        variables=dict(variables),
        upstreams=upstreams,
        directory=directory,
        home=home,
        machine=machine,
    )
    if launch:
        launch.prepare(start)
        start.resume = [*start.program, *launch.resume.split()]
    else:
        _mind_projects_proxy(start)
    if launch is not claude_code.LAUNCH:
        claude_code.prepare_for_a_parent(start)
    start.variables |= {name: machine.through(url) for name, url in start.upstreams.items()}
    start.variables |= start.no_proxy()
    start.notes += [
        f"{name} is left alone, since {why}" for name, why in withheld.items() if name not in start.upstreams
    ]
    return start


def _client_of(command: list[str]) -> tuple[Launch | None, int]:
    """The client that a command starts, and how many of its words name it."""
    program, is_dlx = Path(command[0]).name, command[1:2] == ["dlx"]
    if program not in _PACKAGE_RUNNERS and not is_dlx:
        return next((each for each in LAUNCHES if each.command == program), None), 1
    for at, word in enumerate(command[1 + is_dlx :], 1 + is_dlx):
        if not word.startswith("-") and command[at - 1] not in ("-p", "--package"):
            name = _VERSION.sub("", word)
            return next((each for each in LAUNCHES if name in (each.command, *each.packages)), None), at + 1
    return None, 1


def _upstreams(variables: Mapping[str, str], directory: Path) -> tuple[dict[str, str], dict[str, str]]:
    """By variable, where its traffic would go; and for each that cannot be set safely, the reason."""
    upstreams = {name: variables[name] for name in (*_VENDORS, *_ONLY_IF_SET) if variables.get(name)}
    withheld = {}
    try:
        dotenv, in_dotenv = _nearest_dotenv(directory)
    except CommandError as error:  # It may set any of them. Only a command that may read it itself is stopped, later.
        return upstreams, dict.fromkeys(_VENDORS, f"we {error}")
    for name in (each for each in _VENDORS if each not in upstreams):
        older = _OLDER_NAMES.get(name, name)
        if older in upstreams:
            upstreams[name] = upstreams[older]
        elif stated := next((each for each in (name, older) if in_dotenv.get(each)), None):
            # Ours would win over the file's. Whether the program reads it, and so whose key it sends, is not known.
            withheld[name] = f"{dotenv} sets {stated}; export that, and its traffic gets blocks"
        elif name == "OPENAI_BASE_URL" and "AZURE_OPENAI_ENDPOINT" in upstreams:
            withheld[name] = "OpenAI's Node SDK would prefer it to AZURE_OPENAI_ENDPOINT; export it if you use both"
        else:
            upstreams[name] = _VENDORS[name]
    return upstreams, withheld


def _mind_projects_proxy(start: Start) -> None:
    """The program may go out through a company proxy that `.env` names, or may not read that file."""
    dotenv, stated = _nearest_dotenv(start.directory)
    if first_of(stated, PROXY_VARIABLES) and not first_of(start.variables, PROXY_VARIABLES):
        start.leave_alone(f"{dotenv} names a proxy that is not exported, and the program may need it")


def _nearest_dotenv(directory: Path) -> tuple[Path | None, dict[str, Any]]:
    for folder in (directory, *directory.parents):
        if variables := read(folder / ".env"):
            return folder / ".env", variables
    return None, {}
