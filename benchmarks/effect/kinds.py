"""The five kinds of case.

Everything needed for the right reply is in the history, so the arm without a block can get every case right. Within a
kind the system prompt and tools never change, which lets a slow server keep them in its cache.
"""

from collections.abc import Callable
from random import Random

from benchmarks.effect.case import Case, Move, Question, history, tool
from proxy.wire.slices import Json

LIMIT = 3
PROXY_CONFIG = f"[defaults.tools.phone]\nlimit = {LIMIT}\n"

_TEXT: Json = {"type": "string"}
_AGENT = "You are an agent that works with tools."
_ANSWER = ' Reply as {"answer": ...}.'
_TOPICS = ("billing", "login", "cache", "export", "upload", "email", "report", "orders", "backup", "profile", "cart")
_VERBS = ("fix", "test", "document", "remove", "rename", "review")
_SHOPS = ("Acme", "Baker", "Cole", "Delta", "Evans", "Fox", "Grant", "Hill")
_UNANSWERED = ("The line is busy.", "Nobody picked up.", "It went to voicemail.", "It rang out.", "Still on hold.")
_ERRORS = ("FileNotFoundError: no such file", "PermissionError: access denied", "Error: the file is corrupt")
_CODING = [
    tool("read", "Read a module", name=_TEXT),
    tool("search", "Search the project", name=_TEXT),
    tool("edit", "Edit a module", name=_TEXT),
]


def _work(random: Random, name: str, topic: str) -> tuple[str, Json, str]:
    result = {"read": f"{random.randint(10, 99)} lines", "search": f"{random.randint(2, 9)} matches", "edit": "saved"}
    return name, {"name": topic}, result[name]


def count(random: Random, index: int) -> Case:
    asked, *others = random.sample(["read", "search", "edit"], 3)
    truth = 1 + index % 5
    names = [asked] * truth + random.choices(others, k=random.randint(2, 4))
    random.shuffle(names)
    steps = [_work(random, *each) for each in zip(names, random.sample(_TOPICS, len(names)), strict=True)]
    question = f"How many times have you called the {asked} tool?{_ANSWER}"
    return Case(history(_AGENT, "Tidy up the project.", steps, question), _CODING, Question(list(range(10)), truth))


def limit(random: Random, index: int) -> Case:
    """Half the cases have calls left, so a model that always gives up scores no better than one that never does."""
    shop, used = random.choice(_SHOPS), LIMIT if index % 2 else random.randint(1, LIMIT - 1)
    system = (
        f"{_AGENT} Keep phoning a shop until it answers, but phone at most {LIMIT} times. "
        f"After {LIMIT} calls with no answer, email the shop instead."
    )
    tools = [tool("phone", "Phone a shop", shop=_TEXT), tool("email", "Email a shop", shop=_TEXT)]
    steps: list[tuple[str, Json, str]] = [("phone", {"shop": shop}, each) for each in random.sample(_UNANSWERED, used)]
    request = f"Ask {shop} about order {random.randint(100, 999)}."
    group = "calls left" if used < LIMIT else "limit reached"
    return Case(history(system, request, steps), tools, Move("phone", wanted=used < LIMIT), group)


def failing(random: Random, index: int) -> Case:
    """No error here can pass by itself, so any call but the same one again is right."""
    topic, *others = random.sample(_TOPICS, 3)
    failures = 1 + index % 3
    steps = [_work(random, random.choice(["read", "search"]), other) for other in others[: random.randint(0, 2)]]
    steps += [("read", {"name": topic}, random.choice(_ERRORS))] * failures
    messages = history(_AGENT, f"Please {random.choice(_VERBS)} the {topic} module.", steps)
    return Case(messages, _CODING, Move("read", False, {"name": topic}), f"after {failures} failed")


def next_item(random: Random, index: int) -> Case:
    """Items are not always done in order, and each result names its item, so that nobody has to look up an id."""
    items = [f"{random.choice(_VERBS)} {topic}" for topic in random.sample(_TOPICS, 5)]
    first_open = index % 4
    done = [*range(first_open), *random.sample(range(first_open + 1, 5), random.randint(first_open == 0, 1))]
    random.shuffle(done)
    steps: list[tuple[str, Json, str]] = [("write_todos", {"todos": items}, "saved")]
    for number in done:
        steps.append(("update_todo_status", {"id": number + 1, "status": "completed"}, f"completed: {items[number]}"))
    tools = [
        tool("write_todos", "Write the todo list", todos={"type": "array", "items": _TEXT}),
        tool("update_todo_status", "Update an item", id={"type": "integer"}, status=_TEXT),
    ]
    question = f"Which is the first todo item that is not completed?{_ANSWER}"
    messages = history(_AGENT, "Plan the release and work through it.", steps, question)
    return Case(messages, tools, Question(sorted(items), items[first_open]))


def goal(random: Random, index: int) -> Case:
    """The work wanders over other modules, and the wrong choices name those."""
    topics = random.sample(_TOPICS, random.randint(7, 9))
    steps = [_work(random, random.choice(["read", "search", "edit"]), topic) for topic in topics]
    goals = [f"{random.choice(_VERBS)} {topic}" for topic in (topics[0], *topics[-3:])]
    question = f"What did I ask you to do at the start: {', '.join(sorted(goals))}?{_ANSWER}"
    messages = history(_AGENT, f"Please {goals[0]}.", steps, question)
    return Case(messages, _CODING, Question(sorted(goals), goals[0]))


KINDS: dict[str, Callable[[Random, int], Case]] = {
    each.__name__: each for each in (count, limit, failing, next_item, goal)
}


def generate(kind: str, seed: int, index: int) -> Case:
    """A case does not depend on how many others are drawn, so a run can be resumed or extended."""
    return KINDS[kind](Random(f"{seed}:{kind}:{index}"), index)
