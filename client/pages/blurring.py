"""Takes from people and vehicles the detail that a face or a number plate needs."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from monolift.core.boxes import Array
from monolift.core.masks.vocabularies import is_person

_MARGIN = 0.12
# The most cells that are left across a box and down it. A face then spans three or four, and a
# plate's letters about one.
_PERSON_CELLS, _OTHER_CELLS = (6, 24), (36, 18)


def blurred(picture: Image.Image, boxes: Array, labels: Iterable[str]) -> Image.Image:
    """Each box is shrunk and enlarged again, so the detail is gone and cannot be restored."""
    picture, sides = picture.copy(), (boxes[:, 2:] - boxes[:, :2]).clip(min=0)
    limits = np.array([_PERSON_CELLS if is_person(x) else _OTHER_CELLS for x in labels]).reshape(
        -1, 2
    )
    cells = (sides / limits).max(1).clip(min=2)
    wider = np.hstack(
        [np.floor(boxes[:, :2] - _MARGIN * sides), np.ceil(boxes[:, 2:] + 1 + _MARGIN * sides)]
    )
    for box, cell in zip(wider.clip(0, picture.size * 2).astype(int).tolist(), cells, strict=True):
        width, height = box[2] - box[0], box[3] - box[1]
        if width > 0 and height > 0:
            size = (max(1, int(width / cell)), max(1, int(height / cell)))
            small = picture.crop(box).resize(size, Image.Resampling.BOX)
            picture.paste(small.resize((width, height), Image.Resampling.BICUBIC), box[:2])
    return picture
