"""Batch scoring into KITTI result files, COCO panoptic files or a nuScenes submission."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path

from monolift.client.records import camera_settings, check_record, record_text
from monolift.client.sources import CameraSource
from monolift.core.detecting import Detecting, in_order
from monolift.core.errors import InputError
from monolift.core.files import replacing
from monolift.core.kitti.objects import KittiObjects
from monolift.core.masks import coco
from monolift.core.nuscenes import submission
from monolift.core.nuscenes.frames import NuScenesFrame
from monolift.core.scene import Scene

FORMAT_VERSION = 1
RECORD_NAME = "monolift.json"
# What a folder must not already hold, unless the same job wrote it.
_WRITTEN = {
    "kitti": ("*.txt",),
    "nuscenes": (submission.NAME,),
    "panoptic": (f"{coco.NAME}.json", f"{coco.NAME}/*"),
}


class ResultFolder:
    """Results look just like labels, so only a folder of the same job is ever written over."""

    def __init__(
        self, out: Path, kind: str, images: Sequence[Path], settings: dict[str, object]
    ) -> None:
        name, count = Counter(image.stem for image in images).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} images would be written as {name}. Rename all but one.")
        self.out, self.kind, self.model = out, kind, ""
        folders = {image.parent for image in images}
        self.images = Path(os.path.commonpath([folder.resolve() for folder in folders]))
        self.record = {
            "format_version": FORMAT_VERSION,
            "format": kind,
            "images": str(self.images),
        } | settings

    def claim(self, model: str) -> None:
        """Call it before each write: a server names its model only in its replies."""
        if model == self.model:
            return
        out, path, record = self.out, self.out / RECORD_NAME, self.record | {"model": model}
        if path.exists():
            check_record(path, record)
        elif other := next((p for pattern in _WRITTEN[self.kind] for p in out.glob(pattern)), None):
            raise InputError(
                f"{out} holds {other.name}, which Monolift did not write. Give another --out."
            )
        else:
            with replacing(path) as scratch:
                scratch.write_text(record_text(record))
        self.model = model

    def write_panoptic(
        self, results: Iterable[tuple[str, coco.Entry] | InputError]
    ) -> Iterator[Path | InputError]:
        """`results` are each image's model and entry."""
        with coco.writing(self.out, self.images) as writer:
            for result in results:
                if isinstance(result, InputError):
                    yield result
                else:
                    self.claim(result[0])
                    yield writer.add(result[1])


def score_to_kitti(
    detector: Detecting, images: Sequence[Path], cameras: CameraSource, out: Path, min_score: float
) -> Iterator[Path | InputError]:
    """Writes `out/<image's stem>.txt` for each image. Yields that path, or why there is none."""
    folder = ResultFolder(out, "kitti", images, _settings(cameras, min_score))
    cameras.require_for(images)
    results = in_order(
        lambda image: cameras.detect(detector, image, min_score), images, detector.in_flight
    )
    for image, result in zip(images, results, strict=True):
        if isinstance(result, InputError):
            yield result
            continue
        calibration, scene = result
        assert calibration is not None
        folder.claim(scene.model)
        path = out / f"{image.stem}.txt"
        with replacing(path) as scratch:
            text = KittiObjects.from_scene(scene, calibration.label_origin).to_text()
            scratch.write_text(text, "utf-8")
        yield path


def score_to_panoptic(
    detector: Detecting, images: Sequence[Path], cameras: CameraSource, out: Path
) -> Iterator[Path | InputError]:
    """Writes `out/panoptic/<image's stem>.png` for each image, and `out/panoptic.json`."""
    folder = ResultFolder(out, "panoptic", images, _settings(cameras, None))

    def work(image: Path) -> tuple[str, coco.Entry]:
        _, scene = cameras.detect(detector, image, None, masks=True)
        assert scene.panoptic is not None
        return scene.model, coco.Entry.of(image, scene.panoptic, scene.to_records())

    return folder.write_panoptic(in_order(work, images, detector.in_flight))


def score_to_nuscenes(
    detector: Detecting, frames: Sequence[NuScenesFrame], out: Path, min_score: float
) -> Iterator[Path | InputError]:
    """Writes `out/results.json`. Yields each image, or why it is left out."""
    folder = ResultFolder(
        out, "nuscenes", [frame.image for frame in frames], {"min_score": min_score}
    )
    scenes = detector.detect_many(
        ((frame.image, frame.photo.camera) for frame in frames), min_score
    )
    with ExitStack() as stack:
        add = None
        for token, views in groupby(
            zip(frames, scenes, strict=True), lambda view: view[0].sample.token
        ):
            per_camera = []
            for frame, scene in views:
                if isinstance(scene, Scene):
                    folder.claim(scene.model)
                    per_camera.append(frame.global_boxes(scene))
                yield frame.image if isinstance(scene, Scene) else scene
            if per_camera:
                add = add or stack.enter_context(submission.writing(out / submission.NAME))
                add(token, submission.merged(per_camera))


def _settings(cameras: CameraSource, min_score: float | None) -> dict[str, object]:
    return {"camera": camera_settings(cameras), "min_score": min_score}
