"""Tells the user's words from what a client writes in the user's role. Nothing here reaches the chain hash."""

import re

from proxy.dialects.parts import Kind
from proxy.history.frozen_text import introduces_setting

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


def kind_of(words: str) -> Kind:
    """What a text in the user's role is, given without its reminders."""
    if _SUMMARISE.match(words):
        return "summarise"
    if _SUMMARY.match(words):
        return "summary"
    return "note" if introduces_setting(words) or _NOTE.match(words) else "said"
