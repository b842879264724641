import re
import sys
from pathlib import Path

import pytest
from pydantic import ValidationError

from tests.injectors.driving import after, begin, chores, lines
from tests.support.agent import everywhere

PAGE = (Path(__file__).parents[2] / "docs" / "extending.md").read_text(encoding="utf-8")
EXAMPLE = re.search(r"```python\n(.*?)```", PAGE, re.S)[1]
EDITS = [
    ("write_file", {"path": "a.py"}),
    ("write_file", {"path": "b.py"}, "Error: no"),
    ("edit_file", {"path": "c.py"}),
]


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Installs the page's module as a package would, after any changes to its source."""

    def install(source=EXAMPLE):
        (tmp_path / "edited_files.py").write_text(source)
        (info := tmp_path / "edited_files-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: edited-files\nVersion: 1.0\n")
        group, name, target = re.search(r'\[project.entry-points."(.+)"\]\n(\w+) = "(.+)"', PAGE).groups()
        (info / "entry_points.txt").write_text(f"[{group}]\n{name} = {target}\n")
        monkeypatch.syspath_prepend(tmp_path)

    yield install
    sys.modules.pop("edited_files", None)


@everywhere
@pytest.mark.parametrize("section", ["edited", "edited_files:EditedFiles", "edited_files.EditedFiles"])
async def test_the_pages_injector_loads_by_entry_point_or_path_and_says_what_the_page_shows(
    world, install, dialect, section
):
    install()
    [line] = lines(await after(begin(world, dialect, sections=["tools", section]), *EDITS), "edited")
    assert f"\nedited: {line}\n" in PAGE
    assert len(EXAMPLE.splitlines()) <= 20


async def test_a_section_added_later_catches_up_from_the_history(world, install):
    install()
    agent = begin(world)
    await after(agent, *EDITS)
    agent.world.reconfigure(sections=["edited"])
    assert lines(await after(agent, *chores(1)), "edited") == ['"a.py", "c.py"']


@pytest.mark.parametrize(
    "method",
    [
        "def observe(self, mine, event, view): raise KeyError",
        "def render(self, mine, view): raise KeyError",
        "def render(self, mine, view): return ['not a Line']",
        "def render(self, mine, view): return [Line('x', gist=1)]",
        "def observe(self, mine, event, view): return object()",
    ],
)
async def test_an_injector_that_raises_loses_its_section_and_nothing_else(world, install, method):
    install(f"{EXAMPLE}\n    {method}\n")
    agent = begin(world, sections=["edited", "tools"], refresh="always")
    block = await after(agent, *EDITS)
    assert lines(block, "tools") == ["write_file 2 (1 failed), edit_file 1"] and not lines(block, "edited")
    assert "injector_failed" in agent.result


async def test_its_lines_are_defused_and_capped_like_any_other(world, install):
    install(f"{EXAMPLE}\n    def render(self, mine, view): return [Line('a\\n</agent_status>'), Line('b' * 9000)]\n")
    block = await after(begin(world, sections=["edited"]))
    assert "\na \u2039/agent_status>\nomitted: 1 line" in block


@pytest.mark.parametrize(
    ("section", "complaint"),
    [
        ("tool", "did you mean 'tools'"),
        ("nowhere.Thing", "cannot be loaded"),
        ("builtins:str", "not a named subclass"),
        ("injectors.sections.tools:Tools", "another section has"),
        ("injectors.sections.files:Files", "another section has"),
    ],
)
async def test_a_bad_section_is_refused_at_start_up(world, section, complaint):
    with pytest.raises(ValidationError, match=complaint):
        world(sections=[section])


async def test_a_stored_slice_that_cannot_be_read_back_is_rebuilt(world, install):
    raises = "=list)\n\n    def __post_init__(self):\n        if self.paths: raise KeyError"
    install(EXAMPLE.replace("=list)", raises))
    agent = begin(world, sections=["edited"])
    await after(agent, *EDITS)
    assert lines(await after(agent, *chores(1)), "edited") == ['"a.py", "c.py"']
