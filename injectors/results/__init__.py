"""What a tool's result says: how the call ended, why it failed, and what it changed."""

from injectors.results.failure import MESSAGE_CHARS, Failure
from injectors.results.hints import (
    by_schema,
    hint_for,
    is_transient,
    is_unknown_tool,
    lists_files,
    missing_path,
    nearest_path,
    offered_instead,
    same_trouble,
    summary_of,
)
from injectors.results.result import Result
from injectors.results.signs.unfinished import JobStatus
from injectors.results.verdict import UNKNOWN_CALL, judge
