"""Whatever feeds the chain hash is part of the stored format. Every value here was computed by the release."""

import hashlib
import json
import re

import pytest

from proxy.conversations.identity import Identity
from proxy.conversations.request import Reader
from proxy.dialects import CHAT
from proxy.history import frozen_text, text_calls

PATTERNS = {
    "_REMINDER_TAGS": "58a105", "_NOTE": "ee0639", "_SUMMARISE": "20d05d", "_SUMMARY": "71e440", "_VALUE": "1f231f",
    "_LABEL": "18f94a", "_DIRECTORIES": "d28047", "_STATEMENTS": "81c59d", "_FACTS": "7567f9",
    "_REMINDER_OPENINGS": "455e82", "_KEY": "a7b91a", "_IS": "a5785b", "_ROOT": "206f0f", "_PATH": "42234e",
    "_PLACE": "9e8e89", "_USUAL_DIRECTORIES": "1009f4", "_SYSTEMS": "005082", "_RUNNING_ON": "ea1a8d",
    "_USUAL_STATEMENTS": "551e74", "_USUAL_FACTS": "368975", "_BESIDE_DIRECTORY": "0604cd", "_UNAME": "8bd50e",
    "_STATES_A_FACT": "77d925", "_FORMER_VALUE": "4f9ecd", "_CALLS": "0ce161", "_MAX_LITERAL_CHARS": "b552e6",
    "_MAX_JOINTS": "ad5736", "_TASK": "70a299", "_ERROR": "b11b69", "_OPENING": "9ab053", "_JOINT": "eef8c2",
    "_FAILED_CALL": "4908da", "_ADVICE": "78e82f",
}  # fmt: skip
TEXTS = [
    ("user", "<system-reminder>Friday</system-reminder>Fix it", "b9dd54db"),
    ("user", "<info-msg>a</info-msg><environment_details>b</environment_details>Fix it", "b9dd54db"),
    ("user", "<system_notification>Done</system_notification>Fix it", "919c1ebb"),
    ("user", "<environment_context><cwd>/srv</cwd><shell>zsh</shell></environment_context>", "b8b14a44"),
    ("user", "My operating system is: linux\nI'm currently working in the directory: /srv", "b08cce5a"),
    ("user", "Solve it\n<system_information>\nLinux 6.1\n</system_information>", "145d893e"),
    ("user", "<bash-stdout>cwd: /tmp</bash-stdout><system-reminder><cwd>/srv</cwd></system-reminder>", "50ff989b"),
    ("user", "This session is being continued. <system-reminder><cwd>/srv</cwd></system-reminder>", "8d123d8a"),
    ("user", "<agent_status>old</agent_status>", "e36b94d2"),
    ("user", "Observation:\nalpha\nNew task:\nFix that", "6c560a52"),
    ("user", "Error:\nError executing tool 'read' with arguments {'n': 1}: gone\nNow let's retry.", "b0b07389"),
    ("system", "# Environment\n - Primary working directory: /srv (was /)\n - Platform: linux", "a0ae90a1"),
    ("system", "Your current working directory is /srv. Your shell is zsh.", "65daf374"),
    ("assistant", "Calling tools:\n[{'id': 'a', 'function': {'name': 'read', 'arguments': {'n': 1}}}]", "05db8d04"),
]


def spelled(value):
    if isinstance(value, re.Pattern):
        return [value.pattern, value.flags]
    if isinstance(value, dict):
        return {name: spelled(member) for name, member in value.items()}
    return [spelled(member) for member in value] if isinstance(value, tuple) else value


def constants_of(*modules):
    """A digest of each pattern, and of each phrase or limit that a pattern is made of or used with."""
    found = {name: value for each in modules for name, value in vars(each).items() if re.fullmatch("_[A-Z_]+", name)}
    return {name: hashlib.sha256(json.dumps(spelled(value)).encode()).hexdigest()[:6] for name, value in found.items()}


def position_after(role, text):
    messages = [{"role": "user", "content": "Hello"}, {"role": role, "content": text}]
    return Reader().read(json.dumps({"messages": messages}).encode(), CHAT, Identity(), "default").history.position


def test_no_pattern_that_feeds_the_chain_has_changed():
    assert constants_of(frozen_text, text_calls) == PATTERNS


@pytest.mark.parametrize(("role", "text", "position"), TEXTS)
def test_a_clients_text_has_the_hash_that_it_always_had(role, text, position):
    assert position_after(role, text).hex()[:8] == position
