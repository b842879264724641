"""The files that one `replay` reads."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from proxy.replay.recordings import read_recordings
from proxy.replay.steps import NoRequestError, Recording, RecordingError

_NEWEST_BY_DEFAULT = 20
_LOG_NAME = re.compile(r"\.(?:jsonl?|ndjson|har)(?:\.gz|\.zst)?$", re.I)


class Sources:
    """A file that the user names must be readable. One that is only found in a folder is passed over, with a note."""

    def __init__(self, paths: list[Path], newest: int | None) -> None:
        self.notes: list[str] = []
        self._places = [path.expanduser() for path in paths] or _usual_folders()
        named = [path for path in self._places if not path.is_dir()] if paths else []
        # Read at once, so that a mistake is told before the long work and not after it.
        self._read = {file: self._recordings_in(file, is_named=True, is_alone=len(paths) == 1) for file in named}
        found = [file for path in self._places if path.is_dir() for file in _logs_in(path)]
        self.files = list(dict.fromkeys([*named, *_newest_first(found)]))
        self._most = newest or (None if paths else _NEWEST_BY_DEFAULT)
        self.files = _newest_first(self.files) if self._most else self.files

    @property
    def expected(self) -> list[Path]:
        """The files that will be read, unless some turn out to hold no request."""
        return self.files[: self._most]

    def __iter__(self) -> Iterator[tuple[Path, list[Recording]]]:
        seen: dict[str, str] = {}
        given = copies = 0
        for file in self.files:
            if given == self._most:
                self.notes.append(f"only the newest {given} logs were read; --newest N reads more")
                break
            recordings = self._read.pop(file) if file in self._read else self._recordings_in(file)
            copies += sum(_drop_copies(recording, seen) for recording in recordings)
            if recordings := [recording for recording in recordings if recording.steps]:
                given += 1
                yield file, recordings
        if copies:
            self.notes.append(f"requests that were in two files, as after a fork, and were counted once: {copies:,}")
        if not given:
            places = ", ".join(map(str, self._places[:3]))
            raise RecordingError("\n".join([*self.notes, f"found no request to a model in {places}"]))

    def _recordings_in(self, file: Path, is_named: bool = False, is_alone: bool = False) -> list[Recording]:
        try:
            return read_recordings(file, self.notes)
        except RecordingError as error:
            is_empty = isinstance(error, NoRequestError)  # As agents leave many, for a session that was only opened.
            if is_alone or (is_named and not is_empty):
                raise
            if is_named or not (is_empty or file.name.endswith((".meta.json", "sessions-index.json"))):
                self.notes.append(f"passed over {error}")
            return []


def _drop_copies(recording: Recording, origins: dict[str, str]) -> int:
    """Drops and counts the requests whose marks another file had: a fork begins with a copy of its parent's lines."""
    steps, origin = recording.steps, recording.origin
    recording.steps = [
        step for step in steps if step.mark not in origins or (origin and origins[step.mark] not in ("", origin))
    ]
    origins |= {step.mark: origin or origins.get(step.mark, "") for step in steps if step.mark}
    return len(steps) - len(recording.steps)


def size_of(file: Path) -> int:
    return max(1, file.stat().st_size) if file.exists() else 1


def _newest_first(files: list[Path]) -> list[Path]:
    return sorted(files, key=lambda file: -file.stat().st_mtime)


def _usual_folders() -> list[Path]:
    """Where Claude Code and Codex keep their logs."""
    claude = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home() / ".claude")
    codex = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
    return [claude / "projects", codex / "sessions"]


def _logs_in(folder: Path) -> list[Path]:
    return [file for file in sorted(folder.rglob("*")) if _LOG_NAME.search(file.name) and file.is_file()]
