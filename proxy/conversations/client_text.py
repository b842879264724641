"""Tells the user's words from what a client writes in the user's role, and reads the environment from the latter."""

import re

from injectors.block import CLOSE, OPEN
from proxy.dialects.parts import Kind

# Clients add, change and drop these from one request to the next, so they are no part of a history's identity.
_REMINDER_TAGS = ("system-reminder", "environment_context", "environment_details")
_NOTE = re.compile(
    r"<(?:local-command-\w+|command-(?:name|message)|bash-(?:input|stdout|stderr)|ide_\w+|user_instructions"
    r"|user_shell_command|turn_aborted|task-notification|subagent_notification|skill|tool_response|tool_result"
    r"|function_results|returncode|system_reminder|reminder)[>\s]"
    r"|# AGENTS\.md instructions|\[Request interrupted by user|Caveat: The messages below|Tool loaded\.$"
    r"|Tool call error:\n|Please always provide EXACTLY ONE|The last command <command>|Base directory for this skill:"
    r"|Stop hook feedback:|Validation feedback:\n|\[ERROR\] You did not use a tool"
    r"|Continue if you have next steps|Continue from where you left off\.$|(?:Observation|OBSERVATION): ?"
    r"|EXECUTION RESULT of \[|\[\w+(?: for [^\n]{0,200})?\] Result:"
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
_STATEMENTS = {
    "cwd": rf"(?:<cwd>|- Primary working directory:|^ *Working directory:|working in the directory:){_VALUE}"
    r"|# Current (?:Working|Workspace) Directory \(([^\n]{1,300}?)\) Files",
    "os": rf"(?:^ *(?:- )?Platform:|My operating system is:){_VALUE}|<system_information>\s*(\w+)",
    "shell": rf"(?:<shell>|^ *- Shell:){_VALUE}",
}
_FACTS = {name: re.compile(pattern, re.M) for name, pattern in _STATEMENTS.items()}
_STATES_A_FACT = ("orking directory:", "<cwd>", "in the directory:", "Directory (", "<system_information>")
_FORMER_VALUE = re.compile(r" \(was .*")


def classify(text: str) -> tuple[Kind, str]:
    """What a text in the user's role is, and its words without the client's reminders."""
    if is_block(text):
        return "stale", ""
    if not (words := without_reminders(text)):
        return "reminder", ""
    if _SUMMARISE.match(words):
        return "summarise", words
    if _SUMMARY.match(words):
        return "summary", words
    introduces_setting = "My operating system is:" in words and "working in the directory:" in words
    return "note" if introduces_setting or _NOTE.match(words) else "said", words


def is_block(text: str) -> bool:
    if OPEN not in text[:200]:
        return False
    text = text.strip()
    return text.startswith(OPEN) and text.find(CLOSE) == len(text) - len(CLOSE)


def without_reminders(text: str) -> str:
    for tag in _REMINDER_TAGS if "</" in text else ():
        opening, closing = f"<{tag}>", f"</{tag}>"
        if opening in text:
            *closed, rest = text.split(closing)
            text = (
                "".join(piece.partition(opening)[0] if opening in piece else piece + closing for piece in closed) + rest
            )
    return text.strip()


def stated_environment(text: str) -> dict[str, str]:
    if not any(phrase in text for phrase in _STATES_A_FACT):
        return {}
    found = {name: pattern.search(text) for name, pattern in _FACTS.items()}
    facts = {name: _FORMER_VALUE.sub("", match[match.lastindex or 0]).strip() for name, match in found.items() if match}
    return {name: value.lower() if name == "os" else value for name, value in facts.items() if value != "unknown"}


def environment_beside_request(text: str, words: str) -> dict[str, str]:
    """What the client states in a message that also holds the user's `words`, which may say anything."""
    _, tag, rest = words.partition("<system_information>")
    start = text.find(words)
    around = text[:start] + text[start + len(words) :] if start >= 0 else ""
    return stated_environment(around) or stated_environment(tag + rest[:100].partition("</")[0])


def persistent_shell(text: str) -> str:
    """The tool in which the client that wrote `text` keeps its directory."""
    return "Bash" if "- Primary working directory:" in text else ""
