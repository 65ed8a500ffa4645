"""The frames with the most faults, drawn for the report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from monolift.client import drawing
from monolift.client.metrics.kitti.ap import KittiScores
from monolift.client.pages.blurring import blurred
from monolift.client.pages.rendering import picture_url
from monolift.client.sources import CameraSource
from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.kitti.folder import image_folder

_SHOWN = 8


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
    order = (x for x in np.argsort(-(missed + false), kind="stable") if names[x] in files)
    frames = []
    for frame, _ in zip(order, range(_SHOWN), strict=False):
        if not missed[frame] + false[frame]:
            break
        path, is_here = files[names[frame]], data.detection_frame == frame
        labels, picture = data.labels[data.label_frame == frame], images.load(path)
        for objects in (labels, data.detections[is_here]) if blur else ():
            picture = blurred(picture, objects.box2d, objects.names)
        calibration = cameras.find(path)
        origin = calibration.label_origin if calibration else (0, 0, 0)
        truth, found = (
            x.to_scene(list(scores.iou), origin)
            for x in (labels, data.detections[is_here & is_shown])
        )
        if calibration is None:
            found = replace(found, center=found.center * np.nan)
        drawn = drawing.draw(picture, calibration.camera if calibration else None, found, truth)
        counts = {"missed": int(missed[frame]), "false": int(false[frame])}
        frames.append({"name": names[frame], "picture": picture_url(drawn)} | counts)
    return frames


def _faults(scores: KittiScores) -> tuple[Array, Array, Array]:
    """Each frame's 3D misses and false alarms, and the detections above their class's threshold.

    That threshold is where F1 in 2D is highest: about where the detector would be used.
    """
    data = scores.data
    missed, false = np.zeros((2, data.frames), int)
    is_shown = np.zeros(len(data.detections), bool)
    for name in scores.iou:
        flat, solid, score = scores.contest(name, "2d"), scores.contest(name), data.detections.score
        hits, others = flat.hit_scores, np.sort(score[flat.can_be_false])
        guesses = len(others) - np.searchsorted(others, hits)
        f1 = np.arange(1, len(hits) + 1) / (guesses + flat.is_wanted.sum())
        threshold = hits[f1.argmax()] if len(hits) else -np.inf
        made = solid.pairs[solid.made(np.array([threshold]))[:, 0]]
        is_missed, is_false = solid.is_wanted.copy(), flat.can_be_false & (score >= threshold)
        is_missed[made.label] = is_false[made.detection] = False
        missed += np.bincount(data.label_frame[is_missed], minlength=data.frames)
        false += np.bincount(data.detection_frame[is_false], minlength=data.frames)
        is_shown |= data.of_class(name)[1] & (score >= threshold)
    return missed, false, is_shown
