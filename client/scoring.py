"""Batch scoring into KITTI result files."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from monolift.client.sources import CameraSource
from monolift.core.detecting import Detecting, in_order
from monolift.core.errors import InputError
from monolift.core.files import read_text, replacing
from monolift.core.kitti.objects import KittiObjects

FORMAT_VERSION = 1
RECORD_NAME = "monolift.json"


def score_to_kitti(
    detector: Detecting, images: Sequence[Path], cameras: CameraSource, out: Path, min_score: float
) -> Iterator[Path | InputError]:
    """Writes `out/<image's stem>.txt` for each image. Yields that path, or why there is none."""
    name, count = Counter(image.stem for image in images).most_common(1)[0]
    if count > 1:
        raise InputError(f"{count} images would be written to {name}.txt. Rename all but one.")
    cameras.require_for(images[0])
    record = {
        "format_version": FORMAT_VERSION,
        "images": str(images[0].parent.resolve()),
        "camera": {key: str(value) for key, value in asdict(cameras).items() if value},
        "min_score": min_score,
    }
    model = None
    results = in_order(lambda image: cameras.detect(detector, image, min_score), images)
    for image, result in zip(images, results, strict=True):
        if isinstance(result, InputError):
            yield result
            continue
        calibration, scene = result
        if scene.model != model:  # A server names its model only in its replies.
            model = scene.model
            _claim(out, record | {"model": model})
        path = out / f"{image.stem}.txt"
        with replacing(path) as scratch:
            text = KittiObjects.from_scene(scene, calibration.label_origin).to_text()
            scratch.write_text(text, "utf-8")
        yield path


def _claim(out: Path, record: dict[str, object]) -> None:
    """Results look just like labels, so only a folder of the same job is ever written over."""
    path = out / RECORD_NAME
    if path.exists():
        try:
            earlier = dict(json.loads(read_text(path)))
        except (ValueError, TypeError):
            raise InputError(f"{path} is damaged. Give another --out.") from None
        if changed := [key for key in record if earlier.get(key) != record[key]]:
            raise InputError(
                f"{out} holds results that differ in '{changed[0]}'. Give another --out."
            )
    elif any(out.glob("*.txt")):
        raise InputError(f"{out} holds .txt files that Monolift did not write. Give another --out.")
    else:
        with replacing(path) as scratch:
            scratch.write_text(json.dumps(record, indent=2) + "\n")
