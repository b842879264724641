"""Works out the arguments and variables with which a command sends its model traffic through the proxy."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from proxy.launch.clients import LAUNCHES
from proxy.launch.start import ANTHROPIC, GOOGLE, OPENAI, Launch, Machine, Start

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
)
_OLDER_NAMES = {"OPENAI_BASE_URL": "OPENAI_API_BASE", "ANTHROPIC_BASE_URL": "ANTHROPIC_API_BASE"}
_PACKAGE_RUNNERS = ("npx", "bunx", "pnpx")
_VERSION = re.compile(r"(?<=.)@.*")


class Pointed(NamedTuple):
    command: list[str]
    variables: dict[str, str]
    notes: list[str]
    resume: list[str]
    """The command that goes on with the conversation `{id}`; empty for a program that we do not know."""


def point(command: list[str], variables: Mapping[str, str], directory: Path, home: Path, machine: Machine) -> Pointed:
    launch, length = _client_of(command)
    upstreams, withheld = _upstreams(variables, directory, machine)
    start = Start(
        arguments=command[length:],
        variables=dict(variables),
        upstreams=upstreams,
        directory=directory,
        home=home,
        machine=machine,
    )
    if launch:
        launch.prepare(start)
    start.variables |= {name: machine.through(url) for name, url in start.upstreams.items()}
    _keep_loopback_direct(start.variables)
    left = [f"{name} is left alone, since {why}" for name, why in withheld.items() if name not in start.upstreams]
    resume = [*command[:length], *launch.resume.split()] if launch else []
    return Pointed([*command[:length], *start.arguments], start.variables, [*start.notes, *left], resume)


def _client_of(command: list[str]) -> tuple[Launch | None, int]:
    """The client that a command starts, and how many of its words name it."""
    program = Path(command[0]).name
    if program not in _PACKAGE_RUNNERS:
        return next((each for each in LAUNCHES if each.command == program), None), 1
    for at, word in enumerate(command[1:], 1):
        if not word.startswith("-") and command[at - 1] not in ("-p", "--package"):
            name = _VERSION.sub("", word)
            return next((each for each in LAUNCHES if name in (each.command, *each.packages)), None), at + 1
    return None, 1


def _upstreams(
    variables: Mapping[str, str], directory: Path, machine: Machine
) -> tuple[dict[str, str], dict[str, str]]:
    """By variable, where its traffic would go; and for each that cannot be set safely, the reason."""
    upstreams = {name: variables[name] for name in (*_VENDORS, *_ONLY_IF_SET) if variables.get(name)}
    withheld = {}
    dotenv, in_dotenv = _nearest_dotenv(directory, machine)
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


def _nearest_dotenv(directory: Path, machine: Machine) -> tuple[Path | None, dict[str, Any]]:
    for folder in (directory, *directory.parents):
        if variables := machine.read(folder / ".env"):
            return folder / ".env", variables
    return None, {}


def _keep_loopback_direct(variables: dict[str, str]) -> None:
    """A company's HTTP proxy cannot reach our ports. We go through it in the client's place."""
    if any(value and name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name, value in variables.items()):
        earlier = variables.get("no_proxy") or variables.get("NO_PROXY")
        for name in ("no_proxy", "NO_PROXY"):
            if (hosts := variables.get(name) or earlier) != "*":
                variables[name] = f"{hosts},127.0.0.1" if hosts else "127.0.0.1"
