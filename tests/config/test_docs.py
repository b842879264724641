"""Stale docs fail the build."""

import re
import sys
import textwrap
from typing import get_args

import pytest
from pydantic import BaseModel

from proxy import Settings, load_settings
from proxy.config.loading import VARIABLES
from tests.support.servers import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCKS = {
    f"{page.name}:{number}": textwrap.dedent(block)
    for page in PAGES
    for number, block in enumerate(re.findall(r"```toml\n(.*?)```", page.read_text("utf-8"), re.S), 1)
}
REFERENCE = (ROOT / "docs/configuration.md").read_text("utf-8")


def keys_of(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {key for name, field in annotation.model_fields.items() for key in (name, *keys_of(field.annotation))}
    return {key for argument in get_args(annotation) for key in keys_of(argument)}


@pytest.mark.parametrize("place", BLOCKS)
def test_every_toml_block_loads(place, tmp_path, monkeypatch, stack):
    for name in re.findall(r"env:(\w+)", BLOCKS[place]):
        monkeypatch.setenv(name, f"dummy-{name}")
    page = next(each for each in PAGES if place.startswith(f"{each.name}:")).read_text("utf-8")
    for module in re.findall(r'"(\w+):[A-Z]\w+"', re.sub(r"env:|file:", "", BLOCKS[place])):  # A section of its own.
        (tmp_path / f"{module}.py").write_text(re.search(r"```python\n(.*?)```", page, re.S)[1], "utf-8")
        monkeypatch.syspath_prepend(tmp_path)
        stack.callback(sys.modules.pop, module, None)
    (file := tmp_path / "block.toml").write_text(BLOCKS[place], "utf-8")
    assert load_settings(file).model_fields_set


def test_the_reference_names_every_key():
    assert {"retention", "limit", "with_reasoning"} <= keys_of(Settings)
    assert {key for key in keys_of(Settings) if f"`{key}`" not in REFERENCE} == set()


def test_the_reference_names_every_variable():
    assert {name for name in VARIABLES.values() if f"`{name}`" not in REFERENCE} == set()
