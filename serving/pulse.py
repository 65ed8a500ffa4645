"""How the launcher and Triton's Python workers talk. Triton does not report a worker's death."""

import fcntl
import json
from pathlib import Path
from typing import Literal, NamedTuple

from monolift.core.files import replacing

# A worker loads its model unasked. Then it is told to check it, to take requests, and to stop.
Step = Literal["load", "check", "open", "close"]
_ORDER = "order"


class Beat(NamedTuple):
    """`done` is the last step that the worker finished, and `refusal` why it cannot go on."""

    number: int
    model: str
    done: Step
    refusal: str = ""


class Pulse:
    """A worker's end: a file that it keeps locked while it lives, and rewrites while it works."""

    def __init__(self, folder: Path, worker: int) -> None:
        self._file = (folder / f"pulse-{worker}").open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def send(self, beat: Beat) -> None:
        self._file.seek(0)
        self._file.write(json.dumps(beat) + "\n")
        self._file.flush()


def last_beat(folder: Path, worker: int) -> Beat | None:
    """None if that worker does not live."""
    if not (path := folder / f"pulse-{worker}").exists():
        return None
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            for _ in range(3):  # It may be in the middle of a line.
                try:
                    file.seek(0)
                    return Beat(*json.loads(file.readline()))
                except (ValueError, TypeError):
                    continue
    return None


def give_order(folder: Path, step: Step) -> None:
    with replacing(folder / _ORDER) as scratch:
        scratch.write_text(step)


def current_order(folder: Path) -> Step:
    return (folder / _ORDER).read_text()  # type: ignore[return-value]
