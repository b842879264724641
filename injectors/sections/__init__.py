"""One module a section."""

from injectors.sections.checks import CheckRuns, Checks
from injectors.sections.constraints import Constraints
from injectors.sections.done_items import DoneItems
from injectors.sections.environment import Environment
from injectors.sections.errors import Errors
from injectors.sections.files import Files
from injectors.sections.flow.progress import MAX_RUNS, FlowRun, FlowRuns, FlowStatus
from injectors.sections.flow.section import Flow
from injectors.sections.goal import Goal
from injectors.sections.handoff import MAX_ANCESTORS, Ancestor, Handoff, handoff_lines, handoff_result
from injectors.sections.jobs import Jobs
from injectors.sections.loops import Loop, Loops
from injectors.sections.slots.instances import MAX_INSTANCES, Keys, instance_id, key_digest, key_of, keys_named_by
from injectors.sections.slots.section import Slots
from injectors.sections.slots.undeclared import undeclared_names
from injectors.sections.slots.values import Slot, SlotValues, conform, conforming, in_arguments
from injectors.sections.time import Time
from injectors.sections.todos.plan import CLOSED, CONTENT_CHARS, MAX_ITEMS, Item, Plan, status_of
from injectors.sections.todos.plan_tools import plan_tool_of
from injectors.sections.todos.section import Todos
from injectors.sections.tools import DIGEST_CHARS, Tools, digest_in, is_unique, limited_value
