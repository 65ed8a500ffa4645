"""A straight street with buildings and traffic, and the labels of what a camera sees of it."""

import io
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image

from monolift.core.boxes import SIZE_TO_AXES, Array, area_2d, yaw_rotation
from monolift.core.camera import Camera
from monolift.core.generated.painter import Colour, Face, Painter, panel, prism, rectangle
from monolift.core.generated.shapes import KINDS, pole, random_colour
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.objects import KittiObjects
from monolift.core.masks.vocabularies import CITYSCAPES_IDS, cityscapes_classes
from monolift.core.scene import Scene

STREET_CAMERA = Camera.from_focal(720.0, (1242, 375))
CLASSES = tuple(KINDS)
DEFAULT_HEIGHT = 1.65
KERB = 6.5
_NEAREST = 3.0
# Their numbers in the painter's map of owners, above those of the traffic.
_STUFF = {
    name: 250 + index
    for index, name in enumerate(
        ("pole", "traffic sign", "terrain", "sidewalk", "road", "building")
    )
}
# The shares of an object that are hidden when KITTI's occlusion levels 1 and 2 begin.
_OCCLUSION_STEPS = (0.1, 0.5)


def generate(seed: int, camera: Camera = STREET_CAMERA) -> tuple[Image.Image, KittiObjects]:
    """The same seed and camera always give the same picture and labels."""
    return _street(seed, camera)[:2]


def generated_jpeg(seed: int) -> bytes:
    buffer = io.BytesIO()
    generate(seed)[0].save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


@dataclass(frozen=True)
class Street:
    """In the level frame of a camera that looks along it.

    Attributes:
        stuff: The faces of each class of ground, and of the buildings, in the order of painting.
        poles: Rows of x, z, height, and whether it carries a sign.
    """

    ground: float
    sky: Colour
    stuff: dict[str, list[Face]]
    traffic: Scene
    paints: list[Colour]
    poles: Array

    @classmethod
    def of(cls, seed: int, ground: float = DEFAULT_HEIGHT) -> "Street":
        random = np.random.default_rng(seed)
        sky = (int(random.integers(140, 200)), int(random.integers(190, 220)), 240)
        terrain, sidewalk, *road = _road(random, ground)
        stuff = {"terrain": [terrain], "sidewalk": [sidewalk], "road": road}
        stuff["building"] = _buildings(random, ground)
        traffic = _traffic(random, ground)
        paints = [random_colour(random, 25, 256) for _ in traffic.label]
        along = 8 + 11 * np.arange(5) + random.uniform(0, 5, 5)
        across = (KERB + 0.5) * (-1) ** (seed + np.arange(5))
        poles = np.column_stack([across, along, random.uniform(3, 5, 5), random.random(5) < 0.5])
        return cls(ground, sky, stuff, traffic, paints, poles)

    def ahead(self, metres: float) -> "Street":
        """As a camera sees it that has moved on by this much."""
        shift = np.array([0, 0, -metres])
        stuff = {
            name: [replace(face, points=face.points + shift) for face in faces]
            for name, faces in self.stuff.items()
        }
        traffic = replace(self.traffic, center=self.traffic.center + shift)
        return replace(self, stuff=stuff, traffic=traffic, poles=self.poles - [0, metres, 0, 0])


def _street(seed: int, camera: Camera) -> tuple[Image.Image, KittiObjects, Array]:
    return photograph(Street.of(seed, camera.height or DEFAULT_HEIGHT), camera)


def photograph(street: Street, camera: Camera) -> tuple[Image.Image, KittiObjects, Array]:
    """The picture, its labels, and its instance map as KITTI semantics stores one."""
    painter, traffic = Painter(camera, street.sky), street.traffic
    for name, faces in street.stuff.items():
        painter.paint(faces, _STUFF[name])
    boxes, painted = np.zeros((len(traffic), 4)), np.zeros(len(traffic))
    places = np.vstack([traffic.center[:, ::2], street.poles[:, :2]])
    for row in np.argsort(-np.hypot(*places.T)).tolist():
        if row >= len(traffic):
            for name, faces in pole(street.ground, *street.poles[row - len(traffic)]).items():
                painter.paint(faces, _STUFF[name])
            continue
        pose = (traffic.size[row, SIZE_TO_AXES], traffic.rotation[row], traffic.center[row])
        shape = KINDS[traffic.label[row]][0](street.paints[row])
        parts = [[face.placed(*pose) for face in part] for part in shape]
        parts.sort(key=lambda part: -np.linalg.norm(part[-1].points.mean(0)[[0, 2]]))
        faces = [face for part in parts for face in part]
        shadow = panel(rectangle(-0.5, 0.5, -0.5, 0.5), 1, 0.5, -1, (48, 48, 52))
        painter.paint([shadow.placed(*pose)], _STUFF["road"])
        painted[row] = painter.paint(faces, owner=row + 1)
        pixels = np.concatenate(
            [pixels for _, pixels in painter.outlines(faces)] or [np.zeros((1, 2))]
        )
        boxes[row] = *pixels.min(0), *pixels.max(0)

    visible = np.array(painter.owners.histogram()[1 : len(traffic) + 1])
    clipped = boxes.clip(0, np.tile(camera.image_size, 2) - 1)
    level = camera.levelling
    seen = replace(
        traffic, box2d=clipped, center=traffic.center @ level, rotation=level.T @ traffic.rotation
    )
    labels = KittiObjects.from_scene(seen)
    labels.truncation[:] = 1 - area_2d(clipped) / area_2d(boxes).clip(min=1e-6)
    labels.occlusion[:] = np.digitize(1 - visible / painted.clip(min=1), _OCCLUSION_STEPS)
    ids = np.full(256, 256 * CITYSCAPES_IDS["sky"], np.uint16)
    ids[list(_STUFF.values())] = [256 * CITYSCAPES_IDS[name] for name in _STUFF]
    for owner, label in enumerate(traffic.label, 1):
        ids[owner] = 256 * CITYSCAPES_IDS[cityscapes_classes(label)[0]] + owner
    return painter.finish(), labels[visible > 0.15 * painted + 4], ids[np.asarray(painter.owners)]


