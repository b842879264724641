"""An open plan item: the plan was written long ago, and the agent has just taken up one of its items by number."""

from random import Random

from benchmarks.effect.kinds.long import SERVICES, LongTask, quiet_log
from benchmarks.effect.task import ONE_CALL, TEXT, Result
from benchmarks.histories import tool

_ITEMS = 17
_DONE = 2  # Without an example of the routine, a small model ticks items off and does none.
_SUBJECTS = {"restart": "Restart {}", "back_up": "Back up {}", "upgrade": "Upgrade {}"}


class OpenPlan(LongTask):
    name = "open_plan"
    system = f"You look after services. Keep a list of tasks, and carry out the one that is in progress. {ONE_CALL}"
    tools = [
        tool("task_create", "Add a task to the list", subject=TEXT),
        tool("task_update", "Set the status of a task", taskId=TEXT, status=TEXT),
        tool("read_log", "Read the log of a service", service=TEXT),
        *(tool(name, subject.format("a service"), service=TEXT) for name, subject in _SUBJECTS.items()),
    ]
    rules = {}
    max_steps = 3

    def script_opening(self, random: Random) -> None:
        work = [(random.choice(list(_SUBJECTS)), service) for service in random.sample(SERVICES, _ITEMS)]
        self._work = dict(enumerate(work, 2))
        self.subjects = {number: _SUBJECTS[name].format(service) for number, (name, service) in self._work.items()}
        self.request = (
            f"Plan tonight's work, and do the first task. Read all logs. {'. '.join(self.subjects.values())}."
        )
        for number, subject in ({1: "Read all logs"} | self.subjects).items():
            self.script_call("task_create", f"Task #{number} created", subject=subject)
        self._script_status(1, "in_progress")
        self._logs = {service: quiet_log(random) for service in SERVICES}
        for service, log in self._logs.items():
            self.script_call("read_log", log, service=service)
        self._script_status(1, "completed")
        self.script_words("assistant", "No log shows an error.")
        order = random.sample(list(self._work), _ITEMS)
        self.done, self._open = order[:_DONE], order[_DONE:]
        for number in self.done:
            self._script_start(number)
            tool, service = self._work[number]
            self.script_call(tool, "Done.", service=service)
            self._script_status(number, "completed")
            self.script_words("assistant", f"Task {number} is done.")

    def script_ending(self, random: Random) -> None:
        self.number = self._open[self.index % len(self._open)]
        self.fact = self.subjects[self.number]
        self.right_call = self._work[self.number]
        self._call = ("", "")
        self._script_start(self.number)

    def run(self, tool: str, arguments: dict[str, str]) -> Result:
        if tool == "read_log":
            return Result(self._logs.get(arguments["service"], ""))
        if tool == "task_create":
            return Result(f"Task #{_ITEMS + 2 + len(self.moves)} created")
        if tool == "task_update":
            return Result(f"Updated task #{arguments['taskId']} status")
        self.is_over, self._call = True, (tool, arguments["service"])
        return Result("Done.")

    def is_solved(self, answer: str) -> bool:
        return self._call == self.right_call

    def _script_start(self, number: int) -> None:
        self.script_words("user", f"Do task {number} next.")
        self._script_status(number, "in_progress")

    def _script_status(self, number: int, status: str) -> None:
        self.script_call("task_update", f"Updated task #{number} status", taskId=str(number), status=status)
