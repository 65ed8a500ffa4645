"""Takes from people and vehicles the detail that a face or a number plate needs."""

import numpy as np
from PIL import Image

from monolift.core.boxes import Array

_MARGIN = 0.12
# The most cells that are left across a box and down it. A face then spans three or four, and a
# plate's letters about one.
_PERSON_CELLS, _OTHER_CELLS = (6, 24), (36, 18)


def blurred(picture: Image.Image, boxes: Array, is_person: Array) -> Image.Image:
    """Each box is shrunk and enlarged again, so the detail is gone and cannot be restored."""
    result, sides = picture.copy(), (boxes[:, 2:] - boxes[:, :2]).clip(min=0)
    cells = (sides / np.where(is_person[:, None], _PERSON_CELLS, _OTHER_CELLS)).max(1).clip(min=2)
    wider = np.hstack([boxes[:, :2] - _MARGIN * sides, boxes[:, 2:] + 2 + _MARGIN * sides])
    wider = wider.clip(0, picture.size * 2).astype(int)
    for row in np.argsort(cells):  # Where boxes overlap, the coarser wins.
        box, size = wider[row].tolist(), wider[row, 2:] - wider[row, :2]
        if size.min() > 0:
            few = (size / cells[row]).astype(int).clip(min=1)
            small = picture.crop(box).resize(tuple(few), Image.Resampling.BOX)
            result.paste(small.resize(tuple(size), Image.Resampling.BICUBIC), box[:2])
    return result
