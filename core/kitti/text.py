"""Rows of fields from KITTI's text files, as editors and spreadsheets save them."""

from collections.abc import Iterator
from pathlib import Path

from monolift.core.files import read_text


def read_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and fields, without blank lines and # comments."""
    text = read_text(path)
    for separator in ',;"':
        text = text.replace(separator, " ")
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.partition("#")[0].split():
            yield number, fields
