"""A picture of boxes and masks on their image, beside a bird's-eye view."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from monolift.client.mask_drawing import legend, tinted
from monolift.core import images
from monolift.core.boxes import Array, clip_to_front
from monolift.core.camera import Camera
from monolift.core.files import replacing
from monolift.core.scene import Scene

_COLOURS = ("#2ee6a8", "#4db8ff", "#ffb020", "#ff5c8a", "#d9f24a", "#b78cff", "#ff8a4d", "#5ce1e6")
_EDGES = [
    (i, j) for a in range(4) for i, j in ((a, (a + 1) % 4), (a + 4, (a + 1) % 4 + 4), (a, a + 4))
]
_FRONT = [0, 1, 5, 4]
_BACKGROUND, _GRID, _GRID_TEXT = "#14181f", "#333b48", "#98a3b3"
_TRUTH = "#ffffff"
_HEIGHT, _MAX_WIDTH = 540, 1800
_FONT_SIZE = 14


def draw(
    image: images.ImageLike, camera: Camera | None, scene: Scene, truth: Scene | None = None
) -> Image.Image:
    """A box's front face is tinted. In the plan, a line along the ray spans one sigma each way.

    `truth` is drawn in white.
    """
    size = images.size_of(image)
    scale = min(_HEIGHT / size[1], _MAX_WIDTH / size[0])
    shown = max(1, round(size[0] * scale)), max(1, round(size[1] * scale))
    photo = images.load(image, at_least=shown).resize(shown)
    if scene.panoptic is not None:
        photo = tinted(photo, scene.panoptic)
    solid = scene[scene.has_3d]
    solid = solid[np.argsort(-solid.center[:, 2])]
    panels = [photo]
    if camera is not None:
        camera = camera.for_image(size)
        layers = [(solid, _colours(solid))]
        layers[:0] = [(truth, [_TRUTH] * len(truth))] if truth else []
        for layer in layers:
            _draw_boxes(photo, camera.resized(photo.size), *layer)
        panels.append(_plan(camera, layers))
    for box in truth.box2d if truth and camera is None else ():
        ImageDraw.Draw(photo).rectangle((box * scale).tolist(), outline=_TRUTH)
    _name_objects(photo, scene, scale)
    width, height = sum(panel.width for panel in panels), max(panel.height for panel in panels)
    key = legend(scene.panoptic, width, _BACKGROUND, _GRID_TEXT) if scene.panoptic else None
    picture = Image.new("RGB", (width, height + (key.height if key else 0)), _BACKGROUND)
    for panel, left in zip(panels, (0, photo.width), strict=False):
        picture.paste(panel, (left, (height - panel.height) // 2))
    if key:
        picture.paste(key, (0, height))
    return picture


def save(picture: Image.Image, path: Path) -> None:
    with replacing(path) as scratch:
        picture.save(scratch, quality=90, subsampling=0)


def picture_paths(sources: list[Path], folder: Path) -> list[Path]:
    """A file in `folder` for each source. None is a source, and no two are the same."""
    paths: dict[Path, None] = {}
    taken = {source.resolve() for source in sources}
    for source in sources:
        path, copy = folder / f"{source.stem}.boxes.jpg", 1
        while path in paths or path.resolve() in taken:
            copy += 1
            path = folder / f"{source.stem}-{copy}.boxes.jpg"
        paths[path] = None
    return list(paths)


def _draw_boxes(photo: Image.Image, camera: Camera, scene: Scene, colours: list[str]) -> None:
    pen = ImageDraw.Draw(photo, "RGBA")

    def pixels(points: Array) -> list[float]:
        return camera.project(camera.within_lens(points)).ravel().tolist()

    for corners, colour in zip(scene.corners, colours, strict=True):
        if len(front := clip_to_front(corners[_FRONT])):
            pen.polygon(pixels(front), colour + "38")
        for edge in _EDGES:
            if len(ends := clip_to_front(corners[list(edge)])):  # Many points: a lens bends edges.
                pen.line(pixels(np.linspace(ends[0], ends[1], 12)), colour, 2)


def _name_objects(photo: Image.Image, scene: Scene, scale: float) -> None:
    """An object with no 3D box gets its 2D box, and no distance."""
    pen, font = ImageDraw.Draw(photo, "RGBA"), ImageFont.load_default(_FONT_SIZE)
    written: list[tuple[float, float, float, float]] = []
    for row in np.argsort(-scene.score):
        box, text = scene.box2d[row] * scale, scene.label[row]
        if scene.has_3d[row]:
            text += f" {scene.center[row, 2]:.1f} m"
        else:
            pen.rectangle(box.tolist(), outline=_colours(scene)[row])
        width, height = pen.textlength(text, font) + 6, _FONT_SIZE + 4
        x = float(np.clip(box[::2].mean() - width / 2, 0, photo.width - width))
        y = max(float(box[1]) - height - 4, 0)
        if not any(
            x < x1 and x0 < x + width and y < y1 and y0 < y + height for x0, y0, x1, y1 in written
        ):
            written.append((x, y, x + width, y + height))
            pen.rectangle(written[-1], _BACKGROUND + "c8")
            pen.text((x + 3, y + 1), text, _colours(scene)[row], font)


def _plan(camera: Camera, layers: list[tuple[Scene, list[str]]]) -> Image.Image:
    plan = Image.new("RGB", (_HEIGHT, _HEIGHT), _BACKGROUND)
    pen, font = ImageDraw.Draw(plan, "RGBA"), ImageFont.load_default(_FONT_SIZE - 2)
    level, origin = camera.levelling.T, np.array([_HEIGHT / 2, _HEIGHT - 12])
    footprints = np.concatenate([scene.corners @ level for scene, _ in layers])[:, :4]
    reach = 10 * np.ceil(max(30, np.abs(footprints * (2, 0, 1)).max(initial=0)) / 10)
    scale = (_HEIGHT - 30) / reach

    def pixels(points: Array) -> list[float]:
        return (origin + points[:, ::2] * (scale, -scale)).ravel().tolist()

    for metres in np.arange(reach, 0, -10 * np.ceil(reach / 100)):
        pen.ellipse([*(origin - metres * scale), *(origin + metres * scale)], outline=_GRID)
        y = origin[1] - metres * scale
        pen.text((origin[0] + 4, y - _FONT_SIZE), f"{metres:.0f} m", _GRID_TEXT, font)
    sides = camera.rays(np.array([[0, camera.cy], [camera.image_size[0] - 1, camera.cy]]))
    for ray in np.nan_to_num(sides) @ level:
        pen.line(pixels(np.array([0 * ray, 3 * reach * ray])), _GRID_TEXT)
    rows = ((scene, *each) for scene, colours in layers for each in enumerate(colours))
    for footprint, (scene, row, colour) in zip(footprints, rows, strict=True):
        spread = 1 + np.array([[-1], [1]]) * scene.depth_sigma[row] / scene.center[row, 2]
        pen.polygon(pixels(footprint), colour + "50", colour)
        pen.line(pixels(footprint[:2]), colour, 3)
        pen.line(pixels(spread * scene.center[row] @ level), "#ffffffb0")
    return plan


def _colours(scene: Scene) -> list[str]:
    return [_COLOURS[class_id % len(_COLOURS)] for class_id in scene.class_id]
