"""The camera that a photo's EXIF describes."""

import math

from PIL.ExifTags import IFD, Base

from monolift.core import images
from monolift.core.camera import Camera

_FILM_DIAGONAL = math.hypot(36, 24)
_MILLIMETRES = {2: 25.4, 3: 10.0, 4: 1.0}
_SHAPE_TOLERANCE = 0.01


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
