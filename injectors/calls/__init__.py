"""What a tool call asks for and does, going by its name and its arguments."""

from injectors.calls.call import Call
from injectors.calls.edits import (
    MAX_CHANGES,
    Change,
    changes_by_shell,
    changes_by_tool,
    files_of_inline_program,
    files_reported_changed,
    is_inline_program,
)
from injectors.calls.rule_values import released_values, rule_key, rule_value, with_rule_values
from injectors.calls.tool_names import ToolName, read_name
from injectors.calls.touches import MAY_REMOVE, SET_VARIABLES, How, with_directories
