from dataclasses import replace

import numpy as np
import pytest

from monolift import InputError
from monolift.core.description import Description
from monolift.core.masks.dataset import MaskFrame, MaskSet
from monolift.core.masks.formats import open_masks
from monolift.core.masks.vocabularies import CAMVID, CITYSCAPES
from monolift.model.examples import UNKNOWN_OWNER, Example, read_labels
from monolift.model.vocabulary import described
from tests.helpers import panoptic


def description_for(frames, classes=None):
    return described(
        Description((), ()), classes, frames, [MaskSet(None, x, []) for x in (CAMVID, CITYSCAPES)]
    )


def labels_of(example, description):
    return read_labels(example, example.camera(description), description)


def test_every_thing_of_the_finest_label_set_gets_a_class(frames):
    description = description_for(frames)
    parts = dict(zip(description.classes, description.parts, strict=True))
    assert description.labels == CITYSCAPES
    assert (parts["Van"], parts["Cyclist"]) == (("car",), ("rider", "bicycle"))
    assert description.classes[5:] == ("rider", "bus", "train", "motorcycle", "bicycle")
    assert description_for(frames, ["Van=bus"]).parts[0] == ("bus",)
    with pytest.raises(InputError, match="no thing called 'boat'"):
        description_for(frames, ["Van=boat"])


def test_a_rider_on_a_bicycle_is_one_cyclist_and_a_crowd_is_nobodys(frames):
    ids = np.zeros((375, 1242), int)
    ids[140:200, 100:160], ids[100:170, 115:140], ids[100:150, 300:360], ids[:50, :50] = 1, 2, 3, 4
    found = panoptic(ids, "road", "bicycle", "rider", "bicycle", "car*")
    description = description_for(frames)
    labels = labels_of(
        Example(frames[0].image, masks=MaskFrame("a", None, lambda: found)), description
    )
    assert [description.classes[i] for i in labels.objects.class_id] == ["Cyclist", "bicycle"]
    assert labels.objects.box2d[0].tolist() == [99.5, 99.5, 159.5, 199.5]
    assert [set(labels.planes[..., 1][ids == index]) for index in range(5)] == [
        {0},
        {1},
        {1},
        {2},
        {UNKNOWN_OWNER},
    ]


def test_each_3d_box_gets_its_own_mask(streets, frames):
    description, shares = description_for(frames), []
    for frame, masks in zip(frames[:8], open_masks(streets, "val").frames, strict=False):
        objects = labels_of(Example(frame.image, frame, masks), description).objects
        shares += objects.has_mask[objects.has_3d].tolist()
    assert np.mean(shares) > 0.95


def test_masks_of_another_size_are_refused(frames):
    masks = MaskFrame("a", None, lambda: panoptic(np.zeros((20, 20), int), "road"))
    with pytest.raises(InputError, match="differ in size"):
        labels_of(replace(Example(frames[0].image), masks=masks), description_for(frames))
