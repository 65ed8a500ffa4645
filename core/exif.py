"""The camera, the place and the time that a photo's EXIF gives."""

import math
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.pose import Pose

_FILM_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}
_SHAPE_TOLERANCE = 0.01
_MALFORMED = (KeyError, ValueError, TypeError, AttributeError, ZeroDivisionError)


def exif_camera(image: images.ImageLike) -> Camera | None:
    """None if it gives no focal length in pixels, or if the photo was cropped to another shape."""
    with images.naming(image), images.opened(images.encoded(image)) as file:
        tags, size = file.getexif().get_ifd(IFD.Exif), images.upright_size(file)

    def number(tag: int) -> float:
        try:
            value = float(tags.get(tag, 0))
        except (TypeError, ValueError, ZeroDivisionError):
            return 0
        return value if 0 < value < math.inf else 0

    short, long = sorted(map(number, (Base.ExifImageWidth, Base.ExifImageHeight)))
    if short and abs(short / long - min(size) / max(size)) > _SHAPE_TOLERANCE:
        return None
    focal = number(Base.FocalLengthIn35mmFilm) * math.hypot(*size) / _FILM_DIAGONAL
    unit = _MILLIMETRES.get(int(number(Base.FocalPlaneResolutionUnit)) or 2)
    if not focal and short and unit:
        # The sensor's pitch is stated for the photo as it was taken.
        per_millimetre = number(Base.FocalPlaneXResolution) / unit * max(size) / long
        focal = number(Base.FocalLength) * per_millimetre
    return Camera.from_focal(focal, size) if focal else None


def exif_place(image: bytes) -> tuple[Pose | None, datetime | None]:
    """What is missing or malformed is None."""
    with images.opened(image) as file:
        gps, tags = (file.getexif().get_ifd(part) for part in (IFD.GPSInfo, IFD.Exif))
    pose = time = None
    with suppress(*_MALFORMED):
        latitude = _degrees(gps[GPS.GPSLatitude], gps[GPS.GPSLatitudeRef], "S")
        longitude = _degrees(gps[GPS.GPSLongitude], gps[GPS.GPSLongitudeRef], "W")
        altitude = _finite(gps.get(GPS.GPSAltitude))
        if altitude and gps.get(GPS.GPSAltitudeRef) in (1, b"\x01"):
            altitude = -altitude
        # A magnetic heading can be 20 degrees off, which is worse than the track's.
        is_true = gps.get(GPS.GPSImgDirectionRef, "T") == "T"
        heading = _finite(gps.get(GPS.GPSImgDirection)) if is_true else None
        accuracy = _finite(gps.get(GPS.GPSHPositioningError)) or None
        if (latitude or longitude) and gps.get(GPS.GPSStatus) != "V":
            pose = Pose(latitude, longitude, altitude, heading, accuracy=accuracy)
    with suppress(*_MALFORMED):
        text, zone = tags[Base.DateTimeOriginal], tags.get(Base.OffsetTimeOriginal, "").strip(" :")
        time = datetime.strptime(text + zone, "%Y:%m:%d %H:%M:%S" + "%z" * bool(zone))
        time += timedelta(seconds=float("0." + tags.get(Base.SubsecTimeOriginal, "")))
    return pose, time


def _degrees(parts: tuple[Any, ...], side: str, negative: str) -> float:
    degrees = sum(float(part) / 60**index for index, part in enumerate(parts))
    return -degrees if side.upper().startswith(negative) else degrees


def _finite(value: Any) -> float | None:
    return float(value) if value is not None and math.isfinite(value) else None