def write_kitti(
    root: Path, splits: dict[str, range], camera: Camera = STREET_CAMERA, masks: bool = False
) -> None:
    """A folder in KITTI's layout. Each split's range gives the seeds, which name its frames."""
    images, calibrations, labels = (
        root / "training" / name for name in ("image_2", "calib", "label_2")
    )
    for folder in (images, calibrations, labels, root / "ImageSets"):
        folder.mkdir(parents=True, exist_ok=True)
    for split, seeds in splits.items():
        (root / "ImageSets" / f"{split}.txt").write_text("".join(f"{seed:06}\n" for seed in seeds))
        for seed in seeds:
            image, objects, instances = _street(seed, camera)
            if masks:
                (folder := images.with_name("instance")).mkdir(exist_ok=True)
                Image.fromarray(instances).save(folder / f"{seed:06}.png")
            image.save(images / f"{seed:06}.jpg", quality=90)
            (calibrations / f"{seed:06}.txt").write_text(Calibration(camera).to_text())
            (labels / f"{seed:06}.txt").write_text(objects.to_text(with_score=False))


def _road(random: np.random.Generator, ground: float) -> list[Face]:
    def strip(x: float, half_width: float, near: float, far: float, colour: Colour) -> Face:
        return panel(rectangle(x - half_width, x + half_width, near, far), 1, ground, -1, colour)

    grey = int(random.integers(80, 125))
    faces = [
        strip(0, 2000, -10, 2000, (105, 135, 85)),
        strip(0, KERB + 4.5, -10, 2000, (175, 170, 162)),
        strip(0, KERB, -10, 2000, (grey, grey, grey + 5)),
    ]
    starts = np.arange(random.uniform(0, 7), 90, 7)
    return faces + [strip(x, 0.07, z, z + 3, (245, 245, 240)) for x in (-1.7, 1.7) for z in starts]


def _buildings(random: np.random.Generator, ground: float) -> list[Face]:
    faces = []
    for side in (-1, 1):
        far = 130.0
        while far > 0:
            near, top = far - random.uniform(9, 18), ground - random.uniform(5, 15)
            front = side * (KERB + 4.5)
            outline = rectangle(front, front + side * 12, top, ground)
            faces += prism(outline, near, far, random_colour(random, 150, 235))
            faces += [
                panel(rectangle(y, y + 1.4, z, z + 1.3), 0, front, -side, (70, 90, 115))
                for y in np.arange(ground - 2.5, top + 0.5, -3)
                for z in np.arange(near + 1, far - 1.5, 3)
                if far < 80
            ]
            far = near - random.choice([0, 0, 5])
    return faces


def _traffic(random: np.random.Generator, ground: float) -> Scene:
    """Objects that do not touch, farthest first, in the level frame."""
    rows: list[list[float]] = []
    for class_id in random.choice(len(CLASSES), 12, p=[kind[2] for kind in KINDS.values()]):
        size = np.multiply(KINDS[CLASSES[class_id]][1], random.uniform(0.96, 1.04, 3))
        x, yaw = _lane(random, CLASSES[class_id])
        z = _NEAREST + size[0] / 2 + 42 * random.uniform() ** 1.3
        turned = np.abs(yaw_rotation(yaw)[::2, ::2]) @ size[:2] / 2 + 0.3
        if all((np.abs([x - row[1], z - row[3]]) > turned + row[8:]).any() for row in rows):
            rows.append([class_id, x, ground - size[2] / 2, z, *size, yaw, *turned])
    table: Array = np.array(sorted(rows, key=lambda row: -np.hypot(row[1], row[3])))
    count = len(table)
    columns = (table[:, 1:4], table[:, 4:7], yaw_rotation(table[:, 7]), np.zeros(count))
    return Scene(CLASSES, table[:, 0], np.ones(count), np.zeros((count, 4)), *columns)


def _lane(random: np.random.Generator, label: str) -> tuple[float, float]:
    """Where across the street an object of this class stands, and its yaw."""
    side = random.choice([-1, 1])
    if label == "Pedestrian":
        return side * random.uniform(KERB - 1, KERB + 3.5), random.uniform(-np.pi, np.pi)
    x = side * random.choice([5.6] if label == "Cyclist" else [0.1, 3.2, 3.2, 5.2])
    turn = random.uniform(-np.pi, np.pi) if label == "Car" and random.uniform() < 0.15 else 0
    return x + random.uniform(-0.3, 0.3), -side * np.pi / 2 + turn + random.normal(0, 0.04)
