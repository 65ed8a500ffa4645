"""A scoring job: every frame that its folder lacks, once."""

import sqlite3
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from monolift.client.batch import schema
from monolift.client.batch.dataset import Writer
from monolift.client.batch.inputs import Input
from monolift.client.batch.shots import Shot, Taken
from monolift.client.records import camera_settings
from monolift.client.sources import CameraSource
from monolift.client.telemetry import JOB_FRAMES
from monolift.core import images
from monolift.core.detecting import Detecting, Request, in_order
from monolift.core.errors import DetailsError, InputError, OutageError, ServerError
from monolift.core.scene import Scene

_FIRST_SHOTS = 20
# Each of them has already waited out its deadline.
_MOST_OUTAGES_IN_A_ROW = 4

# Shots -> a row for each, in any order.
Scorer = Callable[[Iterable[Shot]], Generator[schema.Row, None, None]]


@dataclass(frozen=True)
class Work:
    """What is done to each shot. It is small, and travels to Ray's workers."""

    cameras: CameraSource
    min_score: float
    masks: bool

    def rows(self, detector: Detecting, shots: Iterable[Shot]) -> Generator[schema.Row, None, None]:
        yield from in_order(lambda shot: self._row(detector, shot), shots, detector.in_flight)  # type: ignore[misc]

    def for_map(
        self, detector: Detecting, shots: Iterable[Shot]
    ) -> Iterator[schema.Scored | InputError]:
        """A model that makes no masks will do. A frame with no position does not need the model."""

        def work(shot: Shot) -> schema.Scored:
            data, taken = shot.open(self.cameras, needs_camera=True)
            if taken.pose is None:
                return schema.Scored(shot.name, shot.image, taken, Scene.empty())
            return self._scored(detector.answer, shot, data, taken)

        self.check(first := list(islice(shots := iter(shots), _FIRST_SHOTS)), needs_camera=True)
        return in_order(work, chain(first, shots), detector.in_flight)

    def _scored(
        self, answer: Callable[[Request], Scene], shot: Shot, data: bytes, taken: Taken
    ) -> schema.Scored:
        camera = taken.calibration.camera if taken.calibration else None
        with images.naming(shot.name):
            scene = answer(Request(data, camera, self.min_score, self.masks))
        return schema.Scored(shot.name, shot.image, taken, scene)

    def _row(self, detector: Detecting, shot: Shot) -> schema.Row:
        try:
            opened = shot.open(self.cameras, needs_camera=not self.masks)
            return schema.to_row(
                self._scored(lambda x: x.checked(detector.answer(x)), shot, *opened)
            )
        except InputError as error:
            return schema.error_row(shot, "input", str(error))
        except ServerError as error:
            kind = "internal" if type(error) is ServerError else "outage"
            return schema.error_row(shot, kind, str(error))

    def check(self, first: list[Shot], needs_camera: bool) -> None:
        """If none of the first shots has a usable camera and pose, nor will the rest."""
        errors = []
        for shot in first:
            try:
                shot.open(self.cameras, needs_camera)
            except DetailsError as error:
                errors.append(error)
                continue
            except (InputError, OutageError):
                pass
            return
        if errors:
            raise errors[0]


@dataclass
class Tally:
    """`earlier` were done before this run, and `repeated` were listed more than once."""

    scored: int = 0
    failed: int = 0
    outages: int = 0
    earlier: int = 0
    repeated: int = 0

    @property
    def seen(self) -> int:
        return self.scored + self.failed + self.earlier + self.repeated


def run_job(
    source: Input, out: Path, work: Work, model: str, scorer: Scorer, tally: Tally
) -> Generator[schema.Row, None, None]:
    """Yields each row as it is taken in, and keeps `tally` up to date."""
    settings = {"input": source.name, "model": model, "camera": camera_settings(work.cameras)}
    writer = Writer(out, settings | {"min_score": work.min_score, "masks": work.masks})
    shots = source.shots()
    if not (first := list(islice(shots, _FIRST_SHOTS))):
        raise InputError(f"{source.name} holds no image or video. Check the path.")
    if not writer.parts:
        work.check(first, needs_camera=not work.masks)
    pending, in_a_row = _pending(chain(first, shots), writer.done(), tally), 0
    with writer.writing(), closing(scorer(pending)) as rows:
        for row in rows:
            writer.add(row)
            has_failed, is_outage = "cause" in row, row.get("kind") == "outage"
            JOB_FRAMES.labels("failed" if has_failed else "scored").inc()
            tally.scored, tally.failed = tally.scored + (not has_failed), tally.failed + has_failed
            tally.outages, in_a_row = tally.outages + is_outage, (in_a_row + 1) * is_outage
            if in_a_row == _MOST_OUTAGES_IN_A_ROW:
                raise OutageError(f"{row['cause']} The same command goes on from here.")
            yield row


def _pending(shots: Iterable[Shot], done: Iterable[str], tally: Tally) -> Iterator[Shot]:
    """The names are kept in a temporary database, which spills to disk as it grows."""
    with closing(sqlite3.connect("", check_same_thread=False)) as names:
        names.execute("CREATE TABLE names (name TEXT PRIMARY KEY, is_met INT) WITHOUT ROWID")
        names.executemany("INSERT OR IGNORE INTO names VALUES (?, 0)", zip(done))
        for shot in shots:
            name = [schema.storable(shot.name)]
            if names.execute("INSERT OR IGNORE INTO names VALUES (?, 1)", name).rowcount:
                yield shot
            elif names.execute(
                "UPDATE names SET is_met = 1 WHERE name = ? AND NOT is_met", name
            ).rowcount:
                tally.earlier += 1
            else:
                tally.repeated += 1
