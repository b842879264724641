"""Test, lint, type-check and build commands: which a script runs, how each ended, and which covers which."""

from injectors.checks.commands import Check, checks_of, only_checks
from injectors.checks.covering import CheckRun, covers, may_cover, settles
from injectors.checks.outcomes import CheckOutcome, Conclusion, conclusions_of
from injectors.checks.output import MAX_NAMES, Evidence, all_pass, ends_red, failed_test, read_output
from injectors.checks.scripts import ScriptCheck, checks_in
