"""The page of `monolift map`."""

from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
from PIL import Image, ImageDraw

from monolift.client.batch.storage import location, reaching
from monolift.client.mapping.mapper import Map
from monolift.client.mapping.observing import Observed
from monolift.client.pages.blurring import blurred
from monolift.client.pages.rendering import picture_url, write_page
from monolift.core import images
from monolift.core.boxes import Array, intersection_2d
from monolift.core.errors import InputError, MonoliftError
from monolift.core.files import read_bytes

# With these, a page takes about 100 MB.
MAX_PICTURES = 10_000
_SIZE = np.array([240, 180])
_SURROUNDINGS = 1.5


def tile_origin(template: str) -> str:
    parts = urlsplit(template)
    is_template = all(f"{{{axis}}}" in template for axis in "zxy")
    if parts.scheme not in ("http", "https") or not is_template or set(parts.netloc) & set("{ ;'@"):
        raise InputError(
            f"--tiles is '{template}'. Give one like https://HOST/{{z}}/{{x}}/{{y}}.png."
        )
    return f"{parts.scheme}://{parts.netloc}"


def write_map_page(
    path: Path, found: Map, tiles: str | None, blur: bool, trusts_boxes: bool
) -> int:
    """Returns how many things have no picture.

    Args:
        trusts_boxes: Whether the frames kept their weak boxes. If not, all of a picture is blurred.
    """
    by_frame, pictures = defaultdict(list), {}
    numbers = sorted(range(len(found.things)), key=lambda number: -len(found.things[number].frames))
    for number in numbers[:MAX_PICTURES]:
        by_frame[found.things[number].best[0]].append(number)
    for row, shown in by_frame.items():
        frame = found.route.frames[row]
        with suppress(MonoliftError), reaching(source := location(frame.image)):
            photo = images.load(read_bytes(source, images.MAX_BYTES))
            # Another image under the same name would be blurred in the wrong places.
            for number in shown if photo.size == frame.camera.size else ():
                picture = _picture(photo, frame, found.things[number].best[1], blur, trusts_boxes)
                pictures[number] = picture_url(picture)
    # A shared page should not give away the folders that the images were in.
    layers = {
        name: [x | {"properties": _without_folder(x["properties"])} for x in features]
        for name, features in found.layers.items()
    }
    data = {"layers": layers, "pictures": pictures, "tiles": tiles}
    write_page(path, "map.html", data=data, tile_origin=tile_origin(tiles) if tiles else "")
    return len(found.things) - len(pictures)


def _without_folder(properties: dict[str, object]) -> dict[str, object]:
    return {key: Path(str(x)).name if key == "best_frame" else x for key, x in properties.items()}


def _picture(
    photo: Image.Image, frame: Observed, box: Array, blur: bool, trusts_boxes: bool
) -> Image.Image:
    scale = max(0.5, _SURROUNDINGS * ((box[2:] - box[:2]) / _SIZE).max())
    middle, reach = (box[:2] + box[2:]) / 2, scale * _SIZE / 2
    window = np.append(middle - reach, middle + reach).clip(0, photo.size * 2).round()
    size = np.ceil((window[2:] - window[:2]) / scale).astype(int).clip(min=1)
    picture = photo.resize(tuple(size), Image.Resampling.BILINEAR, tuple(window))

    def inside(boxes: Array) -> Array:
        return (boxes - np.tile(window[:2], 2)) / scale

    if blur:
        is_near = intersection_2d(frame.private, window + scale * np.array([-20, -20, 20, 20])) > 0
        boxes, people = inside(frame.private[is_near]), frame.is_person[is_near]
        if not trusts_boxes:
            boxes, people = np.vstack([boxes, [0, 0, *size]]), np.append(people, False)
        picture = blurred(picture, boxes, people)
    ImageDraw.Draw(picture).rectangle(inside(box).tolist(), outline="#ffe14d")
    return picture
