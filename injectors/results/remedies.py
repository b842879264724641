"""What would work in place of a failed call, as far as the tool's schema or an earlier result says."""

import posixpath
import re
from collections.abc import Iterable
from difflib import SequenceMatcher, get_close_matches
from typing import Any

from injectors.calls import Call
from injectors.results.result import Result
from injectors.shell import resolved
from injectors.text import as_text, safe_name

_MAX_NAMED = 8
_MAX_COMPARED = 200
_LISTING_CHARS = 20_000
_TYPO = 0.8  # How alike two names must be for one to be a misspelling of the other.
_TYPO_CHARS = 3
_ENTRY = re.compile(
    r"(?:^(?:[-dl][rwxst-]{9}.* | *[*-] )?|[\"',\t] ?|  )([\w./~][\w./@+\\ -]{0,200}?)(?=$|[\"',\t]|  )", re.M
)
_LISTERS = ("ls", "find", "fd")
_FILTERS = frozenset(("head", "tail", "sort", "grep"))
_LISTING_WORDS = frozenset(("ls", "glob", "files", "dir", "directory", "folder", "list"))
_NAME_WORD = re.compile(r"[^\W_]+")


def offered_instead(tool: str, offered: Iterable[str]) -> str:
    names = {name.lower(): name for name in offered}
    if tool in names.values():
        return ""
    nearest = get_close_matches(tool[:128].lower(), names, 1)
    return f"the nearest offered is {safe_name(names[nearest[0]])}" if nearest else ""


def by_schema(arguments: dict[str, Any], schema: dict[str, Any]) -> str:
    """What the schema asks of the top-level arguments, and they lack."""
    properties, required = schema.get("properties"), schema.get("required")
    if not isinstance(properties, dict):
        return ""
    absent, wants = [name for name in properties if name not in arguments][:_MAX_COMPARED], {}
    for name in absent:
        if isinstance(required, list) and name in required:
            wants[name] = f"it needs the argument {name}"
    for name, value in list(arguments.items())[:_MAX_COMPARED]:
        if name not in properties:
            for meant in get_close_matches(name[:64], absent, 1, _TYPO):
                wants[meant] = f"the argument is spelt {meant}"
        elif (members := _members(properties[name])) and value is not None and value not in members:
            texts = [as_text(each)[:64] for each in members[:_MAX_COMPARED]]
            nearest = get_close_matches(as_text(value)[:64], texts, _MAX_NAMED, 0)
            wants[name] = f"{name} takes {', '.join(nearest)}" + (" and others" if members[_MAX_NAMED:] else "")
    return "; ".join(wants.values())


def _members(schema: Any) -> list[Any]:
    return schema["enum"] if isinstance(schema, dict) and isinstance(schema.get("enum"), list) else []


def nearest_path(missing: str, failed_call: str, results: Iterable[Result], cwd: str) -> tuple[str, bool]:
    """The one known path that is most like the missing one, and whether only a listing has named it.

    Empty where there is none, or where the model has since used it or found the missing one after all.
    """
    missing, known, used = resolved(missing, cwd), dict[str, bool](), set[str]()
    for result in results:
        call, path = result.call, resolved(result.call.path, cwd)
        if call.identity == failed_call:
            known.pop(missing, None)
            used.clear()
        elif result.moved_to is not None:  # Relative paths now mean other files.
            known.clear()
        elif result.failed:
            known.pop(path, None)
        elif not result.is_declined:
            known = {resolved(each, cwd): True for each in _listed(result)} | known
            if call.path and not lists_files(call):
                known[path] = False
                used.add(path)
            for gone in (change.path for change in result.changes if change.deleted or change.clears):
                known = {each: known[each] for each in known if not f"{each}/".startswith(f"{gone}/")}
    ranked = sorted(((score, path) for path in known if (score := _likeness(missing, path))), reverse=True)
    if not ranked or missing in known or ranked[0][1] in used or (ranked[1:] and ranked[0][0] == ranked[1][0]):
        return "", False
    return ranked[0][1], known[ranked[0][1]]


def lists_files(call: Call) -> bool:
    if call.script:
        programs = [each.program for each in call.commands]
        return bool(programs) and programs[0] in _LISTERS and _FILTERS.issuperset(programs[1:])
    return call.tool.searches and not _LISTING_WORDS.isdisjoint(call.tool.words)


def _listed(result: Result) -> list[str]:
    """The paths in a listing. A bare name is in the directory that was listed."""
    call = result.call
    if not lists_files(call):
        return []
    operands = [word for word in call.commands[0].bare[1:] if not word.startswith("-")] if call.script else [call.path]
    folder = posixpath.join(call.directory, *operands[:1])
    entries = [each for each in _ENTRY.findall(result.output[:_LISTING_CHARS]) if "." in each or " " not in each]
    if call.script and (len(operands) > 1 or "." in posixpath.basename(folder)[1:] or "*" in folder):
        return [resolved(each, call.directory) for each in entries if "/" in each.rstrip("/")]
    return [resolved(each, call.directory if "/" in each.rstrip("/") else folder) for each in entries]


def _likeness(missing: str, path: str) -> int:
    """0 for an unlike path. Moved files and those with a new suffix rank above misspellings and longer names."""
    (folder, name), (other_folder, other) = posixpath.split(missing), posixpath.split(path)
    if folder != other_folder:
        return 3 if name == other else 0
    stem, other_stem = posixpath.splitext(name)[0].lower(), posixpath.splitext(other)[0].lower()
    if stem == other_stem:
        return 4
    words, other_words = set(_NAME_WORD.findall(stem)), set(_NAME_WORD.findall(other_stem))
    if words and words <= other_words:
        return 1
    alike = SequenceMatcher(None, stem, other_stem).ratio()
    is_a_typo = alike >= _TYPO and round((1 - alike) * len(stem + other_stem)) <= _TYPO_CHARS
    return 2 if is_a_typo and re.sub(r"\d", "", stem) != re.sub(r"\d", "", other_stem) else 0
