"""One pass through a flow, and where it stands."""

from msgspec import Struct

from injectors.base import View
from injectors.options import FlowStep, StatusOptions
from injectors.sections.slots.instances import visible_slots
from injectors.sections.slots.values import Slot, is_no
from injectors.text import REDACTED, as_text, holds, safe_name

MAX_RUNS = 64


class FlowRun(Struct, omit_defaults=True):
    """One pass through a flow."""

    flow: str
    key: str = ""
    """A digest of its key slot's value, or, for a flow with no key, of the call that started it."""
    succeeded: list[str] = []
    """Steps whose tool succeeded, or returned with no sign of a refusal."""
    discarded: list[str] = []
    """Steps whose tool succeeded in a branch that the client then left."""
    last_action: str = ""
    finished: bool = False
    set_aside: bool = False
    """It is not its flow's current run."""
    unconfirmed: list[str] = []
    """Those of `succeeded` whose tool only returned."""
    cancelled: bool = False
    """Its `cancel_when` has held since it was last started."""
    dropped: bool = False
    """The app has ended it."""
    failures: dict[str, int] = {}
    """By step, the calls that took no effect."""
    is_waiting: bool = False
    """Its last call was declined, or is still running."""


class FlowRuns(Struct, omit_defaults=True):
    runs: list[FlowRun] = []
    """The most recently active last."""
    written_by_app_at: float | None = None
    user_spoke_at: int = 0
    """The step that answers the user's latest message."""

    def find(self, flow: str, key: str) -> FlowRun | None:
        return next((run for run in self.runs if (run.flow, run.key) == (flow, key)), None)

    def current(self, flow: str) -> FlowRun | None:
        return next((run for run in self.runs if run.flow == flow and not run.set_aside), None)

    def add_aside(self, flow: str, key: str) -> FlowRun:
        """The run of that key, which is made if there is none."""
        if (run := self.find(flow, key)) is None:
            run = FlowRun(flow, key, set_aside=True)
            self.runs = [run, *self.runs[1 - MAX_RUNS :]]
        return run


class FlowStatus:
    """A run, read with the slots of its own instance. It changes nothing."""

    def __init__(self, run: FlowRun, options: StatusOptions, view: View) -> None:
        self.run, self.options, self.flow = run, options, options.flows[run.flow]
        instance = f"{self.flow.key}:{run.key}" if self.flow.key and run.key else ""
        self.slots: dict[str, Slot] = visible_slots(view.slices["slots"], options, instance)
        runs: FlowRuns | None = view.slices.get("flow")
        self._has_new_message = runs is not None and runs.user_spoke_at == view.step

    def holds(self, condition: str) -> bool | None:
        return holds(condition, {name: slot.value for name, slot in self.slots.items()})

    def skips(self, step: FlowStep) -> bool:
        """A condition that cannot be told skips nothing."""
        return bool(step.when and step.name not in self.run.succeeded and self.holds(step.when) is False)

    @property
    def is_cancelled(self) -> bool:
        condition = self.flow.cancel_when
        return bool(condition and not self.run.finished and (self.run.cancelled or self.holds(condition)))

    @property
    def step(self) -> FlowStep | None:
        """The step to do now."""
        return None if self.is_cancelled else next(iter(self.open_steps()), None)

    @property
    def ready_step(self) -> FlowStep | None:
        """The step to do now, if that is a call which waits for nothing."""
        step = self.step
        if not step or not self._lacks_call(step) or self.run.is_waiting or (step.when and not self.holds(step.when)):
            return None
        sources = (self.options.slot(name).from_result for name in self.missing(step))
        return step if all(source and source.tool == step.tool for source in sources) else None

    @property
    def awaited(self) -> list[str]:
        """The slots that the step to do now lacks, if all are for the user to give, and none has been refused."""
        if not (step := self.step):
            return []
        names = self.missing(step)
        slots = [self.options.slot(name) for name in names]
        comes_otherwise = any(slot.from_result or slot.set_by or step.tool in slot.filled_by for slot in slots)
        return [] if comes_otherwise or any(map(self.says_no, names)) else names

    @property
    def to_record(self) -> list[str]:
        """The awaited slots that the model may now record with `set_slots`, since the user has just spoken."""
        if not (self._has_new_message and self.options.serves_slots):
            return []
        return [name for name in self.awaited if not self.options.slot(name).from_arguments]

    @property
    def to_ask(self) -> list[str]:
        """The awaited slots, unless the user has just had the chance to give them."""
        return [] if self._has_new_message else self.awaited

    def open_steps(self) -> list[FlowStep]:
        return [] if self.run.finished else self.open_among(len(self.flow.steps))

    def open_among(self, count: int) -> list[FlowStep]:
        """Those of the first `count` steps that are still to do."""
        steps, succeeded = self.flow.steps, self.run.succeeded
        reached = max((index for index, step in enumerate(steps) if step.name in succeeded), default=0)
        # While a call is to come, an earlier consent can still be withdrawn, and an earlier condition come true.
        to_come = count < len(steps) or any(self._lacks_call(step) and not self.skips(step) for step in steps[reached:])
        found = []
        for index, step in enumerate(steps[:count]):
            is_behind = index < reached
            # A step done in a discarded branch stays done, although that branch's slots are gone.
            if step.name in self.run.discarded or (is_behind and not to_come) or self.skips(step):
                continue
            if self.missing(step) or (self._lacks_call(step) and (step.when or not is_behind)):
                found.append(step)
        return found

    def missing(self, step: FlowStep) -> list[str]:
        return [name for name in step.needs if not self._is_met(name)]

    def says_no(self, name: str) -> bool:
        return name in self.slots and is_no(self.slots[name].value, self.options.slot(name))

    def title(self, view: View) -> str:
        """Such as `refund for order_id "7"`, which quotes outside text."""
        key = self.flow.key
        if not key or key not in self.slots:
            return self.run.flow
        value = REDACTED if self.options.slot(key).secret else view.quote(as_text(self.slots[key].value), 60)
        return f"{self.run.flow} for {safe_name(key)} {value}"

    def _lacks_call(self, step: FlowStep) -> bool:
        return bool(step.tool) and step.name not in self.run.succeeded

    def _is_met(self, name: str) -> bool:
        """A value counts as missing if a lookup failed with it, but not if an action, such as a payment, did."""
        slot = self.slots.get(name)
        if slot is None or self.says_no(name) or not as_text(slot.value).strip():
            return False
        if not slot.lookup_failed:
            return True
        fillers = (each.from_result.tool for each in self.options.slots.values() if each.from_result)
        return slot.lookup_failed in {step.tool for step in self.flow.steps}.difference(self.flow.starts_on, fillers)
