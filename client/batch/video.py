"""The frames of a video."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from dateutil.parser import isoparse

from monolift.client.batch.shots import Shot
from monolift.core import images
from monolift.core.errors import InputError

SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".ts", ".mts")
# Others, such as playlists, can name further files and addresses to open.
_CONTAINERS = "mov,matroska,avi,mpegts"


def read_video(path: Path) -> Iterator[Shot]:
    """A frame is named by its place in the video's time, so damage does not rename later ones."""
    import av

    with _opened(path) as container:
        started = None
        with suppress(KeyError, ValueError):
            started = isoparse(container.metadata["creation_time"])
        for number, packet in enumerate(container.demux(video=0)):
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                fault = f"The video is damaged here ({error.strerror})."
                yield Shot(f"{path}#packet={number}", str(path), {"fault": fault})
                continue
            for frame in frames:
                fields = {"time": started + timedelta(seconds=frame.time)} if started else {}
                name, pixels = f"{path}#t={frame.time:.4f}", partial(_upright, frame)
                yield Shot(name, str(path), fields | {"sequence": str(path)}, pixels=pixels)


def count_frames(path: Path) -> int:
    with _opened(path) as container:
        return int(container.streams.video[0].frames) or sum(
            packet.size > 0 for packet in container.demux(video=0)
        )


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import av

    try:
        with (
            path.open("rb") as file,
            av.open(file, "r", container_options={"format_whitelist": _CONTAINERS}) as container,
        ):
            if not container.streams.video:
                raise InputError(f"{path} holds no picture. Give a video.")
            yield container
    except av.FFmpegError as error:
        raise InputError(
            f"{path} is not a whole video ({error.strerror}). Copy it again."
        ) from None


def _upright(frame: Any) -> bytes:
    """A phone stores its pixels as its sensor lies, and says how to turn them."""
    return images.encoded(np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90)))
