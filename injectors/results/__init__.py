"""What a tool's result says: how the call ended, why it failed, and what it changed."""

from injectors.results.failure import MESSAGE_CHARS, Failure
from injectors.results.hints import hint_for, is_transient, is_unknown_tool, missing_path, same_trouble, summary_of
from injectors.results.jobs import JobStatus
from injectors.results.remedies import by_schema, lists_files, nearest_path, offered_instead
from injectors.results.result import Result
from injectors.results.verdict import UNKNOWN_CALL, judge
