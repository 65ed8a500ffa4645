"""Reading and writing that name the file when they fail, and never leave half a file."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ijson

from monolift.core.errors import InputError

MAX_TEXT_BYTES = 64 * 2**20
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, RecursionError)


def read_bytes(path: Path, limit: int) -> bytes:
    try:
        if path.stat().st_size > limit:
            raise InputError(f"{path} is over the limit of {limit >> 20} MiB. Check the path.")
        return path.read_bytes()
    except OSError as error:
        if not isinstance(path, Path) and not isinstance(error, FileNotFoundError):
            raise  # Remote storage may only be away.
        cause = error.strerror or "No such file"
        raise InputError(f"Cannot read {path}: {cause}. Check the path.") from None


def read_text(path: Path) -> str:
    try:
        return read_bytes(path, MAX_TEXT_BYTES).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def json_items(path: Path, prefix: str, as_pairs: bool = False) -> Iterator[Any]:
    """Streams the values at an ijson prefix, or the keys and values of the object there."""
    with path.open("rb") as file:
        file.seek(3 if file.read(3) == codecs.BOM_UTF8 else 0)
        try:
            yield from (ijson.kvitems if as_pairs else ijson.items)(file, prefix, use_float=True)
        except ijson.JSONError as error:
            cause = str(error).partition("\n")[0]
            raise InputError(f"{path} is not valid JSON ({cause}). Copy it again.") from None


@contextmanager
def misshapen(path: Path, kind: str) -> Iterator[None]:
    """If the block finds that the file's data has the wrong shape, says that it is not `kind`."""
    try:
        yield
    except _WRONG_SHAPE as error:
        if isinstance(error, InputError) and str(path) in str(error):
            raise
        cause = (
            f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0]
        )
        raise InputError(
            f"{path} is not {kind} ({cause.rstrip('.')}). See docs/formats.md."
        ) from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)
