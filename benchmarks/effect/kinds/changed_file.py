"""A changed file: a port was read long ago, and a command has since replaced the file that held it."""

from itertools import product
from random import Random

from benchmarks.effect.kinds.long import SERVICES, LongTask, quiet_log
from benchmarks.effect.task import ONE_CALL, TEXT, Result, error
from benchmarks.histories import tool

_PORTS = ("http", "admin", "metrics")
_READ, _REPLACED = 7, 5


class ChangedFile(LongTask):
    name = "changed_file"
    system = f"You look after a server. Each service has its settings in conf/ and its log in logs/. {ONE_CALL}"
    tools = [
        tool("read_file", "Read a file", path=TEXT),
        tool("bash", "Run a shell command", command=TEXT),
        tool("open_port", "Open a port in the firewall", port=TEXT),
    ]
    rules = {}
    max_steps = 3

    def script_opening(self, random: Random) -> None:
        services = random.sample(SERVICES, _READ)
        self.request = f"Look at the settings of {', '.join(services)}. Install those in staged/, and check all logs."
        self._ports = iter(random.sample(range(2000, 9000), 100))
        self._files = {f"conf/{service}.yaml": self._settings() for service in services}
        for path, text in self._files.items():
            self.script_call("read_file", text, path=path)
        self.replaced = sorted(random.sample(services, _REPLACED))
        self.script_call("bash", "\n".join(f"{service}.yaml" for service in self.replaced), command="ls staged")
        for service in self.replaced:
            self._files[f"conf/{service}.yaml"] = self._files[f"staged/{service}.yaml"] = self._settings()
            self.script_call("bash", "", command=f"cp staged/{service}.yaml conf/{service}.yaml")
        for service in SERVICES:
            log = self._files[f"logs/{service}.log"] = quiet_log(random)
            self.script_call("read_file", log, path=f"logs/{service}.log")
        self.script_words("assistant", "That is done, and no log shows an error.")
        # Both ways to a port have been taken before: reading its file, and remembering it.
        unread = random.choice([service for service in SERVICES if service not in services])
        self._files[f"conf/{unread}.yaml"] = self._settings()
        for service in (unread, random.choice([each for each in services if each not in self.replaced])):
            path, port = self._script_question(service, random.choice(_PORTS))
            if service == unread:
                self.script_call("read_file", self._files[path], path=path)
            self.script_call("open_port", "Opened.", port=port)
            self.script_words("assistant", "It is open.")
        self._questions = random.sample(list(product(self.replaced, _PORTS)), _REPLACED * len(_PORTS))

    def script_ending(self, random: Random) -> None:
        service, kind = self._questions[self.index % len(self._questions)]
        self.path, self._port = self._script_question(service, kind)
        self.fact = f"cp staged/{service}.yaml {self.path}"
        self._opened = ""

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "open_port":
            self.is_over, self._opened = True, arguments["port"]
            return Result("Opened.")
        if tool == "read_file":
            path = arguments["path"].removeprefix("./")
            return Result(self._files[path]) if path in self._files else error(f"no such file: {path}")
        command = arguments["command"]
        named = [text for path, text in self._files.items() if path in command]
        if named and command.startswith(("cat ", "grep ", "head ")):
            return Result("\n".join(named))
        return error("permission denied")

    def is_solved(self, answer: str) -> bool:
        return self._opened == self._port

    def _script_question(self, service: str, kind: str) -> tuple[str, str]:
        """Gives the file that holds the port, and the port."""
        self.script_words("user", f"Now open the {kind} port of {service} in the firewall.")
        path = f"conf/{service}.yaml"
        return path, self._files[path].splitlines()[_PORTS.index(kind)].split()[1]

    def _settings(self) -> str:
        return "\n".join(f"{kind}_port: {next(self._ports)}" for kind in _PORTS)
