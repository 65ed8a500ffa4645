"""Local paths and fsspec URLs, behind pathlib's interface."""

import os
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, cast

from fsspec.utils import glob_translate

from monolift.core.errors import InputError, MonoliftError, OutageError

_SORTED_AT_ONCE = 10_000
_PARTIAL = ".partial-"


def location(text: str) -> Path:
    if "://" not in text:
        return Path(os.path.abspath(text))
    from upath import UPath

    try:
        path = UPath(text)
        return Path(path.path) if path.protocol == "file" else cast(Path, path.fs and path)
    except (ValueError, ImportError) as error:
        raise InputError(f"Cannot open {text}: {error}") from None


@contextmanager
def reaching(path: Path) -> Iterator[None]:
    """Each kind of remote storage has errors of its own. To us, all are an outage."""
    try:
        yield
    except (MonoliftError, FileExistsError, ImportError):
        raise
    except Exception as error:
        if isinstance(path, Path):
            raise
        cause = str(error).partition("\n")[0]
        raise OutageError(
            f"Cannot reach {path} ({cause}). Check it, and its credentials."
        ) from None


def create(path: Path, data: bytes) -> None:
    """The file appears whole or not at all. If it exists, this raises FileExistsError."""
    with reaching(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(path, Path) and {"s3", "gs"} & set(path.fs.protocol):
            return _put_new(path, data)
        scratch = path.with_name(f"{_PARTIAL}{secrets.token_hex(8)}")
        try:
            with scratch.open("wb") as file:
                file.write(data)
                if isinstance(path, Path):
                    file.flush()
                    os.fsync(file.fileno())
            _publish(scratch, path)
        finally:
            scratch.unlink(missing_ok=True)


def _put_new(path: Any, data: bytes) -> None:
    try:
        path.fs.pipe_file(path.path, data, mode="create")
    except OSError as error:
        # s3fs passes on the refusal of a conditional write as an invalid argument.
        if "PreconditionFailed" in str(error.__cause__):
            raise FileExistsError(path) from None
        raise


def _publish(scratch: Path, path: Path) -> None:
    try:
        if isinstance(path, Path):
            return os.link(scratch, path)
    except FileExistsError:
        raise
    except OSError:
        pass  # A memory card or a mounted bucket has no links.
    if path.exists():
        raise FileExistsError(path)
    scratch.rename(path)


def is_glob(text: str) -> bool:
    is_plain = not re.search(r"[*?[]", text) or text.startswith(("http://", "https://"))
    return not is_plain and not os.path.exists(text)


def matching(pattern: str) -> Iterator[str]:
    """`**` spans folders."""
    start = re.split(r"[*?[]", pattern)[0].rpartition("/")
    root, rest = location(start[0] + start[1] or "."), pattern[len(start[0] + start[1]) :]
    is_match = re.compile(glob_translate(rest)).match
    prefix = len(str(root).rstrip("/")) + 1
    files = files_under(root, 1000 if "**" in rest else rest.count("/"))
    return (name for name in files if is_match(name[prefix:].replace(os.sep, "/")))


def files_under(root: Path, depth: int = 1000) -> Iterator[str]:
    """As they are listed, so that the first need not wait for the last. Skips dotfiles."""
    if isinstance(root, Path):
        yield from _local_files(str(root), depth, ())
        return
    with reaching(root):
        base = root.path.rstrip("/") + "/"
        for path in _remote_files(root.fs, base):
            if "/." not in path[len(base) - 1 :]:
                yield f"{str(root).rstrip('/')}/{path[len(base) :]}"


def _local_files(folder: str, depth: int, above: tuple[str, ...]) -> Iterator[str]:
    if (real := os.path.realpath(folder)) in above:  # A link that leads back.
        return
    with os.scandir(folder) as entries:
        while some := sorted(islice(entries, _SORTED_AT_ONCE), key=lambda entry: entry.name):
            for entry in some:
                if entry.name.startswith(".") or entry.name == "lost+found":
                    continue
                if not entry.is_dir():
                    yield entry.path
                elif depth:
                    yield from _local_files(entry.path, depth - 1, (*above, real))


def _remote_files(storage: Any, base: str) -> Iterator[str]:
    if "s3" not in storage.protocol:
        for folder, _, names in storage.walk(base):
            yield from (f"{folder.rstrip('/')}/{name}" for name in names)
        return
    # s3fs would gather every page of a folder first.
    (bucket, _, prefix), token = base.partition("/"), dict[str, str]()
    while True:
        page = storage.call_s3("list_objects_v2", Bucket=bucket, Prefix=prefix, **token)
        yield from (f"{bucket}/{item['Key']}" for item in page.get("Contents", []))
        if not page["IsTruncated"]:
            return
        token = {"ContinuationToken": page["NextContinuationToken"]}
