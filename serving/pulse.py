"""How the launcher sees Triton's Python worker, whose death Triton itself does not report."""

import fcntl
from pathlib import Path

_NAME = "pulse"


class Pulse:
    """The worker's end: a file that it keeps locked while it lives, and rewrites while it works."""

    def __init__(self, folder: Path) -> None:
        self._file, self._beats = (folder / _NAME).open("w"), 0
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def beat(self, model: str) -> None:
        self._beats += 1
        self._file.seek(0)
        self._file.write(f"{self._beats:012} {model}\n")
        self._file.flush()


def last_beat(folder: Path) -> tuple[str, str] | None:
    """A token that changes with each beat, and the model being served. None if no worker lives."""
    if not (folder / _NAME).exists():
        return None
    with (folder / _NAME).open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            beat, _, model = file.readline().strip().partition(" ")
            return (beat, model) if model else None
    return None
