"""A folder of numbered Parquet parts. A frame is done once a part holds it, and not before."""

import io
import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from monolift.client.batch import schema
from monolift.client.batch.storage import create, reaching
from monolift.client.records import check_record, record_text
from monolift.core.errors import InputError
from monolift.core.files import misshapen, read_text

# Parquet's readers pass over names that start with an underscore.
RECORD_NAME, ERRORS_NAME = "_monolift.json", "_errors"
_PART = re.compile(r"part-(\d+)\.parquet")
_BATCH_ROWS, _GROUP_ROWS = 64, 1024
# Early parts are small, so that results show at once. Later, a kill loses at most a minute.
_FIRST_SECONDS, _MOST_SECONDS, _MOST_BYTES = 1, 60, 8 * 2**20


def is_data_set(folder: Path) -> bool:
    with reaching(folder):
        return (folder / RECORD_NAME).exists()


def read_record(folder: Path) -> dict[str, Any]:
    with reaching(folder), misshapen(path := folder / RECORD_NAME, "a job's record"):
        record = json.loads(read_text(path))
        return {key: record[key] for key in ("masks", "min_score")}


def count_frames(folder: Path) -> int:
    return sum(map(len, read_batches(list(parts_in(folder).values()), ["frame"])))


def parts_in(folder: Path) -> dict[int, Path]:
    with reaching(folder):
        paths = list(folder.iterdir()) if folder.is_dir() else []
    return dict(sorted((int(found[1]), x) for x in paths if (found := _PART.fullmatch(x.name))))


def read_batches(parts: Sequence[Path], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
    for path in parts:
        with reaching(path):
            # A remote part is fetched first, so that a broken link is not taken for a broken file.
            file = path.open("rb") if isinstance(path, Path) else io.BytesIO(path.read_bytes())
        with file:
            try:
                part = pq.ParquetFile(file)
                version = (part.schema_arrow.metadata or {}).get(schema.VERSION_KEY, b"unknown")
                if version != b"%d" % schema.VERSION:
                    raise InputError(f"{path} has format {version.decode()}. Upgrade Monolift.")
                yield from part.iter_batches(_BATCH_ROWS, columns=columns, use_threads=False)
            except (pa.ArrowInvalid, OSError) as error:
                raise InputError(
                    f"{path} is damaged ({error}). Remove it, and run its job again."
                ) from None


def read_scored(folder: Path, masks: bool = True) -> Iterator[schema.Scored]:
    parts = list(parts_in(folder).values())
    columns = [x for x in schema.FRAMES.names if masks or x not in ("mask", "segments")]
    for batch in read_batches(parts, columns):
        yield from map(schema.from_row, batch.to_pylist())


class _Table:
    """Rows on their way into the next part, which is kept compressed as it grows."""

    def __init__(self, folder: Path, columns: pa.Schema, number: int) -> None:
        self.folder, self.columns = folder, columns
        self.number, self.seconds = number, _FIRST_SECONDS
        self._begin()

    def add(self, row: schema.Row) -> None:
        self.rows.append(row)
        if len(self.rows) == _BATCH_ROWS:
            self._pack()
        if sum(map(len, self.batches)) >= _GROUP_ROWS:
            self._compress()

    def flush_if_due(self) -> None:
        if self.buffer.tell() > _MOST_BYTES or time.monotonic() - self.since > self.seconds:
            self.flush()

    def flush(self) -> None:
        self._compress()
        # Taken first: if the write is cut short, it may still have landed, and must not repeat.
        writer, buffer, has_rows = self.writer, self.buffer, self.has_rows
        self._begin()
        writer.close()
        if not has_rows:
            return
        try:
            create(self.folder / f"part-{self.number:06}.parquet", buffer.getvalue().to_pybytes())
        except FileExistsError:
            # Two runs want the same next number, so only one of them can add a frame.
            raise InputError(f"Another run is writing to {self.folder}. Let it finish.") from None
        self.number, self.seconds = self.number + 1, min(2 * self.seconds, _MOST_SECONDS)

    def _begin(self) -> None:
        self.rows: list[schema.Row] = []
        self.batches: list[pa.RecordBatch] = []
        self.buffer, self.has_rows, self.since = pa.BufferOutputStream(), False, time.monotonic()
        self.writer = pq.ParquetWriter(self.buffer, self.columns, compression="zstd")

    def _pack(self) -> None:
        if self.rows:
            rows, self.rows = self.rows, []
            self.batches.append(pa.RecordBatch.from_pylist(rows, self.columns))

    def _compress(self) -> None:
        self._pack()
        if self.batches:
            batches, self.batches = self.batches, []
            self.writer.write_table(pa.Table.from_batches(batches))
            self.has_rows = True


class Writer:
    """Opening it checks that the folder is this job's, or empty. Nothing is written yet."""

    def __init__(self, out: Path, settings: dict[str, Any]) -> None:
        self.out, self.record = out, {"format_version": schema.VERSION, "format": "parquet"}
        self.record |= settings
        with reaching(out):
            if is_data_set(out):
                check_record(out / RECORD_NAME, self.record)
            elif out.exists() and not out.is_dir():
                raise InputError(f"{out} is a file. Give a folder as --out.")
            elif other := next((x for x in self._contents() if not x.name.startswith(".")), None):
                raise InputError(
                    f"{out} holds {other.name}, which this job did not write. Give another --out."
                )
        self.parts = parts_in(out)

    def done(self) -> Iterator[str]:
        for batch in read_batches(list(self.parts.values()), ["frame"]):
            yield from batch["frame"].to_pylist()

    @contextmanager
    def writing(self) -> Iterator["Writer"]:
        """Every frame that failed before is tried again, so the errors start afresh."""
        if not is_data_set(self.out):
            create(self.out / RECORD_NAME, record_text(self.record).encode())
        with reaching(self.out):
            for path in parts_in(self.out / ERRORS_NAME).values():
                path.unlink()
        self._frames = _Table(self.out, schema.FRAMES, max(self.parts, default=-1) + 1)
        self._errors = _Table(self.out / ERRORS_NAME, schema.ERRORS, 0)
        try:
            yield self
        finally:
            self._frames.flush()
            self._errors.flush()

    def add(self, row: schema.Row) -> None:
        if "cause" not in row and row["model"] != self.record["model"]:
            raise InputError(
                f"The server now runs {row['model']}, but {self.out} holds results of "
                f"{self.record['model']}. Put that model back, or give another --out."
            )
        (self._errors if "cause" in row else self._frames).add(row)
        for table in (self._frames, self._errors):
            table.flush_if_due()

    def _contents(self) -> Iterator[Path]:
        return self.out.iterdir() if self.out.exists() else iter(())
