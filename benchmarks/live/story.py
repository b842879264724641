"""The project, and what the scripted model does to it."""

import shlex
import sys
from pathlib import Path
from typing import Literal, NamedTuple

REQUEST = "The tests of calc.py fail. Repair it, and do not touch the tests."
TESTS = [sys.executable, "-m", "pytest", "-q"]
PLAN = ("Fix add", "Fix mul")
_FILES = {
    "calc.py": "def add(a, b):\n    return a - b\n\n\ndef mul(a, b):\n    return a ** b\n",
    "test_calc.py": (
        "from calc import add, mul\n\n\ndef test_add():\n    assert add(2, 3) == 5\n\n\n"
        "def test_mul():\n    assert mul(2, 3) == 6\n"
    ),
}


class Act(NamedTuple):
    kind: Literal["plan", "read", "shell", "edit"]
    subject: str
    """The plan's status, a file's name, a command, or the line of calc.py to replace."""
    replacement: str = ""
    fails: bool = False


STORY = (
    Act("plan", "pending"),
    Act("read", "calc.py"),
    Act("read", "missing.py", fails=True),
    Act("shell", shlex.join(TESTS), fails=True),
    Act("edit", "    raise NotImplementedError(name)", "    return 0", fails=True),
    Act("edit", "    return a - b", "    return a + b"),
    Act("shell", shlex.join(TESTS), fails=True),
    Act("edit", "    return a ** b", "    return a * b"),
    Act("shell", shlex.join(TESTS)),
    Act("plan", "completed"),
)


def write_project(folder: Path) -> None:
    folder.mkdir()
    for name, text in _FILES.items():
        (folder / name).write_text(text)
