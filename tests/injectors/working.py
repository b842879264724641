"""Folds shell commands and edits into a state, with each outcome given rather than read from a client's frame."""

from unittest.mock import patch

from injectors.calls.call import Call
from injectors.events import EnvironmentStated, ModelReplied
from injectors.facts import Facts
from injectors.options import StatusOptions
from injectors.results.result import Result
from injectors.results.signs import Verdict
from injectors.tracker import Tracker
from tests.injectors.driving import lines

EDITS = [
    "sed -i s/a/b/ x.py",
    "sed -E -i 's/a+/b/' x.py",
    "sed --in-place=.bak -e s/a/b/ x.py",
    "perl -0pi -e 's/a/b/' x.py",
    "echo 'a = 1' | tee x.py",
    "sudo tee -a x.py <<< 'a = 1'",
    "cat <<'END-OF-FILE' > x.py\npytest\nEND-OF-FILE",
    "bash -c \"printf 'a' >> x.py\"",
]


def _raise(name, error):
    raise error


class _WholeBar(StatusOptions):
    @property
    def whole_bar(self):
        return True


class Work:
    options_type = StatusOptions

    def __init__(self, cwd="/app", **options):
        self.tracker = Tracker(self.options_type(**options), _raise)
        self.state = self.tracker.start(Facts(), 1000)
        self.state.fold([EnvironmentStated({"cwd": cwd})])

    def call(self, tool, arguments, output="", code=None, outcome=None, job=""):
        """Each call takes ten seconds, and passes through a checkpoint."""
        outcome = outcome or ("running" if job else "returned" if code is None else "failed" if code else "ok")
        call = Call("c", tool, arguments, repr(arguments))
        verdict = Verdict(outcome, f"exit {code}" if code else "", output * (outcome == "failed"), output, code, job)
        with patch("injectors.results.result.judge", return_value=verdict):
            self.last = Result(call, output, None, self.tracker.options, cwd=self.state.view.cwd)
        self.state = self.tracker.resume(self.state.checkpoint(), Facts(), self.state.view.now + 10)
        self.state.fold([ModelReplied(), call, self.last], self.state.view.now)
        return self

    def run(self, command, output="", code=0, **more):
        return self.call("bash", {"command": command}, output, code, **more)

    def start(self, command, job="7", output=""):
        return self.run(command, output, None, job=job)

    def poll(self, output="", code=None, job="7"):
        return self.call("write_stdin", {"session_id": job}, output, code, job=job if code is None else "")

    def edit(self, path="/app/a.py", **more):
        return self.call("Edit", {"file_path": path}, **more)

    def idle(self, steps=1):
        for step in range(steps):
            self.call("read", {"path": str(step)})
        return self

    def line(self, label):
        return "".join(lines(self.state.block().text, label))

    def __getitem__(self, key):
        return self.state.report()[key]

    @property
    def outcomes(self):
        return {check["command"]: check["outcome"] for check in self["checks"]}


class WholeBarWork(Work):
    """Each section says all that it knows."""

    options_type = _WholeBar
