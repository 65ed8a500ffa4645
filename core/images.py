"""Opening images within limits. All sizes and pixels are upright, after EXIF orientation."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from monolift.core.boxes import Array
from monolift.core.camera import PANORAMA
from monolift.core.errors import InputError
from monolift.core.files import read_bytes

ImageLike = str | PathLike[str] | bytes | Array | Image.Image

MAX_BYTES = 128 * 2**20
MAX_PIXELS = 80_000_000
MIN_SIDE = 16
FORMATS = ("JPEG", "PNG", "WEBP", "BMP")
SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".bmp")
_PANORAMA = re.compile(rb"ProjectionType\W+(equirectangular|cylindrical)", re.IGNORECASE)
_TOO_LARGE = f"The image is over the limit of {MAX_PIXELS // 10**6} megapixels. Scale it down."


def list_images(folder: Path) -> list[Path]:
    paths = (path for path in folder.iterdir() if not path.name.startswith("."))
    images = sorted(path for path in paths if path.suffix.lower() in SUFFIXES)
    if not images:
        raise InputError(f"{folder} holds no image ({', '.join(SUFFIXES)}). Check the path.")
    return images


@contextmanager
def naming(image: ImageLike) -> Iterator[None]:
    """Puts the image's path, if it has one, in front of any InputError that lacks it."""
    try:
        yield
    except InputError as error:
        if not isinstance(image, str | PathLike) or str(image) in str(error):
            raise
        raise InputError(f"{image}: {error}") from None


def encoded(image: ImageLike) -> bytes:
    """A file's bytes untouched, or pixels (RGB or grey uint8) in a lossless format."""
    if isinstance(image, bytes):
        return image
    if isinstance(image, str | PathLike):
        return read_bytes(Path(image), MAX_BYTES)
    if isinstance(image, np.ndarray):
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,), (4,)):
            raise InputError(
                f"The array is {image.dtype} {image.shape}. Give uint8 (height, width, 3) in RGB."
            )
        upright = Image.fromarray(image)
    else:
        upright = ImageOps.exif_transpose(image)
    _to_rgb(upright).save(buffer := io.BytesIO(), "BMP")
    return buffer.getvalue()


def check_bytes(data: bytes) -> None:
    if len(data) > MAX_BYTES:
        raise InputError(f"The image is over the limit of {MAX_BYTES >> 20} MiB. Compress it.")


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """The image with only its header read. Decoding faults in the block become InputErrors."""
    check_bytes(data)
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise InputError(_TOO_LARGE)
            if min(image.size) < MIN_SIDE:
                raise InputError(f"The image is {image.size}. Each side needs {MIN_SIDE} pixels.")
            if _PANORAMA.search(image.info.get("xmp", b"")):
                raise InputError(f"The image is {PANORAMA}")
            yield image
    except InputError:
        raise
    except Image.DecompressionBombError:
        raise InputError(_TOO_LARGE) from None
    except UnidentifiedImageError:
        raise InputError(f"This is not an image. Give one of {', '.join(FORMATS)}.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"The image is damaged ({error}). Copy or save it again.") from None


def upright_size(image: Image.Image) -> tuple[int, int]:
    return (image.height, image.width) if _is_sideways(image) else image.size


def upright_pixels(image: Image.Image, at_least: tuple[int, int] | None = None) -> Image.Image:
    """RGB pixels, reduced by the largest whole factor that still gives `at_least`."""
    if at_least is not None:  # A JPEG's decoder can do most of that, and save work.
        image.draft("RGB", at_least[::-1] if _is_sideways(image) else at_least)
    ImageOps.exif_transpose(image, in_place=True)
    factor = min(image.width // at_least[0], image.height // at_least[1]) if at_least else 1
    return _to_rgb(image).reduce(factor) if factor > 1 else _to_rgb(image)


def load(image: ImageLike, at_least: tuple[int, int] | None = None) -> Image.Image:
    with naming(image), opened(encoded(image)) as file:
        return upright_pixels(file, at_least).copy()


def size_of(image: ImageLike) -> tuple[int, int]:
    with naming(image), opened(encoded(image)) as file:
        return upright_size(file)


def _is_sideways(image: Image.Image) -> bool:
    return image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey instead of scaling it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return image if image.mode == "RGB" else image.convert("RGB")
