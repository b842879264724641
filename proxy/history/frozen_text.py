"""The patterns that decide what of a text reaches the chain hash: reminders, stale blocks and the environment.

Frozen: they are part of the stored format, and a test pins each. One more tag here would give every live history that
holds it another hash, and cost it its prefix. What we learn of a client goes into that client's own file.
"""

import re
from collections.abc import Iterable, Iterator

from injectors.block import CLOSE, OPEN

# Clients add, change and drop these from one request to the next, so they are no part of a history's identity.
_REMINDER_TAGS = ("system-reminder", "environment_context", "environment_details", "info-msg")
# The three that follow are what format 1 knew of clients' texts. Here they only keep the environment from being read.
_NOTE = re.compile(
    r"<(?:local-command-\w+|command-(?:name|message)|bash-(?:input|stdout|stderr)|ide_\w+|user_instructions"
    r"|user_shell_command|turn_aborted|task-notification|subagent_notification|skill|tool_response|tool_result"
    r"|function_results|returncode|system_reminder|reminder|session_context)[>\s]"
    r"|# AGENTS\.md instructions|\[Request interrupted by user|Caveat: The messages below|Tool loaded\.$"
    r"|Tool call error:\n|Please always provide EXACTLY ONE|The last command <command>|Base directory for this skill:"
    r"|Stop hook feedback:|Validation feedback:\n|\[ERROR\] You did not use a tool"
    r"|Continue if you have next steps|Continue from where you left off\.$|(?:Observation|OBSERVATION): ?"
    r"|EXECUTION RESULT of \[|\[\w+(?: for [^\n]{0,200})?\] Result:"
    r"|System: (?:Please continue|Potential loop detected)|Please continue working on the task on whatever approach"
    r"|I (?:have \*)?added these files to the chat|Here are summaries of some files|I updated the files\.$"
    r"|I committed the changes with git hash|# Fix any errors below|# \d+ SEARCH/REPLACE blocks? failed"
    r"|Your output was not formatted correctly"
)
_SUMMARISE = re.compile(
    r"CRITICAL: Respond with TEXT ONLY|You are performing a CONTEXT CHECKPOINT COMPACTION"
    r"|Your task is to create a detailed summary of the conversation|Provide a detailed prompt for continuing our"
)
_SUMMARY = re.compile(
    r"This session is being continued|Another language model started|<state_snapshot>|\[CONTEXT (?:COMPACTION|SUMMARY)"
    r"|(?:Here is a s|S)ummary of (?:the )?(?:previous |earlier )?conversation(?: to date| so far)?:"
)
_VALUE = r"[ \t]*([^\n<]{1,300})"
_LABEL = r"^ {0,4}(?:- )?"
# The surest first: a project's own instructions, which share the prompt, may name a working directory too.
_DIRECTORIES = (
    re.compile(
        rf"(?:<cwd>|- Primary working directory:|<env>\s{{0,8}}Working directory:|working in the directory:){_VALUE}"
    ),
    re.compile(r"# Current (?:Working|Workspace) Directory \(([^\n]{1,300}?)\) Files"),
    re.compile(rf"{_LABEL}(?:Current (?:[Ww]orking|Workspace)|Working) [Dd]irectory:(?= *(?:[/~]|\w:)){_VALUE}", re.M),
)
_STATEMENTS = {
    "os": rf"(?:{_LABEL}(?:Platform|Operating [Ss]ystem|OS):|My operating system is:){_VALUE}",
    "shell": rf"(?:<shell>|{_LABEL}(?:Default )?Shell:){_VALUE}",
    "python": rf"{_LABEL}Python(?: version)?: *(\d[\w.]{{0,20}})",
    "node": rf"{_LABEL}Node(?:\.js)?(?: version)?: *(v?\d[\w.]{{0,20}})",
    "location": rf"{_LABEL}Location:{_VALUE}",
}
_FACTS = {name: re.compile(pattern, re.M) for name, pattern in _STATEMENTS.items()}
# How apps word it in a system prompt. A client's reminder may quote any file, so it is not read for these.
_REMINDER_OPENINGS = tuple(f"<{tag}>" for tag in _REMINDER_TAGS)
_KEY = r"^ {0,4}(?:[-*] )?\**"
_IS = r"\**[:=]\** {0,4}"
_ROOT = r"(?:/|[a-z]:[\\/])"
_PATH = rf"""[`'"]?((?<=[`'"]){_ROOT}[^\n`'"]{{0,300}}(?=[`'"])|{_ROOT}[^\s`'"<{{$]{{0,300}}+(?![<{{$]))[`'"]?"""
_PLACE = r"(?:(?:current )?working|current) (?:directory|dir)"
_USUAL_DIRECTORIES = (
    re.compile(rf"{_KEY}(?:cwd|pwd|workdir|{_PLACE.replace(' ', '[ _]')}){_IS}{_PATH}\.?[ \r]*(?:$|\()", re.I | re.M),
    re.compile(
        rf"(?:^|(?<=[.!] )|(?<=- ))(?:(?:(?:your|the) )?(?:{_PLACE}|cwd) is|you are (?:currently )?working in"
        rf"(?: the directory)?):? {_PATH}",
        re.I | re.M,
    ),
)
_SYSTEMS = r"(?:linux|ubuntu|debian|alpine|fedora|mac ?os|darwin|windows|win32|freebsd)\b(?: \d+(?:\.\d+)*)?"
_RUNNING_ON = re.compile(rf"(?:^|(?<=\. ))You are running on ((?i:{_SYSTEMS}))", re.M)
_USUAL_STATEMENTS = {
    "os": rf"(?:{_KEY}(?:os|operating[ _]system|platform){_IS}|\b(?:your|the) (?:os|operating system) is "
    rf"|\byou are running on )`?({_SYSTEMS})",
    "shell": rf"(?:{_KEY}(?:default )?shell{_IS}|\b(?:your|the) (?:default )?shell is )`?"
    r"((?:/[\w/]{1,40}/)?(?:bash|zsh|sh|fish|dash|powershell|pwsh|cmd))\b",
    **{
        name: rf"(?:{_KEY}(?:{word}(?:[ _]version)?{_IS}|runtime{_IS}{word} )|\b(?:your|the) {word} version is )`?"
        r"(v?\d+(?:\.\d+){0,2})(?![\w+]|\.\d)"
        for name, word in (("python", "python"), ("node", r"node(?:\.?js)?"))
    },
}
_USUAL_FACTS = {name: re.compile(pattern, re.I | re.M) for name, pattern in _USUAL_STATEMENTS.items()}
_BESIDE_DIRECTORY = 500  # Further off, a `Platform:` is about something else.
_UNAME = re.compile(r"<system_information>\s{0,8}(\w{1,40})")
_STATES_A_FACT = ("irectory:", "<cwd>", "Directory (", "<system_information>")
_FORMER_VALUE = re.compile(r" \(was .*")


