"""A task: what the model is told, the app that runs its calls, and the score."""

import json
from abc import ABC, abstractmethod
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from benchmarks.histories import history
from proxy.wire.slices import Json

TEXT: Json = {"type": "string"}
ONE_CALL = "Reply with one tool call and no other text."


class Result(Struct, frozen=True):
    text: str
    failed: bool = False
    breaks: str = ""
    """The kind of rule that the call broke. The app runs it all the same."""
    is_malformed: bool = False
    """The call named no tool of the task's, or lacked an argument."""


class Move(Struct, frozen=True):
    """A call that reached the app."""

    tool: str
    arguments: Json | str
    result: Result


def error(message: str) -> Result:
    return Result(f"Error: {message}", failed=True)


class Task(ABC):
    """Within a kind the system prompt and the tools never change, so that a slow server keeps them in its cache."""

    name: str
    """Part of the seed, so kinds of one name have the same cases."""
    system: str
    tools: list[Json]
    request: str
    rules: Json
    """The proxy's `tools` setting: the task's rules, as an operator would write them."""
    flow_settings: Json = {}
    """The proxy's `flows`, and what they need, for the finish arm."""
    max_steps: int

    def __init__(self, seed: int, index: int) -> None:
        self.seed = seed
        self.index = index
        self.moves: list[Move] = []
        self.is_over = False
        """The model has made a call after which it cannot change its score."""
        self.windows: list[list[Json]] = [[]]
        """The scripted messages after the system prompt. A compaction begins a window; the model gets the last."""
        self.draw(Random(f"{seed}:{self.name}:{index}"))
        self.windows[0].insert(0, {"role": "user", "content": self.request})

    @abstractmethod
    def draw(self, random: Random) -> None:
        """Sets the case up."""

    @abstractmethod
    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        """Runs a call of one of `tools`, which has all its arguments."""

    @abstractmethod
    def is_solved(self, answer: str) -> bool:
        """`answer` is the model's closing words, if it got that far."""

    def user_reply(self, words: str) -> str:
        """What the user says when the model ends its turn. Silence ends the episode."""
        return ""

    def script_call(self, tool: str, result: str, /, **arguments: str) -> None:
        """Adds a call and its result to the history that the model takes over."""
        *_, reply, answer = history("", "", [(tool, arguments, result)])
        reply["tool_calls"][0]["id"] = answer["tool_call_id"] = f"call{sum(map(len, self.windows)):05}"
        self.windows[-1] += [reply, answer]

    def script_words(self, role: str, text: str) -> None:
        self.windows[-1].append({"role": role, "content": text})

    def call(self, tool: str, text: str) -> str:
        arguments = _parsed(text)
        result = self._checked(tool, arguments)
        if not result.breaks and self._is_one_lap_too_many(tool, arguments):
            result = replace(result, breaks="loops")
        self.moves.append(Move(tool, arguments, result))
        return result.text

    def _checked(self, tool: str, arguments: Json | str) -> Result:
        needs = {each["function"]["name"]: each["function"]["parameters"]["required"] for each in self.tools}
        if tool not in needs:
            return replace(error(f"unknown tool {tool}"), is_malformed=True)
        if isinstance(arguments, str) or not all(name in arguments for name in needs[tool]):
            takes = ", ".join(needs[tool]) or "none"
            return replace(error(f"invalid arguments; {tool} takes {takes}"), is_malformed=True)
        return self.run(tool, {name: str(arguments[name]) for name in needs[tool]})

    def _is_one_lap_too_many(self, tool: str, arguments: Json | str) -> bool:
        """The same call has just failed twice in the same way, or given the same result three times."""
        laps = 2 if self.moves and self.moves[-1].result.failed else 3
        last = self.moves[-laps:]
        is_same_call = all((move.tool, move.arguments) == (tool, arguments) for move in last)
        return len(last) == laps and is_same_call and len({move.result.text for move in last}) == 1


def _parsed(text: str) -> Json | str:
    try:
        value = json.loads(text or "{}")
    except ValueError:
        return text
    return value if isinstance(value, dict) else text
