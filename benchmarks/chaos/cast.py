"""Who takes part in a run."""

import random
import re
from dataclasses import dataclass, replace

TENANTS = ("north", "south")
MARK = re.compile(rb"MARK\d+Z")
BINDING_MODEL = "claude-opus-5-5"
# All are in append mode by default. The first three get their block as a user's turn, and the others inline.
_MODELS = (
    ("messages", BINDING_MODEL),
    ("chat", "gpt-5.6"),
    ("responses", "gpt-5.6"),
    ("chat", "qwen3-coder"),
    ("messages", "glm-4.6"),
)


@dataclass(frozen=True, slots=True)
class Role:
    """One thread of a conversation."""

    mark: str
    tenant: str
    dialect: str
    model: str
    streams: bool
    names: dict[str, str]
    """The headers that name it, if any."""

    @property
    def label(self) -> str:
        name = "/".join(self.names.values()) or "unnamed"
        return f"{self.tenant} {name} ({self.mark}, {self.dialect}, {self.model}{', streamed' * self.streams})"


def cast(seed: int, conversations: int) -> list[Role]:
    dice, roles = random.Random(f"{seed} cast"), list[Role]()
    for number in range(conversations):
        # Neighbours are in different tenants under the same id, so that only the tenant keeps them apart.
        pair, side = divmod(number, len(TENANTS))
        dialect, model = dice.choice(_MODELS)
        first = Role("", TENANTS[side], dialect, model, dice.random() < 0.5, {})
        for names in _thread_names(pair):
            roles.append(replace(first, mark=f"MARK{len(roles)}Z", names=names))
    return roles


def _thread_names(pair: int) -> list[dict[str, str]]:
    if pair % 6 == 0:
        session = {"x-claude-code-session-id": f"session-{pair}"}
        return [session, *(session | {"x-claude-code-agent-id": f"agent-{number}"} for number in (1, 2))]
    return [{"x-conversation-id": f"conversation-{pair}"} if pair % 2 else {}]
