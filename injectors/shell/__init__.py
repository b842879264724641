"""The one reader of shell scripts: their commands, where each runs, and what each does."""

from injectors.shell.control_flow import REPEATS, known_before
from injectors.shell.effects import (
    PRINTERS,
    Effect,
    applies_a_patch,
    changes_code,
    effect_of,
    formats,
    is_edit,
    is_read_only,
    may_change_files,
    read_by,
    removed_by,
    rewritten_by,
    spells_out_its_text,
    stashes,
    swaps_the_tree,
    written_by,
)
from injectors.shell.parse import Command, Commands, command_of, commands_in
from injectors.shell.paths import (
    is_absolute,
    is_code,
    is_literal,
    is_scratch,
    is_within,
    lies_under,
    located,
    relative,
    resolved,
)
from injectors.shell.programs import ADD_WORDS, CURRENT_BRANCH, UnknownWord, found_by, values_of
from injectors.shell.reach import Reach, reach_of
from injectors.shell.wrappers import Words, program_of, unwrapped
