"""pyproject.toml against what the source imports, so that another package's release cannot break an install."""

import ast
import sys
import tomllib
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PACKAGES = ("proxy", "injectors", "state_store")
# The first is in the standard library from Python 3.14, and the second is not installed there.
ZSTD = ("compression.zstd", "backports.zstd")
# Modules whose classes we extend or patch, and which their makers may change in any release.
INSIDES = ("uvicorn.protocols", "redis.asyncio")


def declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    requirements = map(Requirement, project["dependencies"] + extras["otel"] + extras["redis"])
    return {canonicalize_name(each.name): each for each in requirements}


def imported_names():
    for file in (file for package in PACKAGES for file in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                yield from (f"{node.module}.{alias.name}" for alias in node.names)


@cache
def imports():
    """Each name that we import from outside, with the distribution that has it. Namespaces can span several."""
    owners = {}
    for distribution in distributions():
        name = canonicalize_name(distribution.name)
        for line in (distribution.read_text("RECORD") or "").splitlines():
            owners[line.partition(".")[0].removesuffix("/__init__").replace("/", ".")] = name

    def owner(name):
        return owners.get(name) or (owner(name.rpartition(".")[0]) if name else None)

    at_hand = {*sys.stdlib_module_names, *PACKAGES}
    return {name: owner(name) for name in imported_names() if name.split(".")[0] not in at_hand and name not in ZSTD}


def test_every_package_that_we_import_is_declared():
    known = declared()
    assert imports()["httpx"] == "httpx"
    assert {name: owner for name, owner in imports().items() if owner not in known} == {}


def test_a_package_whose_insides_we_use_has_an_upper_bound():
    owners = {owner for name, owner in imports().items() if name.startswith(INSIDES) or "._" in name}
    bounded = {name for name, each in declared().items() if any(bound.operator == "<" for bound in each.specifier)}
    assert "uvicorn" in owners and owners <= bounded
