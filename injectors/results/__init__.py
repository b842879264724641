"""What a tool's result says: how the call ended, why it failed, and what it changed."""

from injectors.results.failure import MESSAGE_CHARS, Failure
from injectors.results.hints import hint_for, is_transient, same_trouble
from injectors.results.jobs import JobStatus
from injectors.results.result import Result
from injectors.results.verdict import UNKNOWN_CALL, judge
