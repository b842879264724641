"""Takes off the programs that only start another, such as `timeout 60`, `uv run` and `docker compose exec web`."""

import re
from functools import lru_cache

Words = tuple[str, ...]

_MAX_WRAPPERS = 6
_MAX_NAME_CHARS = 200
_PYTHON = re.compile(r"python[\d.]*|pypy(?:3(?:\.\d+)?)?|py")
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_UV = "--with --python -p --extra --group --package --project --directory --env-file --from"
_DOCKER = "-e --env -w --workdir -u --user -v --volume --name --network -p --platform --entrypoint -f --file --profile"
# Each wrapper's options that take a value, and how many words of its own come before the command.
_WRAPPERS: dict[str, tuple[str, int]] = {
    "timeout": ("-s -k --signal", 1),
    "gtimeout": ("-s -k", 1),
    "env": ("-u -C", 0),
    "sudo": ("-u -g -D", 0),
    "nice": ("-n", 0),
    "uv run": (_UV, 0),
    "uvx": (_UV, 0),
    "npx": ("-p --package", 0),
    "conda run": ("-n -p --name", 0),
    "micromamba run": ("-n -p --name", 0),
    "dotenv": ("-e -f", 0),
    "dotenv run": ("", 0),
    "direnv exec": ("", 1),
    "nix develop": ("", 0),
    "kubectl exec": ("", 0),
    "coverage run": ("--source --rcfile", 0),
    **dict.fromkeys(("docker exec", "docker run", "podman exec", "podman run"), (_DOCKER, 1)),
    **dict.fromkeys(("docker-compose exec", "docker-compose run"), (_DOCKER, 1)),
    **dict.fromkeys(("time", "nohup", "exec", "stdbuf", "xvfb-run", "cross-env", "bunx", "pnpx", "corepack"), ("", 0)),
    **dict.fromkeys(("poetry run", "pipenv run", "pipx run", "bundle exec", "mise exec", "mise x", "bun x"), ("", 0)),
    **dict.fromkeys(("npm exec", "pnpm exec", "pnpm dlx", "yarn exec", "yarn dlx"), ("", 0)),
    **dict.fromkeys(("rtk", "rtk proxy", "rtk test", "rtk err", "rtk summary", "chronic", "unbuffer"), ("", 0)),
}
_OPTIONS_FIRST = {
    "git": "-C -c --git-dir --work-tree --namespace --config-env",
    "uv": _UV,
    "poetry": "-C -P --directory --project",
    "kubectl": "-n --namespace --context",
}
_MAY_WRAP = frozenset((*_OPTIONS_FIRST, *(name.split()[0] for name in _WRAPPERS)))


def program_of(words: Words) -> str:
    return _program(words[0][-_MAX_NAME_CHARS:]) if words else ""


@lru_cache(maxsize=512)
def _program(path: str) -> str:
    return re.sub(r"\.(?:exe|cmd|bat)$|(?<=\w)@.*", "", path.replace("\\", "/").rpartition("/")[2])


def unwrapped(words: Words) -> Words:
    for _ in range(_MAX_WRAPPERS):
        if words[:2] == ("docker", "compose"):
            words = ("docker-compose", *_past_options(words[2:], _DOCKER))
        if (program := program_of(words)) not in _MAY_WRAP and not _PYTHON.fullmatch(program):
            break
        if program in _OPTIONS_FIRST:
            words = (program, *_past_options(words[1:], _OPTIONS_FIRST[program]))
        if _PYTHON.fullmatch(program):
            if len(words) > 1 and re.match(r"-m\w", words[1]):
                words = (program, "-m", words[1][2:], *words[2:])
            if not (rest := _past_options(words[1:], "-W -X")) or "-c" in words[1 : -len(rest)]:
                return ("python",)
            if "-m" not in words[1 : -len(rest)] and program_of(rest) not in ("manage.py", "runtests.py"):
                return ("python", *rest)
            words = rest
        elif (name := " ".join((program, *words[1:2]))) in _WRAPPERS or (name := program) in _WRAPPERS:
            valued, own = _WRAPPERS[name]
            rest = words[len(name.split()) :]
            is_marked = program in ("mise", "kubectl") and "--" in rest
            words = rest[rest.index("--") + 1 :] if is_marked else _past_options(rest, valued)
            words = words[own:]
        else:
            break
    return words


def _past_options(words: Words, valued: str) -> Words:
    at = 0
    while at < len(words) and (words[at].startswith("-") or _ASSIGNMENT.match(words[at])):
        at += 2 if words[at] in valued.split() else 1
    return words[at:]
