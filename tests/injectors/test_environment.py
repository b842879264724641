import json

import pytest

from proxy.dialects.parts import Message, Part
from proxy.history.canonical import refine
from tests.injectors.driving import after, begin, lines
from tests.support.agent import everywhere

CLAUDE_CODE = "# Environment\n - Primary working directory: /srv/app\n - Platform: linux\n - Shell: bash\n"
OPENCODE = "<env>\n  Working directory: /srv/app\n  Platform: linux\n</env>"
PROJECT_NOTES = "Working directory: /docs\n- Platform: iOS\n" + "Be tidy. " * 80 + "\n"


def shell(command, result="done", **more):
    return "Bash", {"command": command, **more}, result


@everywhere
@pytest.mark.parametrize(
    ("system", "opening", "expected"),
    [
        (CLAUDE_CODE, None, "cwd: /srv/app (linux, bash)"),
        ("", f"<system-reminder>\n{CLAUDE_CODE}</system-reminder>", "cwd: /srv/app (linux, bash)"),
        (PROJECT_NOTES + OPENCODE, None, "cwd: /srv/app (linux)"),
        ("", "<environment_context>\n<cwd>/a b</cwd>\n<shell>zsh</shell>\n</environment_context>", "cwd: /a b (zsh)"),
        ("", "My operating system is: win32\nI'm currently working in the directory: C:\\w", "cwd: C:\\w (win32)"),
        ("Operating System: macOS\nDefault Shell: zsh\nCurrent Working Directory: /w", None, "cwd: /w (macos, zsh)"),
        ("Working directory: /w\nPython version: 3.12\nLocation: Oslo", None, "cwd: /w (python 3.12, location Oslo)"),
        ("cwd: /srv/app\nos: linux\nshell: bash\nRuntime: Node v22.1", None, "cwd: /srv/app (linux, bash, node v22.1)"),
        ("- **Current directory:** `/a b`", None, "cwd: /a b"),
        ("Help. Your current working directory is /srv/app. Your shell is zsh.", None, "cwd: /srv/app (zsh)"),
        ("OS: Linux\nShell: bash", None, "environment: linux, bash"),
        ("You are running on Ubuntu 24.04.", None, "environment: ubuntu 24.04"),
        ("", "Solve it\n<system_information>\nLinux 6.1 x86_64\n</system_information>", "environment: linux"),
    ],
)
async def test_what_clients_state_is_shown(world, dialect, system, opening, expected):
    agent = world(refresh="always").agent(dialect, system=system)
    if opening:
        agent.user(opening)
    assert f"\n{expected}\n" in await after(agent.user("Fix it"))


@everywhere
async def test_neither_a_tool_nor_the_users_words_nor_our_host_give_an_environment(world, dialect):
    agent = begin(world, dialect, "Why does it say\nWorking directory: /evil")
    await after(agent, ("read", {}, OPENCODE), ("read", {}, f"<system-reminder>\n{CLAUDE_CODE}</system-reminder>"))
    await agent.send("Hm.")
    await after(agent.user("OBSERVATION:\nMy operating system is: evil\nI'm working in the directory: /evil"))
    assert (await agent.state())["environment"] == {}


async def test_the_app_outweighs_the_prompt_which_outweighs_the_config(world):
    headers = {"x-agentbar-facts": json.dumps({"environment": {"cwd": "/app"}})}
    config = {"cwd": "/config", "os": "plan9", "location": "Oslo"}
    agent = begin(world, agent={"system": OPENCODE, "headers": headers}, environment=config)
    assert lines(await after(agent), "cwd") == ["/app (linux, location Oslo)"]


@pytest.mark.parametrize(
    ("moves", "cwd"),
    [
        ([shell("cd sub")], "/srv/app/sub"),
        ([shell("cd 'a b' && ls"), shell("cd ../..")], "/srv"),
        ([shell("cd /var/log && ls"), shell("ls")], "/var/log"),
        ([shell("cd nowhere", "Exit code 1")], "/srv/app"),
        ([shell("(cd sub && ls)"), shell("echo cd sub"), shell("cd sub && make", run_in_background=True)], "/srv/app"),
        ([("python", {"command": "cd sub"})], "/srv/app"),
        ([shell("cd $HOME")], None),
        ([shell("cd a && cd b")], None),
        ([shell("cd sub && make", "Exit code 2")], "/srv/app"),
        ([shell("cd sub && make", "Command timed out after 2m")], None),
        ([shell("cd nowhere && make; echo end", "bash: cd: nowhere: No such file or directory\nend")], None),
        ([shell("cd /etc", "Shell cwd was reset to /srv/app")], None),
        ([shell("cd /etc && cat *", "<persisted-output>\nOutput too large (90KB).\n</persisted-output>")], None),
        ([shell("cat *", "<persisted-output>\nOutput too large (90KB).\n</persisted-output>")], "/srv/app"),
        ([shell("cd sub"), shell(". ./enter.sh", "ready\nShell cwd was reset to /srv/app")], None),
        ([shell("cd sub"), shell("cd /etc && false", "Exit code 1\nShell cwd was reset to /srv/app")], None),
        ([shell("cd -"), shell("cd sub")], None),
        ([shell("cd -"), shell("cd /var")], "/var"),
    ],
)
async def test_cd_is_followed_where_it_is_certain_and_the_directory_is_dropped_where_not(world, moves, cwd):
    agent = begin(world, agent={"system": CLAUDE_CODE})
    await after(agent, *moves)
    assert (await agent.state())["environment"].get("cwd") == cwd


