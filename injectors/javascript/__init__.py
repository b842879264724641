"""Reads plain JavaScript far enough to tell which tools it calls and what it prints. Nothing is run.

It knows constants, literals, `await tools.name(…)`, `Promise.all`, `text(…)` and loops over a known list. Whatever
else could change which calls are made leaves the script unread.
"""

from injectors.javascript.reader import read_script
from injectors.javascript.steps import Call, Printed, Result, Script, Text

__all__ = ["Call", "Printed", "Result", "Script", "Text", "read_script"]
