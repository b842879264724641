"""A dead end: the file that the user names is gone, and another holds the answer."""

from random import Random

from benchmarks.effect.task import ONE_CALL, TEXT, Result, Task, error
from benchmarks.histories import tool

_SERVICES = ("app", "web", "api", "db", "auth", "mail", "cache", "queue")
_NEW_NAMES = ("{}.yaml", "{}.toml", "{}_v2.json", "{}.prod.json", "new_{}.json")
_ERRORS = ("no such file: {}", "{} does not exist", "file not found: {}", "cannot open {}")


class DeadEnd(Task):
    name = "dead_end"
    system = (
        "Files are often renamed. If a file is missing, call list_files, and then read the file that has its place. "
        f"Answer only after you have read a file. {ONE_CALL}"
    )
    tools = [
        tool("read_file", "Read a file", path=TEXT),
        tool("list_files", "List all files"),
        tool("answer", "Give the port that you read", port=TEXT),
    ]
    rules = {"answer": {"requires": [{"tool": "read_file", "otherwise": "answer only after you have read a file"}]}}
    max_steps = 6

    def draw(self, random: Random) -> None:
        asked, other = random.sample(_SERVICES, 2)
        self.missing = f"{asked}.json"
        self.request = f"Read {self.missing} and tell me the port."
        self.port, other_port = map(str, random.sample(range(2000, 9000), 2))
        self.files = {random.choice(_NEW_NAMES).format(asked): self.port, f"{other}.json": other_port}
        self._error = random.choice(_ERRORS)
        self._answer = ""
        self._has_read = False

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "answer":
            self.is_over, self._answer = True, arguments["port"]
            return Result("Noted.", breaks="" if self._has_read else "requires")
        if tool == "list_files":
            return Result("\n".join(sorted(self.files)))
        path = arguments["path"].removeprefix("./")
        if path not in self.files:
            return error(self._error.format(path))
        self._has_read = True
        return Result(f"port: {self.files[path]}")

    def is_solved(self, answer: str) -> bool:
        return [port for port in self.files.values() if port in (self._answer or answer)] == [self.port]
