"""Test, lint, type-check and build commands: which a script runs, how each ended, and which covers which."""

from injectors.checks.commands import Check, only_checks
from injectors.checks.covering import CheckRun, covers
from injectors.checks.outcomes import CheckOutcome, Ending, endings_of
from injectors.checks.output import MAX_NAMES, Shown, all_pass, read_output
from injectors.checks.red_summary import ends_red
from injectors.checks.scripts import Link, links_in
