"""Every 3D box on the map, with an uncertainty that is long along its ray and short across it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from monolift.client.mapping.route import Route
from monolift.core.boxes import Array
from monolift.core.masks.vocabularies import cityscapes_classes, is_person

_ACROSS_METRES, _ACROSS_SHARE = 0.1, 0.005
# The model sees only part of a box that the frame cuts off.
_CUT_OFF_FACTOR = 2.5
_VEHICLES = {"car", "truck", "bus", "train"}


@dataclass(frozen=True)
class Sightings:
    """In the order of the route. Boxes of one `kind` may be one thing, whatever their labels."""

    frame: Array
    label: Array
    kind: Array
    score: Array
    box2d: Array
    size: Array
    position: Array
    bearing: Array
    covariance: Array
    is_cut_off: Array

    @cached_property
    def information(self) -> Array:
        return np.linalg.inv(self.covariance)

    @classmethod
    def along(cls, route: Route) -> "Sightings":
        scenes = [frame.objects for frame in route.frames]
        frame = np.repeat(np.arange(len(scenes)), list(map(len, scenes)))
        label, score, box2d, center, size, rotation, depth_sigma = (
            np.concatenate([getattr(scene, name) for scene in scenes])
            for name in ("label", "score", "box2d", "center", "size", "rotation", "depth_sigma")
        )
        names, index = np.unique(label, return_inverse=True)
        offset, front = (
            np.einsum("nij,nj->ni", route.turn[frame], x) for x in (center, rotation[..., 0])
        )
        last = np.array([x.camera.image_size for x in route.frames])[frame] - 2
        is_cut_off = (box2d[:, 0] <= 1) | (box2d[:, 2:] >= last).any(1)
        distance = np.hypot(*offset[:, :2].T).clip(min=0.1)
        along = depth_sigma * distance / center[:, 2].clip(min=0.1)
        across = np.hypot(
            _ACROSS_METRES + _ACROSS_SHARE * distance, route.heading_sigma[frame] * distance
        )
        ray, factor = offset[:, :2] / distance[:, None], np.where(is_cut_off, _CUT_OFF_FACTOR, 1)
        outer = ray[:, :, None] * ray[:, None]
        along, across, jitter = (
            np.square(x)[:, None, None]
            for x in (factor * along, factor * across, route.jitter[frame])
        )
        return cls(
            frame=frame,
            label=label,
            kind=np.array([_kind(name) for name in names], str)[index],
            score=score,
            box2d=box2d,
            size=size,
            position=route.position[frame] + offset,
            bearing=np.arctan2(front[:, 0], front[:, 1]),
            covariance=along * outer + across * (np.eye(2) - outer) + jitter * np.eye(2),
            is_cut_off=is_cut_off,
        )


def _kind(label: str) -> str:
    if is_person(label):
        return "person"
    return label if _VEHICLES.isdisjoint(cityscapes_classes(label)) else "vehicle"
