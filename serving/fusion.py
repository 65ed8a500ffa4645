"""The semantic map and the instance masks -> one panoptic map in the caller's pixels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import cv2
import numpy as np

from monolift.core.boxes import Array
from monolift.core.description import MASK_REACH, MASK_STRIDE, MIN_SCORE_2D, Description
from monolift.core.masks.labels import VOID
from monolift.core.masks.panoptic import NO_BOX, Panoptic
from monolift.core.scene import COLUMNS, Scene
from monolift.core.view import View
from monolift.serving import kernels

_MIN_OBJECT_CELLS = 4
# Stuff with less than this share of its class's typical area is more often wrong than right.
_MIN_SHARE_OF_TYPICAL = 0.1
# A thing that only the semantic map shows needs this many cells, and gets this score.
_MIN_UNDETECTED_CELLS = 24
_UNDETECTED_SCORE = 0.1


def fuse(view: View, outputs: Mapping[str, Array], description: Description) -> Panoptic:
    """`outputs` are the graph's, for one image. `segment_box` names their rows.

    A thing that the semantic map shows and the detector missed has NO_BOX.
    """
    labels, score = description.labels, outputs["score2d"]
    rows = np.flatnonzero(score >= MIN_SCORE_2D)
    rows = rows[np.argsort(-score[rows], kind="stable")]
    box = (outputs["box2d"][rows] + 0.5) / MASK_STRIDE - 0.5
    middle, reach = (box[:, :2] + box[:, 2:]) / 2, MASK_REACH * (box[:, 2:] - box[:, :2])
    spans = np.hstack([middle - reach, middle + reach]).astype(np.float32)
    part_object, part_label = map(
        np.array, description.part_matrix[outputs["class_id"][rows]].nonzero()
    )
    semantic = np.ascontiguousarray(outputs["semantic"])
    masks = outputs["masks"][rows]
    parts = kernels.claim(semantic, labels.is_thing, masks, spans, part_object, part_label)

    extent, is_outside = np.divide(view.target.image_size, MASK_STRIDE), None
    if not view.is_resize:
        x, y, is_outside = _cells_of_source(view)
        semantic, extent = _warped(semantic, x, y), np.array(x.shape[::-1], float)
        parts = np.array([_warped(part, x, y, cv2.INTER_NEAREST) for part in parts], np.float32)
        parts = parts.reshape(-1, *x.shape)
    plane = kernels.winners(semantic, parts, *np.ceil(extent[::-1]).astype(int))

    label = np.append(np.arange(len(labels)), part_label)
    row = np.append(np.full(len(labels), NO_BOX), rows[part_object])
    segment, planes = _segments(plane, label, description)
    if is_outside is not None:
        segment[is_outside] = VOID
    across, down = (
        ((np.arange(side, dtype=np.float32) + 0.5) * np.float32(cells / side) - 0.5).clip(min=0)
        for side, cells in zip(view.source.image_size, extent, strict=True)
    )
    label, row = label[planes], row[planes]
    unscored = np.where(labels.is_thing[label], _UNDETECTED_SCORE, 1)
    return Panoptic(
        labels=labels,
        segment_map=kernels.enlarge(semantic, parts, plane, segment, across, down),
        segment_class=label.astype(np.int32),
        segment_box=row.astype(np.int32),
        segment_score=np.where(row == NO_BOX, unscored, np.append(score, 0)[row]).astype(
            np.float32
        ),
        is_crowd=np.zeros(len(label), bool),
    )


def with_masks(scene: Scene, panoptic: Panoptic, description: Description) -> Scene:
    """Things without a box get a row with a 2D box, so that every thing names one."""
    missed = np.flatnonzero(panoptic.is_thing & (panoptic.segment_box == NO_BOX))
    if not len(missed):
        return replace(scene, panoptic=panoptic)
    parts = description.part_matrix
    breadth = np.where(parts, parts.sum(1, keepdims=True), np.inf)
    added = {
        name: np.full((len(missed), *shape), np.nan) for name, (_, shape) in COLUMNS.items()
    } | {
        "class_id": breadth.argmin(0)[panoptic.segment_class[missed]],
        "score": panoptic.segment_score[missed],
        "box2d": [
            cv2.boundingRect((panoptic.segment_map == index).view(np.uint8)) for index in missed
        ],
    }
    added["box2d"] = np.array(
        [(x, y, x + width - 1, y + height - 1) for x, y, width, height in added["box2d"]]
    )
    panoptic.segment_box[missed] = len(scene) + np.arange(len(missed))
    columns = {name: np.concatenate([getattr(scene, name), added[name]]) for name in COLUMNS}
    return replace(scene, panoptic=panoptic, **columns)


def _segments(plane: Array, label: Array, description: Description) -> tuple[Array, Array]:
    """Each cell's segment, and each segment's plane. What is too small to trust is void."""
    is_thing = description.labels.is_thing
    cells = np.bincount(plane.ravel(), minlength=len(label))
    typical = np.array(description.typical_areas or np.zeros(len(is_thing))) * plane.size
    least = np.where(is_thing, np.inf, (_MIN_SHARE_OF_TYPICAL * typical).clip(min=1))
    is_kept = cells >= np.append(least, np.full(len(label) - len(least), _MIN_OBJECT_CELLS))
    planes = np.flatnonzero(is_kept).tolist()
    segment = np.where(is_kept, is_kept.cumsum() - 1, VOID).astype(np.int16).take(plane)
    planes += kernels.settle_leftovers(
        plane, segment, label, is_thing, cells, _MIN_UNDETECTED_CELLS, len(planes)
    )
    return segment, np.array(planes, int)


@lru_cache(maxsize=16)
def _cells_of_source(view: View) -> tuple[Array, Array, Array]:
    """For a grid over the caller's image: x and y on the network's grid, and where it has none."""
    size, target = np.array(view.source.image_size), np.array(view.target.image_size)
    shape = (size * (target / size).max() / MASK_STRIDE).round().clip(min=2).astype(int)
    axes = (
        (np.arange(cells) + 0.5) * side / cells - 0.5
        for cells, side in zip(shape, size, strict=True)
    )
    rays = view.source.rays(np.stack(np.meshgrid(*axes), -1)) @ view.source.levelling.T
    rays = np.where(rays[..., 2:] > 0, rays, np.nan)
    pixels = np.nan_to_num(view.target.project(rays), nan=-1e4)
    is_outside = ((pixels < -1) | (pixels > target)).any(-1)
    x, y = ((pixels + 0.5) / MASK_STRIDE - 0.5).clip(-1, 1e4).astype(np.float32).transpose(2, 0, 1)
    return x.copy(), y.copy(), is_outside


def _warped(planes: Array, x: Array, y: Array, method: int = cv2.INTER_LINEAR) -> Array:
    warped = cv2.remap(planes, x, y, method, borderMode=cv2.BORDER_REPLICATE)
    return warped.reshape(*x.shape, *planes.shape[2:])
