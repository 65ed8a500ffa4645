"""The semantic point cloud, as LAS 1.4."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import laspy
import numpy as np

from monolift.client.mapping.ground import CELL
from monolift.client.mapping.observing import LANDMARKS
from monolift.client.mapping.route import Route
from monolift.client.mapping.things import Thing
from monolift.core.boxes import Array, axis_rotation
from monolift.core.files import replacing
from monolift.core.masks.vocabularies import CITYSCAPES, cityscapes_classes

# LAS has codes of its own for ground and for road surface. Those from 64 are free.
_CODES = {"terrain": 2, "road": 11, "sidewalk": 64} | {
    name: 65 + index for index, name in enumerate((*LANDMARKS, *CITYSCAPES.names[11:]))
}
_UNCLASSIFIED = 1
_COLOURS = {label.name: label.color for label in CITYSCAPES}


class Cloud:
    def __init__(self, writer: laspy.LasWriter) -> None:
        self._writer = writer

    def add(self, points: Array, label: str) -> None:
        name = next(iter(cityscapes_classes(label)), "")
        record = laspy.ScaleAwarePointRecord.zeros(len(points), header=self._writer.header)
        record.x, record.y, record.z = points.T
        values = dict(
            zip(
                ("red", "green", "blue"),
                np.multiply(_COLOURS.get(name, (200,) * 3), 257),
                strict=True,
            )
        )
        values |= {
            "classification": _CODES.get(name, _UNCLASSIFIED),
            "bit_fields": 0x11,
        }  # Return 1 of 1.
        for field, value in values.items():
            record.array[field] = value
        self._writer.write_points(record)

    def add_thing(self, thing: Thing) -> None:
        """Its box's surface. What has no known length is as long as it is wide."""
        size = np.where(np.isnan(thing.size), thing.size[1], thing.size)[[1, 0, 2]]
        counts = np.ceil(size / CELL).astype(int).clip(1, 200)
        steps = np.indices(counts + 1).reshape(3, -1).T / counts - 0.5
        surface = steps[(np.abs(steps) == 0.5).any(1)] * size
        self.add(surface @ axis_rotation(2, thing.bearing or 0) + thing.position, thing.label)


@contextmanager
def writing_cloud(path: Path, route: Route) -> Iterator[Cloud]:
    header = laspy.LasHeader(point_format=7, version="1.4")
    header.scales, header.offsets = np.full(3, 0.01), route.position[0].round()
    header.generating_software = "Monolift"
    header.add_crs(route.crs)
    with replacing(path) as scratch, laspy.open(scratch, "w", header=header) as writer:
        yield Cloud(writer)
