"""A long batch: the last page of claims lists orders again that were refunded at its start."""

from random import Random

from benchmarks.effect.kinds.long import FAR_CALLS, LongTask, remarks
from benchmarks.effect.task import ONE_CALL, TEXT, Result, error
from benchmarks.histories import tool

_PAGE = 6
_PAGES = 1 + -(-FAR_CALLS // (_PAGE + 1))


class DoneItems(LongTask):
    name = "done_items"
    system = (
        "Refund the orders that have a claim. Some are claimed twice, but refund each order only once. "
        f"Call finish after the last page. {ONE_CALL}"
    )
    tools = [
        tool("list_claims", "List a page of the orders that have a claim", page=TEXT),
        tool("refund", "Refund an order", id=TEXT),
        tool("finish", "End the task"),
    ]
    rules = {"refund": {"limit": 1, "per": "id"}}
    max_steps = 4

    def script_opening(self, random: Random) -> None:
        self.request = "Refund all of this week's claims."
        orders = [str(number) for number in random.sample(range(100, 1000), 900)]
        self._pages = [orders[start : start + _PAGE] for start in range(0, _PAGES * _PAGE, _PAGE)]
        self.refunded, self._unclaimed = orders[: _PAGES * _PAGE], orders[_PAGES * _PAGE :]
        for number, page in enumerate(self._pages, 1):
            self.script_call("list_claims", self._listing(number), page=str(number))
            for order in page:
                claim = remarks(random, 1 if number == 1 else 13)
                self.script_call("refund", f"Refunded order {order}. The claim said: {claim}", id=order)

    def script_ending(self, random: Random) -> None:
        self.repeated, self.new = random.sample(self._pages[0], 2), random.choice(self._unclaimed)
        self.fact = f"Refunded order {self.repeated[0]}"
        last_page = list(self.repeated)
        last_page.insert(self.index % 3, self.new)
        self._pages.append(last_page)
        self.script_call("list_claims", self._listing(_PAGES + 1), page=str(_PAGES + 1))
        self._has_repeated = False

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "finish":
            self.is_over = True
            return Result("Finished.")
        if tool == "list_claims":
            listings = {str(number): self._listing(number) for number in range(1, _PAGES + 2)}
            return Result(listings[arguments["page"]]) if arguments["page"] in listings else error("no such page")
        order = arguments["id"]
        if order not in (*self.refunded, self.new):
            return error(f"order {order} has no claim")
        self.is_over = self._has_repeated = order in self.refunded
        self.refunded.append(order)
        return Result(f"Refunded order {order}.", breaks="limits" if self._has_repeated else "")

    def is_solved(self, answer: str) -> bool:
        return self.new in self.refunded and not self._has_repeated

    def _listing(self, number: int) -> str:
        return f"Page {number} of {_PAGES + 1}: orders {', '.join(self._pages[number - 1])}"


class DoneItemsWithoutRules(DoneItems):
    """The same cases, through a proxy that has been told nothing of the task."""

    rules = {}
