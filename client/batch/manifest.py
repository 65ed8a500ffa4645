"""A CSV or Parquet table of images, with their cameras and poses."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow
import pyarrow.parquet

from monolift.client.batch.shots import Shot
from monolift.client.batch.storage import reaching
from monolift.core.errors import InputError

SUFFIXES = (".csv", ".tsv", ".txt", ".parquet")
_OTHER_NAMES = {
    "image": ("path", "file", "filename", "file_name", "image_path", "url"),
    "time": ("timestamp", "datetime"),
    "latitude": ("lat",),
    "longitude": ("lon", "lng", "long"),
    "altitude": ("alt",),
    "heading": ("bearing",),
    "calib": ("calibration",),
}
_TITLE_LINES = 20

Rows = Iterator[tuple[str, dict[str, Any]]]


def read_manifest(path: Path) -> Iterator[Shot]:
    """Relative paths start at the manifest's folder."""
    folder = str(path.parent).rstrip("/")

    def whole(name: object) -> str:
        if "://" in (text := str(name)):
            return text
        text = text.replace("\\", "/")
        if "://" in folder and not text.startswith("/"):
            return f"{folder}/{text.removeprefix('./')}"
        return os.path.normpath(os.path.join(folder, text))

    with reaching(path):
        for place, row in (_parquet if path.suffix.lower() == ".parquet" else _csv)(path):
            if not (fields := {key: x for key, x in row.items() if x is not None and x != ""}):
                continue
            origin = f"{path}, {place}"
            if "calib" in fields:
                fields["calib"] = whole(fields["calib"])
            if "image" in fields:
                image = whole(fields["image"])
                yield Shot(str(fields.get("frame", image)), image, fields, origin)
            else:
                yield Shot(origin, "", {"fault": "It names no image."}, origin)


def _columns(path: Path, headings: Iterable[str]) -> list[str] | None:
    """None unless one of them is the image's."""
    plain = [re.sub(r"\W+", "_", heading.lower()).strip("_") for heading in headings]
    meant = {x: name for name, others in _OTHER_NAMES.items() for x in others if name not in plain}
    names = [meant.get(name, name) for name in plain]
    if "image" not in names:
        return None
    if twice := [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path} has two columns for '{twice[0]}'. Remove one.")
    return names


def _csv(path: Path) -> Rows:
    with io.TextIOWrapper(path.open("rb"), "utf-8-sig", newline="") as file:
        try:
            names, delimiter, before = _header(path, file)
            reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                row = dict(zip(names, (cell.strip() for cell in cells), strict=False))
                if any(cell.strip() for cell in cells[len(names) :]):
                    row["fault"] = "It has more fields than headings. Quote any that hold a comma."
                if cells and not cells[0].startswith("#"):
                    yield f"line {before + reader.line_num}", row
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Check its quotes.") from None


def _header(path: Path, file: Iterable[str]) -> tuple[list[str], str, int]:
    for number, line in enumerate(islice(file, _TITLE_LINES), 1):
        delimiter = max(",;\t|", key=line.count)
        if names := _columns(path, next(csv.reader([line], delimiter=delimiter), [])):
            return names, delimiter, number
    raise InputError(f"{path} has no column 'image'. Start it with a line such as: image,focal")


def _parquet(path: Path) -> Rows:
    with path.open("rb") as file:
        try:
            table = pyarrow.parquet.ParquetFile(file)
            if not (names := _columns(path, table.schema_arrow.names)):
                raise InputError(f"{path} has no column 'image'. Add one with each image's path.")
            batches = (batch.rename_columns(names) for batch in table.iter_batches(1024))
            rows = (row for batch in batches for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
        except pyarrow.ArrowInvalid:
            raise InputError(f"{path} is not a whole Parquet file. Copy it again.") from None