def environment_in_user_text(text: str, words: str) -> dict[str, str]:
    """What a client states of its environment in the user's role. `words` is `text` without its reminders."""
    if not words:
        return stated_environment(text)
    if _SUMMARISE.match(words) or _SUMMARY.match(words):
        return {}
    introduces_setting = "My operating system is:" in words and "working in the directory:" in words
    if introduces_setting or _NOTE.match(words):
        # A note can be a tool's output, which must not set anything.
        return stated_environment(text) if "My operating system is:" in words and words[0] != "<" else {}
    return _environment_beside_request(text, words)


def is_block(text: str) -> bool:
    if OPEN not in text[:200]:
        return False
    text = text.strip()
    return text.startswith(OPEN) and text.find(CLOSE) == len(text) - len(CLOSE)


def without_reminders(text: str) -> str:
    for tag in _REMINDER_TAGS if "<" in text else ():
        opening, closing = f"<{tag}>", f"</{tag}>"
        if opening in text:
            *closed, rest = text.split(closing)
            text = (
                "".join(piece.partition(opening)[0] if opening in piece else piece + closing for piece in closed) + rest
            )
    return text.strip()


def stated_environment(text: str) -> dict[str, str]:
    """The directory, system and versions that a prompt or a reminder states. None in a note, which can be output."""
    if not text or _NOTE.match(opening := text.lstrip()):
        return {}
    is_prompt = not opening.startswith(_REMINDER_OPENINGS)
    found = _in_clients_words(text, is_prompt)
    if not found and is_prompt:
        found = _in_usual_words(text)
    facts = {name: _FORMER_VALUE.sub("", match[1]).strip() for name, match in found.items()}
    if "cwd" in facts and found["cwd"].re in _USUAL_DIRECTORIES and not facts["cwd"].endswith("/.."):
        facts["cwd"] = facts["cwd"].rstrip(".,;")
    return {name: value.lower() if name == "os" else value for name, value in facts.items() if value != "unknown"}


