"""SWE-agent and mini-swe-agent."""

from injectors.clients.profile import Client

CLIENT = Client(
    name="SWE-agent",
    notes=(
        r"<returncode[>\s]",
        r"Tool call error:\n",
        "Please always provide EXACTLY ONE",
        "The last command <command>",
        "Your output was not formatted correctly",
    ),
    result_trailers=(r"[\[(](?:[Cc]urrent (?:working )?directory|Open file): ", r"bash-\$$"),
    failure_openings=(
        "your proposed edit has introduced new syntax error",
        "your (?:bash )?command contained syntax errors",
        "there was an error during command",
    ),
)
