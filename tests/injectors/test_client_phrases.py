"""Each client's patterns against its own results. The fixtures are model-labelled."""

import pytest

from injectors.clients import ANY_CLIENT, CLIENTS, Phrases, phrases_for
from injectors.results.signs.unfinished import by_running

OWN = {client.name: Phrases([client]) for client in CLIENTS}
OPENINGS = {
    "failure_openings": [
        ("Continue", 'Edit at index 2: string not found in file: "x"'),
        ("Crush", "old_string not found in file. Look again."),
        ("Kimi Code", "Wall time: 0.2 seconds\n<system>ERROR: Tool execution failed.</system>\nboom"),
        ("opencode", "Could not find oldString in the file."),
        ("OpenHands", "[An error occurred during execution.]\n\nNo such session."),
        ("pi", "Could not find the exact text in a.py."),
        ("Google ADK", '{"response_type": "ERROR_HANDLED_BY_REFLECT_AND_RETRY_PLUGIN", "error_type": "KeyError"}'),
        ("OpenAI Agents SDK", "Tool refund not found in agent Triage"),
    ],
    "declined_openings": [
        ("Claude Code", "The user doesn't want to proceed with this tool use."),
        ("Claude Code", "Permission to use Bash with command rm -r x has been denied."),
        ("Cline", "The user denied this operation."),
        ("Codex", "exec command rejected by user"),
        ("Copilot", "The user rejected this tool call."),
        ("Hermes", '{"output": "", "exit_code": -1, "error": "BLOCKED: User denied. Do NOT retry."}'),
        ("opencode", "The user rejected permission to use this specific tool call."),
    ],
    "cancelled_openings": [
        ("Claude Code", "<tool_use_error>Sibling tool call errored</tool_use_error>"),
        ("Codex", "aborted"),
    ],
    "empty_results": [("Claude Code", "No matches found"), ("Crush", "No files found")],
}
GROUPS = [
    ("running_openings", "Claude Code", "Command running in background with ID: b7. Output is in x", "b7"),
    ("running_openings", "Codex", "Chunk ID: 1a\nWall time: 5.0 seconds\nProcess running with session ID 42\n", "42"),
    ("running_openings", "Kimi Code", "task_id: bash-x1\npid: 7\ndescription: make\nstatus: running\n", "bash-x1"),
    ("exit_code_statements", "Copilot", "boom\n<shellId: 5 completed with exit code 1>", "1"),
    ("exit_code_statements", "Crush", "boom\nExit code 2\n\n<cwd>/p</cwd>", "2"),
    ("exit_code_statements", "Kimi Code", "boom\nCommand failed with exit code: 3.", "3"),
    ("exit_code_statements", "Continue", "Error executing tool Bash: Error (exit code 4): boom", "4"),
]


@pytest.mark.parametrize(("field", "client", "text"), [(key, *row) for key, rows in OPENINGS.items() for row in rows])
def test_a_result_is_of_one_kind(field, client, text):
    for phrases in (OWN[client], ANY_CLIENT):
        assert [name for name in OPENINGS if getattr(phrases, name).match(text)] == [field]
        assert not getattr(phrases, field).match(f"notes.md:3: {text}")


@pytest.mark.parametrize(("field", "client", "text", "value"), GROUPS)
def test_a_job_or_an_exit_code_is_read(field, client, text, value):
    for phrases in (OWN[client], ANY_CLIENT):
        pattern = getattr(phrases, field)
        found = pattern.match(text) if field == "running_openings" else pattern.search(text)
        assert found[found.lastindex] == value


@pytest.mark.parametrize(
    ("client", "line", "job"),
    [
        (
            "Claude Code",
            "Command did not complete within its 9s timeout and was moved to the background (ID: b8).",
            "b8",
        ),
        ("Copilot", "<command with shellId: 3 is still running after 30 seconds.>", "3"),
        ("OpenHands", "[The command has no new output after 30 seconds. You may wait longer to see more.]", ""),
    ],
)
def test_a_line_after_the_output_says_that_a_command_runs_on(client, line, job):
    for phrases in (OWN[client], ANY_CLIENT):
        for text in (line, f"tick\n{line}", f"notes.md:3: {line}\n{line}"):
            assert by_running(text, phrases).job == job
        assert not by_running(f"notes.md:3: {line}", phrases)


@pytest.mark.parametrize(
    ("headers", "name"),
    [
        ({"user-agent": "claude-cli/2.0.1 (external, cli)"}, "Claude Code"),
        ({"originator": "codex_cli_rs"}, "Codex"),
        ({"user-agent": "litellm/1.0", "x-title": "OpenHands"}, "OpenHands"),
        ({"user-agent": "OpenAI/Python 2.0", "x-session-id": "s"}, ""),
        ({"user-agent": "opencode/1.0", "originator": "codex_cli_rs"}, ""),
    ],
)
def test_headers_tell_the_client(headers, name):
    assert phrases_for(headers).name == name
