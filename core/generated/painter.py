"""Flat-shaded convex solids, painted back to front through any camera."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw

from monolift.core.boxes import Array, clip_to_front
from monolift.core.camera import Camera

Colour = tuple[int, int, int]
_OVERSAMPLING = 2
_SUN = np.array([0.45, -0.8, -0.4])


@dataclass(frozen=True)
class Face:
    """A flat polygon (points, 3), seen from the side that `normal` points to."""

    points: Array
    normal: Array
    colour: Colour

    def inset(self, share: float, colour: Colour) -> "Face":
        middle = self.points.mean(0)
        return Face(middle + share * (self.points - middle), self.normal, colour)

    def placed(self, scale: Array, rotation: Array, position: Array) -> "Face":
        normal = rotation @ (self.normal / scale)
        points = (self.points * scale) @ rotation.T + position
        return Face(points, normal / np.linalg.norm(normal), self.colour)


def prism(profile: ArrayLike, near: float, far: float, colour: Colour) -> list[Face]:
    """A convex (x, y) outline swept along z: its two ends, then a face for each edge."""
    outline = np.asarray(profile, float)
    ends = [np.column_stack([outline, np.full(len(outline), z)]) for z in (near, far)]
    faces = [Face(end, np.array([0, 0, z]), colour) for end, z in zip(ends, (-1, 1), strict=True)]
    for index in range(len(outline)):
        (x0, y0), (x1, y1) = outline[index - 1], outline[index]
        normal = np.array([y1 - y0, x0 - x1, 0])
        normal *= np.sign(normal[:2] @ (outline[index] - outline.mean(0)))
        points = [ends[0][index - 1], ends[0][index], ends[1][index], ends[1][index - 1]]
        faces.append(Face(np.array(points), normal / np.linalg.norm(normal), colour))
    return faces


def rectangle(x0: float, x1: float, y0: float, y1: float) -> Array:
    return np.array([(x0, y0), (x1, y0), (x1, y1), (x0, y1)])


def ellipse(x: float, y: float, across: float, down: float) -> Array:
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    return np.column_stack([x + across * np.cos(angles), y + down * np.sin(angles)])


def panel(outline: Array, axis: int, at: float, facing: float, colour: Colour) -> Face:
    """An outline in the plane where `axis` equals `at`, drawn in the two other axes."""
    return Face(np.insert(outline, axis, at, axis=1), np.eye(3)[axis] * np.sign(facing), colour)


class Painter:
    """Faces are given in the level frame around the camera."""

    def __init__(self, camera: Camera, sky: Colour) -> None:
        width, height = camera.image_size
        self.camera, self.levelling = camera, camera.levelling
        self.image = Image.new("RGB", (width * _OVERSAMPLING, height * _OVERSAMPLING), sky)
        self.owners = Image.new("L", camera.image_size)

    def outlines(self, faces: Sequence[Face]) -> list[tuple[Face, Array]]:
        """The faces that turn towards the camera, each with its pixels."""
        visible = []
        for face in faces:
            if face.normal @ face.points[0] >= 0:
                continue
            points = clip_to_front(face.points @ self.levelling)
            if self.camera.is_distorted and len(points):  # Straight edges bend.
                points = points / np.linalg.norm(points, axis=1, keepdims=True)
                steps = np.linspace(0, 1, 64, endpoint=False)[:, None, None]
                points = points + steps * (np.roll(points, -1, 0) - points)
                points = self.camera.within_lens(points.swapaxes(0, 1).reshape(-1, 3))
            if len(points):
                visible.append((face, self.camera.project(points).clip(-1e6, 1e6)))
        return visible

    def paint(self, faces: Sequence[Face], owner: int = 0) -> int:
        """Paint over all that came before. Returns how many pixels the owner then has."""
        colours, owners = ImageDraw.Draw(self.image), ImageDraw.Draw(self.owners)
        for face, pixels in self.outlines(faces):
            light = 0.75 + 0.25 * face.normal @ _SUN
            fill = tuple(int(light * channel) for channel in face.colour)
            colours.polygon(((pixels + 0.5) * _OVERSAMPLING).ravel().tolist(), fill)
            owners.polygon((pixels + 0.5).ravel().tolist(), owner)
        return self.owners.histogram()[owner] if owner else 0

    def finish(self) -> Image.Image:
        return self.image.reduce(_OVERSAMPLING)
