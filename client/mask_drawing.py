"""A panoptic map as tints and outlines on its photo, and a legend for it."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monolift.core.masks.panoptic import Panoptic

_TINT = 115  # Of 255.
_LINE, _FONT_SIZE, _MARGIN = 22, 13, 8


def tinted(photo: Image.Image, panoptic: Panoptic) -> Image.Image:
    """Each class has its colour. Things are outlined, so that neighbours stay apart."""
    height, width = panoptic.segment_map.shape
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int)
        for new, old in ((photo.height, height), (photo.width, width))
    )
    shown = replace(panoptic, segment_map=(ids := panoptic.segment_map[rows][:, columns]))
    tints = [(*panoptic.labels[index].color, _TINT) for index in panoptic.segment_class]
    layer = shown.paint(np.array(tints, np.uint8).reshape(-1, 4), 0)
    padded = np.pad(ids, 1, "edge")
    around = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    layer[shown.paint(panoptic.is_thing, False) & (ids != np.stack(around)).any(0)] = 255
    return Image.composite(overlay := Image.fromarray(layer), photo, overlay)


def legend(panoptic: Panoptic, width: int, background: str, text_colour: str) -> Image.Image:
    font, x, line, entries = ImageFont.load_default(_FONT_SIZE), _MARGIN, 0, []
    for label in (panoptic.labels[index] for index in np.unique(panoptic.segment_class)):
        name = label.name.removeprefix(f"{label.category}--")
        length = int(font.getlength(name)) + _LINE + 2 * _MARGIN
        if x + length > width and x > _MARGIN:
            x, line = _MARGIN, line + 1
        entries.append((x, _MARGIN + line * _LINE, name, label.color))
        x += length
    strip = Image.new("RGB", (width, (line + 1) * _LINE + _MARGIN), background)
    pen = ImageDraw.Draw(strip)
    for x, y, name, colour in entries:
        pen.rectangle([x, y, x + 14, y + 14], colour, text_colour)
        pen.text((x + _LINE, y - 1), name, text_colour, font)
    return strip
