"""nuScenes' photos with their boxes in the camera's frame, and the way back."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monolift.core.boxes import area_2d, corners
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.objects import DONT_CARE, KittiObjects
from monolift.core.nuscenes.classes import BICYCLE_RACK, CLASS_OF_CATEGORY, KINDS
from monolift.core.nuscenes.tables import Box, Photo, Pose, Sample, read_samples
from monolift.core.scene import Scene

# Our box has y down and z to its left. nuScenes' has y to its left and z up.
_OURS_TO_THEIRS = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])
_NEAREST = 0.1
_FROM_KITTI = {"van": ("car", "vehicle.parked"), "cyclist": ("bicycle", "cycle.with_rider")}


@dataclass(frozen=True, eq=False)
class NuScenesFrame:
    sample: Sample
    photo: Photo

    @property
    def image(self) -> Path:
        return self.photo.image

    @property
    def name(self) -> str:
        return self.image.stem

    def calibration(self) -> Calibration:
        return Calibration(self.photo.camera)

    def labels(self) -> KittiObjects:
        """What the camera sees. Bicycle racks, and what is mostly hidden, are DontCare."""
        camera, (turn, position) = self.photo.camera, self.photo.pose
        boxes = [
            x for x in self.sample.boxes if x.name in CLASS_OF_CATEGORY or x.name == BICYCLE_RACK
        ]
        if not boxes:
            return KittiObjects.empty()
        center = (np.array([box.pose.position for box in boxes]) - position) @ turn
        rotation = turn.T @ np.array([box.pose.rotation for box in boxes]) @ _OURS_TO_THEIRS
        size = np.array([box.size for box in boxes])
        points = corners(center, size, rotation)
        pixels = camera.project(points.clip([-np.inf, -np.inf, _NEAREST]))
        whole = np.hstack([pixels.min(1), pixels.max(1)])
        box2d = whole.clip(0, np.tile(camera.image_size, 2) - 1)
        classes = (*KINDS, DONT_CARE)
        names = [
            CLASS_OF_CATEGORY.get(x.name, DONT_CARE) if x.visibility > 1 else DONT_CARE
            for x in boxes
        ]
        class_id, ones = np.array([classes.index(name) for name in names]), np.ones(len(boxes))
        labels = KittiObjects.from_scene(
            Scene(classes, class_id, ones, box2d, center, size, rotation, 0 * ones)
        )
        labels.truncation[:] = 1 - area_2d(box2d) / area_2d(whole).clip(min=1e-6)
        labels.occlusion[:] = [4 - box.visibility for box in boxes]
        return labels[(center[:, 2] > _NEAREST) & (area_2d(box2d) > 0)]

    def global_boxes(self, scene: Scene) -> list[Box]:
        """The objects that nuScenes has a class for. Their velocity is zero."""
        boxes = []
        for row in np.flatnonzero(scene.has_3d):
            label = scene.label[row].lower()
            if label in KINDS or label in _FROM_KITTI:
                name, attribute = _FROM_KITTI.get(label) or (label, KINDS[label].attribute)
                pose = Pose(scene.rotation[row] @ _OURS_TO_THEIRS.T, scene.center[row]).then(
                    self.photo.pose
                )
                boxes.append(
                    Box(
                        name, pose, scene.size[row], np.zeros(2), attribute, float(scene.score[row])
                    )
                )
        return boxes


def read_frames(root: Path, split: str, with_boxes: bool = True) -> list[NuScenesFrame]:
    samples = read_samples(root, split, with_boxes)
    return [NuScenesFrame(sample, photo) for sample in samples for photo in sample.photos]
