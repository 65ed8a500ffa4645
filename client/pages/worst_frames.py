"""The frames with the most faults, drawn for the report."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from monolift.client import drawing
from monolift.client.metrics.kitti.ap import KittiScores
from monolift.client.pages.blurring import blurred
from monolift.client.pages.rendering import picture_url
from monolift.client.sources import CameraSource
from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.kitti.folder import image_folder
from monolift.core.kitti.tables import ObjectTable
from monolift.core.masks.vocabularies import is_person

_SHOWN, _LOOKED_AT, _LEAST_DIFFERENCE = 9, 60, 22


def worst_frames(
    scores: KittiScores, names: Sequence[str], folder: Path, cameras: CameraSource, blur: bool
) -> list[dict[str, Any]]:
    data, files = (
        scores.data,
        {x.stem: x for x in images.list_images(image_folder(folder) or folder)},
    )
    if files.keys().isdisjoint(names):
        raise InputError(f"{folder} has no image of a scored frame, such as {names[0]}. Check it.")
    missed, false, is_shown = _faults(scores)
    frames = []
    for frame, path, picture in _chosen(missed + false, [files.get(name) for name in names]):
        labels, is_here = data.labels[data.label_frame == frame], data.detection_frame == frame
        if blur:
            both = ObjectTable.of([labels, data.detections[is_here]]).objects
            picture = blurred(picture, both.box2d, np.array(list(map(is_person, both.names)), bool))
        calibration = cameras.find(path)
        origin = calibration.label_origin if calibration else (0, 0, 0)
        truth, found = (
            x.to_scene(list(scores.iou), origin)
            for x in (labels, data.detections[is_here & is_shown])
        )
        if calibration is None:
            found = replace(found, center=found.center * np.nan)
        drawn = drawing.draw(picture, calibration.camera if calibration else None, found, truth)
        counts = {"missed": int(missed[:, frame].sum()), "false": int(false[:, frame].sum())}
        frames.append({"name": names[frame], "picture": picture_url(drawn)} | counts)
    return frames


def _chosen(faults: Array, files: list[Path | None]) -> Iterator[tuple[int, Path, Image.Image]]:
    """The worst few for each class. Neighbours in a drive look alike, and one stands for all."""
    shown: list[Array] = []
    for counts in faults:
        goal = len(shown) + math.ceil(_SHOWN / len(faults))
        order = (x for x in np.argsort(-counts, kind="stable") if counts[x] and files[x])
        for frame in islice(order, _LOOKED_AT):
            picture = images.load(path := files[frame])
            gist = np.asarray(picture.resize((16, 6), Image.Resampling.BOX), float)
            if all(np.abs(gist - other).mean() > _LEAST_DIFFERENCE for other in shown):
                shown.append(gist)
                yield frame, path, picture
            if len(shown) == goal:
                break


def _faults(scores: KittiScores) -> tuple[Array, Array, Array]:
    """3D misses and false alarms by class and frame, and the detections above their threshold.

    That threshold is where F1 in 2D is highest: about where the detector would be used.
    """
    data = scores.data
    missed, false = np.zeros((2, len(scores.iou), data.frames), int)
    is_shown = np.zeros(len(data.detections), bool)
    for row, name in enumerate(scores.iou):
        flat, solid, score = scores.contest(name, "2d"), scores.contest(name), data.detections.score
        hits, others = flat.hit_scores, np.sort(score[flat.can_be_false])
        guesses = len(others) - np.searchsorted(others, hits)
        f1 = np.arange(1, len(hits) + 1) / (guesses + flat.is_wanted.sum())
        threshold = hits[f1.argmax()] if len(hits) else -np.inf
        made = solid.pairs[solid.made(np.array([threshold]))[:, 0]]
        is_missed, is_false = solid.is_wanted.copy(), flat.can_be_false & (score >= threshold)
        is_missed[made.label] = is_false[made.detection] = False
        missed[row] = np.bincount(data.label_frame[is_missed], minlength=data.frames)
        false[row] = np.bincount(data.detection_frame[is_false], minlength=data.frames)
        is_shown |= data.of_class(name)[1] & (score >= threshold)
    return missed, false, is_shown