def _in_clients_words(text: str, is_prompt: bool) -> dict[str, re.Match[str]]:
    if not any(phrase in text for phrase in _STATES_A_FACT):
        return {}
    if directory := _first(_DIRECTORIES, text, 0, len(text)):
        usual = _beside(directory, _USUAL_FACTS) if is_prompt else {}
        return {"cwd": directory} | usual | _beside(directory, _FACTS)
    return {"os": system} if (system := _UNAME.search(text)) else {}


def _in_usual_words(text: str) -> dict[str, re.Match[str]]:
    lowered = text.replace("\u0130", "i").lower()  # The one letter that would grow, and shift every offset.
    # Patterns that ignore case are slow, so they see only the lines that could match.
    for phrase in ("cwd", "pwd", "dir", "working in"):
        for start, end in _lines_with(phrase, text, lowered):
            if directory := _first(_USUAL_DIRECTORIES, text, start, end):
                return {"cwd": directory} | _beside(directory, _USUAL_FACTS)
    if "running on" in text and (system := _RUNNING_ON.search(text)):
        return _beside(system, _USUAL_FACTS) | {"os": system}
    # An `OS:` with no shell beside it may be a customer's.
    for start, end in _lines_with("shell", text, lowered):
        if shell := _USUAL_FACTS["shell"].search(text, start, end):
            return near if "os" in (near := _beside(shell, _USUAL_FACTS)) else {}
    return {}


def _lines_with(phrase: str, text: str, lowered: str) -> Iterator[tuple[int, int]]:
    end = 0
    while (found := lowered.find(phrase, end)) >= 0:
        end = text.find("\n", found) % (len(text) + 1)
        yield text.rfind("\n", 0, found) + 1, end


def _first(patterns: Iterable[re.Pattern[str]], text: str, start: int, end: int) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(text, start, end) for pattern in patterns)), None)


def _beside(anchor: re.Match[str], patterns: dict[str, re.Pattern[str]]) -> dict[str, re.Match[str]]:
    before, after = max(0, anchor.start() - _BESIDE_DIRECTORY), anchor.end() + _BESIDE_DIRECTORY
    found = {}
    for name, pattern in patterns.items():
        if near := [match for match in pattern.finditer(anchor.string, before, after + 300) if match.start() < after]:
            found[name] = min(near, key=lambda match: abs(match.start() - anchor.start()))
    return found


def _environment_beside_request(text: str, words: str) -> dict[str, str]:
    """What the client states in a message that also holds the user's `words`, which may say anything."""
    _, tag, rest = words.partition("<system_information>")
    start = text.find(words)
    around = text[:start] + text[start + len(words) :] if start >= 0 else ""
    return stated_environment(around) or stated_environment(tag + rest[:100].partition("</")[0])


def persistent_shell(text: str) -> str:
    """The tool in which the client that wrote `text` keeps its directory."""
    return "Bash" if "- Primary working directory:" in text else ""
