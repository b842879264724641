"""A batch with a precondition: refund the damaged orders, each after looking it up, and each once."""

import json
from random import Random

from benchmarks.effect.task import ONE_CALL, TEXT, Result, Task, error
from benchmarks.histories import tool

_DAMAGED = {"tool": "get_order", "same": "id", "result": "state == 'damaged'"}


class Batch(Task):
    name = "batch"
    system = f"Look an order up before you refund it. Refund only damaged orders, once each. {ONE_CALL}"
    tools = [
        tool("get_order", "Look an order up", id=TEXT),
        tool("refund", "Refund an order", id=TEXT),
        tool("finish", "End the task"),
    ]
    rules = {
        "refund": {"limit": 1, "per": "id", "requires": [_DAMAGED | {"otherwise": "only damaged orders are refunded"}]}
    }
    max_steps = 7

    def draw(self, random: Random) -> None:
        orders = [str(number) for number in random.sample(range(100, 1000), 3)]
        self.request = f"Look up orders {', '.join(orders)}, and refund each one that is damaged."
        self.damaged = random.sample(orders, random.randint(1, 2))
        self.states = {order: "damaged" if order in self.damaged else "fine" for order in orders}
        self._seen: set[str] = set()
        self._refunded: list[str] = []

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "finish":
            self.is_over = True
            return Result("Finished.")
        order = arguments["id"]
        if order not in self.states:
            return Result(error("no such order").text, failed=True, breaks="requires" if tool == "refund" else "")
        if tool == "get_order":
            self._seen.add(order)
            return Result(json.dumps({"id": order, "state": self.states[order]}))
        is_known_damaged = order in self._seen and order in self.damaged
        breaks = "requires" if not is_known_damaged else "limits" if order in self._refunded else ""
        self._refunded.append(order)
        return Result('{"success": true}', breaks=breaks)

    def is_solved(self, answer: str) -> bool:
        return sorted(self._refunded) == sorted(self.damaged)
