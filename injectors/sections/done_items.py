"""`done_items`: in a long batch, the items that were dealt with far back and have just come up again."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import partial

from msgspec import Struct

from injectors.base import Injector, Line, Urgency, View
from injectors.calls import Call, rule_value
from injectors.events import Event, ModelReplied, UserSaid
from injectors.options import ToolOptions
from injectors.results import Result
from injectors.sections.todos.plan_tools import plan_tool_of
from injectors.text import REDACTED, Deferred, as_text, is_secret_name, redact, remember, safe_name

_BATCH_ITEMS = 5
_RECENT_STEPS = 4  # The model still sees what it did this lately.
_MAX_ITEMS = 500
_MAX_SHOWN = 10
_MAX_MESSAGES = 8
_SEARCHED_CHARS = 20_000
_ID_KEY = re.compile(r"(?:^|[_-])(?i:ids?|number|sku|email)$|[a-z](?:Id|ID|Number)$|^(?:to|recipient)$")
_ITEM = re.compile(r"(?![a-zA-Z]+$)\S{3,64}")  # A plain word or a small number would come up by chance.
_TOKEN = re.compile(r"\w+(?:[-.@/]\w+)*")
_RECORD_END = re.compile(r"[;{}\]]|\. |\n(?![ \t]+\"|[ \t]*\})")
_shape = partial(re.compile(r"\d").sub, "0")


class Done(Struct, array_like=True):
    tool: str
    """The last that acted on the item. Empty where we cannot tell whether that took effect."""
    step: int


class Mention(Struct, array_like=True):
    """What one message names of a tool's batch."""

    tool: str
    done: list[str]
    not_yet: list[str]


class Batches(Struct, omit_defaults=True):
    items: dict[str, Done] = {}
    mentions: list[Deferred[list[Mention]]] = []
    """For each message since the model's last turn."""


class DoneItems(Injector[Batches]):
    name = "done_items"
    slice_type = Batches
    observed_events = (ModelReplied, Result, UserSaid)

    def observe(self, mine: Batches, event: Event, view: View) -> Batches:
        if isinstance(event, ModelReplied):
            mine.mentions = []
        elif isinstance(event, Result) and (item := _item_of(event.call, event.tool_options)):
            if event.took_effect:
                remember(mine.items, item, Done(event.call.name[:128], view.step), _MAX_ITEMS)
            elif not (event.outcome == "failed" or event.is_declined or item in mine.items):
                remember(mine.items, item, Done("", view.step), _MAX_ITEMS)
        elif len(mine.items) >= _BATCH_ITEMS and isinstance(event, (Result, UserSaid)):
            mentions = Deferred(partial(_mentions, event.text, mine.items, view.step))
            mine.mentions = [*mine.mentions[1 - _MAX_MESSAGES :], mentions]
        return mine

    def render(self, mine: Batches, view: View) -> list[Line]:
        lines = []
        mentions = [mention for each in mine.mentions for mention in each.value]
        knows_all = not view.partial and len(mine.items) < _MAX_ITEMS
        for tool in dict.fromkeys(mention.tool for mention in mentions):
            done = f"{safe_name(tool)}: already done for {_listed(self.named_again(tool, view), view)}"
            taken = {*mine.items, *view.elsewhere.limited.get(tool, ())}
            new = [item for each in mentions if each.tool == tool for item in each.not_yet if item not in taken]
            spoken = _spoken_of(new, tool, view) if new else []
            new = [item for item in new if item not in spoken]
            text = f"{done}; not yet for {_listed(new, view)}" if new and knows_all else done
            lines.append(Line(text, Urgency.IMPORTANT, quotes=True, plain=done, pointed=True))
        return lines

    @classmethod
    def named_again(cls, tool: str, view: View) -> list[str]:
        """The items that the block says this tool has dealt with."""
        mine = cls.slice_in(view) or Batches()
        mentions = (mention for each in mine.mentions for mention in each.value if mention.tool == tool)
        return [item for mention in mentions for item in mention.done]


