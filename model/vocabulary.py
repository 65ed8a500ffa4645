"""The classes and labels that a run's network gets from its data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from monolift.core.description import Description
from monolift.core.errors import InputError
from monolift.core.frames import Frame, usual_classes
from monolift.core.masks.dataset import MaskSet
from monolift.core.masks.labels import LabelSet
from monolift.core.masks.vocabularies import cityscapes_classes
from monolift.model.examples import read_truth


def described(
    before: Description,
    classes: Sequence[str] | None,
    frames: Sequence[Frame],
    mask_sets: Sequence[MaskSet],
) -> Description:
    """`before`, with the finest of the label sets, and a class for every thing in it.

    Args:
        classes: Those with 3D boxes. `Taxi=car` or `Moped=rider+motorcycle` says what their masks
            are called, where the name does not.
    """
    labels = max([before.labels, *(masks.labels for masks in mask_sets)], key=len)
    if classes and not frames:
        raise InputError("--classes names classes of 3D box, but no data set has any. Drop it.")
    given = classes or before.solid_classes or (usual_classes(frames[0]) if frames else ())
    solid = tuple(entry.partition("=")[0] for entry in given)
    if len({name.lower() for name in solid}) < len(solid):
        raise InputError("A class is named twice. Check --classes.")
    earlier = (
        dict(zip(before.classes, before.parts, strict=False)) if labels == before.labels else {}
    )
    parts = [earlier.get(entry) or parts_of(entry, labels) for entry in given]
    flat = [label.name for label in labels if label.is_thing and (label.name,) not in parts]
    if not solid and not flat:
        raise InputError("No data set has 3D boxes or instance masks. Add one that has.")
    return replace(
        before,
        classes=(*solid, *flat),
        mean_sizes=before.mean_sizes if solid == before.solid_classes else _sizes(frames, solid),
        labels=labels,
        typical_areas=before.typical_areas if labels == before.labels else (),
        parts=(*parts, *((name,) for name in flat)) if labels else (),
    )


def parts_of(entry: str, labels: LabelSet) -> tuple[str, ...]:
    """The labels that a class's mask is made of."""
    name, _, stated = entry.partition("=")
    things = [label for label in labels if label.is_thing]
    parts: list[str] = []
    for part in (stated or name).lower().split("+"):
        meant = set(cityscapes_classes(part))
        found = [x.name for x in things if x.name.lower() == part or meant & set(x.cityscapes)]
        if stated and not found:
            raise InputError(f"The masks have no thing called '{part}'. Check --classes.")
        parts += found
    return tuple(parts)


def _sizes(frames: Sequence[Frame], classes: Sequence[str]) -> tuple[tuple[float, ...], ...]:
    scenes = [read_truth(frame, classes) for frame in frames]
    class_id = np.concatenate([scene.class_id for scene in scenes])
    sizes = np.concatenate([scene.size for scene in scenes]).astype(float)
    if absent := [name for index, name in enumerate(classes) if index not in class_id]:
        raise InputError(f"No training label is a {absent[0]}. Name your classes with --classes.")
    means = (sizes[class_id == index].mean(0).round(3) for index in range(len(classes)))
    return tuple(tuple(mean.tolist()) for mean in means)
