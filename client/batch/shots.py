"""A frame that is waiting to be scored, and what is known about how it was taken."""

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from dateutil.parser import isoparse

from monolift.client.batch.storage import location, reaching
from monolift.client.sources import CameraSource, no_camera
from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.camera_files import read_calibration
from monolift.core.errors import DetailsError, InputError
from monolift.core.exif import exif_place
from monolift.core.files import read_bytes
from monolift.core.kitti.calibration import Calibration
from monolift.core.pose import Pose

_EPOCH = datetime(1970, 1, 1)
# A manifest's name for each field of a camera's mounting.
MOUNTING = {"pitch": "pitch", "roll": "roll", "camera_height": "height"}


class Taken(NamedTuple):
    """`calibration` is None only where masks alone were asked for."""

    size: tuple[int, int]
    calibration: Calibration | None
    time: datetime | None
    pose: Pose | None
    sequence: str | None


@dataclass(frozen=True)
class Shot:
    """
    Attributes:
        name: Tells it from every other frame of the job.
        fields: A manifest's columns, as text or as values. Every kind of input is put this way.
        origin: Where those came from, for messages.
        pixels: The encoded image, where `image` is no file of its own.
    """

    name: str
    image: str
    fields: Mapping[str, Any] = field(default_factory=dict)
    origin: str = ""
    pixels: Callable[[], bytes] | None = None

    def open(self, cameras: CameraSource, needs_camera: bool) -> tuple[bytes, Taken]:
        """Options win over the fields, and those over the image's data set and its EXIF."""
        try:
            stated, pose, time = self._stated()
        except (ValueError, TypeError, OverflowError) as error:
            raise DetailsError(f"{self.origin or self.name}: {error}") from None
        with images.naming(self.name), reaching(path := location(self.image)):
            data = self.pixels() if self.pixels else read_bytes(path, images.MAX_BYTES)
            size = images.size_of(data)
            calibration = cameras.find(path, data, stated(size))
            if calibration is None and needs_camera:
                raise no_camera(self.name)
            if calibration is not None:
                camera = self._mounted(calibration.camera.for_image(size), cameras)
                calibration = replace(calibration, camera=camera)
            if pose is None or time is None:
                in_exif = exif_place(data)
                pose, time = pose or in_exif[0], time or _time(in_exif[1])
        sequence = self.fields.get("sequence")
        return data, Taken(size, calibration, time, pose, sequence and str(sequence))

    def _mounted(self, camera: Camera, options: CameraSource) -> Camera:
        stated = {name: self._number(column) for column, name in MOUNTING.items()}
        changes: dict[str, Any] = {
            name: value
            for name, value in stated.items()
            if value is not None and getattr(options, name, None) is None
        }
        return replace(camera, **changes)

    def _stated(
        self,
    ) -> tuple[Callable[[tuple[int, int]], Calibration | None], Pose | None, datetime | None]:
        fields, number = self.fields, self._number
        if "fault" in fields:
            raise ValueError(fields["fault"])
        for column in MOUNTING:
            number(column)
        place = {name: number(name) for name in Pose.__dataclass_fields__}
        # Receivers write zeros while they have no fix.
        pose = Pose(**place) if place["latitude"] or place["longitude"] else None  # type: ignore[arg-type]
        focal, fov, calibration = number("focal"), number("fov"), self._calibration()

        def stated(size: tuple[int, int]) -> Calibration | None:
            if calibration or (focal is None and fov is None):
                return calibration
            return Calibration(CameraSource(focal=focal, fov=fov).centred(size))

        return stated, pose, _time(fields.get("time"))

    def _calibration(self) -> Calibration | None:
        fields = self.fields
        if "calib" in fields:
            return _read_calibration(fields["calib"])
        intrinsics = [self._number(name) for name in ("fx", "fy", "cx", "cy")]
        if intrinsics == [None] * 4:
            return None
        if None in intrinsics:
            raise ValueError("Give all of fx, fy, cx and cy, or focal, fov or calib.")
        size = (self._number("width"), self._number("height"))
        distortion = fields.get("distortion", ())
        if isinstance(distortion, str):
            distortion = re.findall(r"[^\s,;\[\]]+", distortion)
        lens = str(fields.get("lens", "pinhole")).lower()
        camera = Camera(*intrinsics, size if all(size) else None, lens, distortion)  # type: ignore[arg-type,call-arg]
        return Calibration(camera, tuple(fields.get("label_origin", (0, 0, 0))))

    def _number(self, column: str) -> float | None:
        value = self.fields.get(column)
        if isinstance(value, str):
            if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", value):
                raise ValueError(f"The comma in {column} '{value}' has two meanings. Use a '.'.")
            try:
                value = float(value.replace(",", "."))
            except ValueError:
                raise ValueError(f"The {column} is '{value}'. Give a plain number.") from None
        return None if value is None or math.isnan(value) else float(value)


@lru_cache(maxsize=64)
def _read_calibration(name: str) -> Calibration:
    path: Path = location(name)
    with reaching(path):
        return read_calibration(path)


def _time(value: Any) -> datetime | None:
    """In UTC where it names a zone, and otherwise as it is written."""
    if value is None:
        return None
    try:
        if isinstance(value, str) and not re.fullmatch(r"\d+([.,]\d*)?", value):
            value = isoparse(value.upper())
        if not isinstance(value, datetime):
            seconds = float(str(value).replace(",", "."))
            if 30_000 < seconds < 10**8:  # A spreadsheet's count of days, or 20260301.
                raise ValueError
            return _EPOCH + timedelta(seconds=seconds)
    except (ValueError, OverflowError):
        raise InputError(
            f"The time is '{value}'. Give 2026-03-01T14:05:09Z, or seconds since 1970."
        ) from None
    return value.astimezone(timezone.utc).replace(tzinfo=None) if value.tzinfo else value