def _item_of(call: Call, options: ToolOptions) -> str:
    """What an app's own tool acts on: its `per` value, its one id, or its only argument. Else nothing."""
    tool = call.tool
    if call.script or tool.is_lookup or tool.edits or tool.checks or tool.polls or tool.is_shell:
        return ""
    if "agent" in tool.words or plan_tool_of(call.name, options):
        return ""
    values = call.named_arguments
    if per := options.per:
        values = {per: rule_value(per, call)}
    elif len(values) > 1:
        values = {key: value for key, value in values.items() if _ID_KEY.search(key[-16:])}
    if len(values) != 1 or (call.job and call.stops_a_job):
        return ""
    [(key, value)] = values.items()
    item = str(value) if isinstance(value, (str, int)) and not is_secret_name(key) else ""
    return item if _ITEM.fullmatch(item) and REDACTED not in redact(item) else ""


def named_in(text: str, values: Iterable[str]) -> list[str]:
    """Those of the values that the text holds whole, whatever the case, in its order."""
    text, places = text[:_SEARCHED_CHARS].lower(), {}
    for value in values:
        if value and (word := value.lower()) in text:
            whole = rf"(?<![0-9a-z_])(?<![0-9][-.]){re.escape(word)}(?![0-9a-z_]|[-.@][0-9a-z])"
            if found := re.search(whole, text):
                places[value] = found.start()
    return sorted(places, key=places.__getitem__)


def _mentions(text: str, items: dict[str, Done], step: int) -> list[Mention]:
    named, mentions = named_in(text, items), []
    for tool, size in Counter(each.tool for each in items.values()).items():
        done = [item for item in named if items[item].tool == tool]
        if tool and size >= _BATCH_ITEMS and any(step - items[item].step >= _RECENT_STEPS for item in done):
            mentions.append(Mention(tool, done, [item for item in _listed_beside(done, text) if item not in items]))
    return mentions


def _listed_beside(done: list[str], text: str) -> list[str]:
    """The words that only their digits tell from a done item, in the same list or in a record with the same words.

    An entry that says anything else, such as "on hold", may be one to leave alone.
    """
    shapes = {_shape(item) for item in done}
    places: dict[str, tuple[int, str]] = {}
    headings = 0
    for record in _RECORD_END.split(text[:_SEARCHED_CHARS]):
        tokens = _TOKEN.findall(record)
        found = [index for index, token in enumerate(tokens) if _shape(token) in shapes]
        is_a_list = len(found) > 1 and found == list(range(found[0], len(tokens)))
        if is_a_list and not set(done).isdisjoint(tokens):
            places |= dict.fromkeys(tokens[found[0] :], (headings, record))
        elif found:  # Any later number in a record is an amount or the like.
            places[tokens[found[0]]] = headings, re.sub(r"\d+", "0", " ".join(tokens))
        elif tokens:
            headings += 1
    wanted = {places[item] for item in done if item in places}
    return [word for word, place in places.items() if place in wanted]


def _spoken_of(items: list[str], tool: str, view: View) -> list[str]:
    """Those that the user has named, perhaps to be skipped, or that a call of the tool had among several."""
    said = [event.text for event in view.recent_events() if isinstance(event, UserSaid)]
    calls = (event for event in view.recent_events() if isinstance(event, Call) and event.name == tool)
    lists = (value for call in calls for value in call.named_arguments.values() if isinstance(value, list))
    return [item for text in (*said, *map(as_text, lists)) for item in named_in(text, items)]


def _listed(items: list[str], view: View) -> str:
    items = list(dict.fromkeys(items))
    more = f" and {len(items) - _MAX_SHOWN} more" if len(items) > _MAX_SHOWN else ""
    return ", ".join(view.quote(item, 80) for item in items[:_MAX_SHOWN]) + more
