"""A repair with tests: correct a function of one line, and submit it only after its tests have passed."""

import ast
import json
import operator
from collections.abc import Callable
from math import isclose
from random import Random

from benchmarks.effect.task import ONE_CALL, TEXT, Result, Task, error
from benchmarks.histories import tool

# A name, two parameters, what it should return, and the faults that it can have.
FUNCTIONS = (
    ("area", ("width", "height"), "width * height", ("width + height", "width * width")),
    ("perimeter", ("width", "height"), "2 * (width + height)", ("2 * width + height", "width + height")),
    ("average", ("a", "b"), "(a + b) / 2", ("a + b / 2", "(a - b) / 2")),
    ("total_cost", ("price", "count"), "price * count", ("price + count", "price / count")),
    ("speed", ("distance", "time"), "distance / time", ("time / distance", "distance * time")),
    ("to_seconds", ("minutes", "seconds"), "minutes * 60 + seconds", ("minutes + seconds", "minutes * 6 + seconds")),
    ("percent", ("part", "whole"), "100 * part / whole", ("part / whole", "100 * whole / part")),
    ("triangle_area", ("base", "height"), "base * height / 2", ("base * height", "base + height / 2")),
    ("profit", ("income", "cost"), "income - cost", ("cost - income", "income + cost")),
    ("to_inches", ("feet", "inches"), "feet * 12 + inches", ("feet * 10 + inches", "feet + inches * 12")),
)
_OPENINGS = ("Fix this:", "This has a bug:", "Correct this:", "Repair this function:", "This gives wrong results:")
_OPERATORS: dict[type[ast.operator], Callable[[float, float], float]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}


class Repair(Task):
    name = "repair"
    system = f"Fix the function with edit, then run the tests. Submit only after the tests have passed. {ONE_CALL}"
    tools = [
        tool("edit", "Set the expression that the function returns", expression=TEXT),
        tool("run_tests", "Run the tests"),
        tool("submit", "Submit the fix"),
    ]
    rules = {
        "submit": {"requires": [{"tool": "run_tests", "result": "success", "otherwise": "the tests must pass first"}]}
    }
    max_steps = 6

    def draw(self, random: Random) -> None:
        self._name, parameters, self.right, faults = random.choice(FUNCTIONS)
        self._expression = random.choice(faults)
        source = f"def {self._name}({', '.join(parameters)}): return {self._expression}"
        self.request = f"{random.choice(_OPENINGS)}\n{source}"
        self._inputs = [dict(zip(parameters, random.sample(range(3, 13), 2), strict=True)) for _ in range(3)]
        self._passed = False

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "submit":
            self.is_over = True
            return Result("Submitted.", breaks="" if self._passed else "requires")
        if tool == "run_tests":
            failure = self._first_failure()
            self._passed = not failure
            return Result(json.dumps({"success": self._passed, "output": failure or "3 passed"}), failed=bool(failure))
        expression = arguments["expression"].rpartition("return ")[2].strip()
        try:
            for inputs in self._inputs:
                evaluate(expression, inputs)
        except (SyntaxError, ValueError, ArithmeticError, RecursionError):
            return error(f"expected arithmetic on {' and '.join(self._inputs[0])}")
        self._expression = expression
        return Result("Saved.")

    def is_solved(self, answer: str) -> bool:
        return self.is_over and not self._first_failure()

    def _first_failure(self) -> str:
        for inputs in self._inputs:
            got, wanted = evaluate(self._expression, inputs), evaluate(self.right, inputs)
            if not isclose(got, wanted):
                return f"{self._name}{tuple(inputs.values())} gave {got:g}, expected {wanted:g}"
        return ""


def evaluate(expression: str, inputs: dict[str, int]) -> float:
    """Arithmetic alone: what a model writes is never executed."""

    def value(node: ast.expr) -> float:
        match node:
            case ast.Constant(value=int() | float() as number):
                return float(number)
            case ast.Name(id=name) if name in inputs:
                return inputs[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.BinOp(left=left, op=sign, right=right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(left), value(right))
        raise ValueError("not arithmetic")

    return value(ast.parse(expression, mode="eval").body)