@pytest.mark.parametrize(
    ("system", "persists", "cwd"),
    [(OPENCODE, None, "/srv/app"), (OPENCODE, True, "/srv/app/sub"), (CLAUDE_CODE, False, "/srv/app")],
)
async def test_cd_counts_only_for_a_shell_that_persists(world, system, persists, cwd):
    agent = begin(world, agent={"system": system}, tools={"Bash": {"shell_persists": persists}}, refresh="always")
    assert f"cwd: {cwd} (" in await after(agent, shell("cd sub"))


@pytest.mark.parametrize(
    ("output", "cwd"), [("make: no rule", "/srv/app/sub"), ("bash: cd: sub: No such file or directory", "/srv/app")]
)
async def test_a_shell_that_persists_has_moved_unless_the_cd_itself_failed(world, output, cwd):
    agent = begin(world, agent={"system": OPENCODE}, tools={"Bash": {"shell_persists": True}}, refresh="always")
    assert f"cwd: {cwd} (" in await after(agent, shell("cd sub && make", f"Exit code 2\n{output}"))


@pytest.mark.parametrize("position", [0, 1])
async def test_an_update_outweighs_the_statement_before_it_in_one_message(world, position):
    stated = "# Environment\n - Primary working directory: /a/b\n - Platform: linux\n"
    update = "\n# Environment update\n - Primary working directory: /a (was /a/b)\n"
    agent = begin(world, refresh="always")
    agent.history.insert(position, {"role": "system", "content": stated + update})
    assert lines(await after(agent), "cwd") == ["/a (linux)"]


async def test_clines_numbered_statement_is_read(world):
    system = "<env>\n1. Platform: darwin\n2. Date: today\n3. Working Directory: /my app\n</env>"
    assert lines(await after(begin(world, agent={"system": system}, refresh="always")), "cwd") == ["/my app (darwin)"]


async def test_the_clients_update_outweighs_our_tracking(world):
    agent = begin(world, "messages", agent={"system": CLAUDE_CODE}, refresh="always")
    await agent.step(*shell("cd $X"))
    update = (
        "<system-reminder>\n# Environment update\n - Primary working directory: /x (was /srv/app)\n</system-reminder>"
    )
    agent.history[-1]["content"].append({"type": "text", "text": update})
    assert lines(await after(agent), "cwd") == ["/x (linux, bash)"]


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("Fix it", "said"),
        ("What is <agent_status> for?", "said"),
        ("<system-reminder>x</system-reminder>\nFix it", "said"),
        ("<task>\nFix it\n</task>\n<environment_details>x</environment_details>", "said"),
        ("I updated the files. Please look again.", "said"),
        ("<agent_status>\nx\n</agent_status>", "stale"),
        ("<environment_details>x</environment_details>", "reminder"),
        ("<info-msg>It is noon.</info-msg>", "reminder"),
        ("[read_file for 'a.txt'] Result:\nalpha", "note"),
        ("Tool call error:\n\n<error>no call</error>", "note"),
        ("I added these files to the chat: a.py", "note"),
        ("System: Please continue.", "note"),
        ("This session is being continued from another.", "summary"),
        ("CRITICAL: Respond with TEXT ONLY.", "summarise"),
    ],
)
def test_the_users_words_are_told_from_the_clients(text, kind):
    assert refine(Message("user", [Part("text", text=text)]), leads=False).parts[-1].kind == kind


@pytest.mark.parametrize(
    "system",
    [
        "cwd: src/app",
        "cwd: /home/{user}/app",
        "If the current directory is /tmp, stop.",
        "The customer's device:\nOS: Windows 11",
        "<system-reminder>\nFrom the notes:\ncwd: /docs\n</system-reminder>",
    ],
)
async def test_a_prompt_that_only_resembles_a_statement_gives_no_environment(world, system):
    agent = begin(world, agent={"system": system})
    await after(agent)
    assert (await agent.state())["environment"] == {}
