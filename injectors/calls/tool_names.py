"""What a tool's name says of what it does, as `get_order` and `write_file` do."""

import re
from functools import lru_cache

_MAX_CHARS = 128
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LOOKING = frozenset(
    "get find look lookup search list fetch read query retrieve view show describe load track poll wait check inspect "
    "status details info grep glob ls".split()
)
_SEARCHING = frozenset("search find list grep glob ls query lookup retrieve".split())
_EDITING = frozenset("edit editor multiedit write patch replace insert".split())
_ACTING = _EDITING | frozenset(
    "diff set update change create add delete remove send submit issue pay and or in out".split()
)
_EDITING_A_FILE = frozenset("create save append update modify overwrite delete remove move".split())
_NO_EDIT = frozenset("read get view list show preview stdin todo todos".split())
_NO_FILES = frozenset("http api request query vault secret memory".split())
_READING_FILES = re.compile(
    r"read|view|cat|(?:\w+ )?(?:read|view|open) (?:text |many |multiple )?files?|(?:file|fs) read"
)
_CHECKING = re.compile(r"tests?|build|compile|lint|check|typecheck")
_VERIFYING = frozenset("check verify validate authenticate authorize authorise auth login is has can".split())
_SHELL = re.compile(r"bash|shell|terminal|command", re.I)
_WAITING = re.compile(r"(?:^|[_.-])(?:wait|sleep)|Wait|Sleep")
_POLLING = re.compile(r"stdin|output|wait|poll", re.I)
_AGENT = re.compile(r"task|(?:spawn_|run_?|sub)?agent", re.I)
_AGENT_REPORTS = (("wait", "agent"), ("read", "agent"))
_ASKING = re.compile(r"(?<![a-z])ask(?![a-z])|question|human|clarif|(?<!t)ask_?user|user_?input", re.I)
_INSTRUCTING = re.compile(r"\b(?:skills?|instructions|guidelines|plan mode|fetch rules)\b")


class ToolName:
    def __init__(self, name: str) -> None:
        self.words = tuple(word.lower() for word in _WORD.findall(name.rpartition("__")[2]))
        words = set(self.words)
        self.is_lookup = _is_lookup(self.words)
        self.searches = self.is_lookup and bool(words & _SEARCHING)
        """It searches or lists, so it can come back with nothing."""
        edits = words & _EDITING or {"apply", "diff"} <= words or ("file" in words and words & _EDITING_A_FILE)
        self.edits = bool(edits) and not words & _NO_EDIT
        self.has_file_paths = "file" in words or not words & _NO_FILES
        """The `path` of `http_patch` or `vault_write` is of another kind."""
        self.reads_files = bool(_READING_FILES.fullmatch(" ".join(self.words)))
        self.checks = not words & _ACTING and any(map(_CHECKING.fullmatch, self.words[-1:]))
        self.verifies = bool(words & _VERIFYING) and not words & _ACTING
        """Its answer is a yes or a no."""
        self.is_shell = bool(_SHELL.search(name))
        self.waits = bool(_WAITING.search(name))
        self.polls = bool(_POLLING.search(name))
        self.starts_an_agent = bool(_AGENT.fullmatch(name if name.startswith("mcp__") else name.rpartition("__")[2]))
        self.hears_from_an_agent = self.starts_an_agent or self.words in _AGENT_REPORTS
        self.asks_a_person = bool(_ASKING.search(name))
        self.gives_instructions = bool(_INSTRUCTING.search(" ".join(self.words)))


def read_name(tool: str) -> ToolName:
    return _read(tool[:_MAX_CHARS])


_read = lru_cache(maxsize=256)(ToolName)


def _is_lookup(words: tuple[str, ...]) -> bool:
    """The first verb decides: `get_issue` looks, and `update_status` does not. Nor does `check_out`."""
    verb = next((word for word in words if word in _LOOKING or word in _ACTING), "")
    if verb == "check" and {"in", "out"}.intersection(words):
        return False
    return verb in _LOOKING and not {"and", "or"}.intersection(words)
