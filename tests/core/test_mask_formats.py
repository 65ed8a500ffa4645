import json

import numpy as np
import pytest
from PIL import Image

from monolift import InputError
from monolift.core.masks import coco
from monolift.core.masks.formats import open_masks
from monolift.core.masks.labels import coarser, relation
from monolift.core.masks.vistas import read_config
from monolift.core.masks.vocabularies import CAMVID, CITYSCAPES
from tests.helpers import names_at, panoptic

VISTAS_NAMES = ["nature--sky", "object--vehicle--car", "marking--general", "void--unlabeled"]


def save(path, row, dtype=np.uint8):
    """A label image in which each value is a band 16 pixels wide."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.kron([row], np.ones((16, 16))).astype(dtype)).save(path)


def bands(root, split="val"):
    """Each band's class, which of the bands are one segment, and the classes of the crowds."""
    (frame,) = open_masks(root, split).frames
    found = frame.read()
    ids = found.segment_map[8, 8::16].tolist()
    crowds = [found.classes[index] for index in found.segment_class[found.is_crowd]]
    return names_at(found)[8][8::16], [ids.index(each) for each in ids], crowds


def vistas_config(path, names=VISTAS_NAMES):
    path.parent.mkdir(parents=True, exist_ok=True)
    labels = [
        {"name": x, "instances": "car" in x, "evaluate": "void" not in x, "color": [1, 2, 3]}
        for x in names
    ]
    path.write_text(json.dumps({"labels": labels}))


def test_cityscapes(tmp_path):
    save(
        tmp_path / "gtFine/val/ulm/ulm_1_gtFine_instanceIds.png",
        [7, 26000, 26001, 26, 4, 29000],
        np.uint16,
    )
    save(photo := tmp_path / "leftImg8bit/val/ulm/ulm_1_leftImg8bit.png", [0])
    for root in (
        tmp_path,
        tmp_path / "gtFine",
        tmp_path / "gtFine/val",
        tmp_path / "gtFine/val/ulm",
    ):
        assert bands(root) == (["road", "car", "car", "car", "", ""], [0, 1, 2, 3, 4, 4], ["car"])
        assert open_masks(root, "val").frames[0].image == photo


def test_kitti_semantics(tmp_path):
    save(tmp_path / "training/semantic/0.png", [7, 26])
    assert bands(tmp_path) == (["road", "car"], [0, 1], ["car"])
    save(
        tmp_path / "training/instance/0.png",
        [7 * 256, 26 * 256 + 1, 26 * 256 + 2, 24 * 256],
        np.uint16,
    )
    assert bands(tmp_path) == (["road", "car", "car", "person"], [0, 1, 2, 3], ["person"])


def test_camvid(tmp_path):
    save(tmp_path / "trainannot/a.png", [0, 8, 11])
    save(tmp_path / "train/a.png", [0, 0, 0])
    for root in (tmp_path, tmp_path / "train", tmp_path / "trainannot"):
        assert bands(root, "train") == (["Sky", "Car", ""], [0, 1, 2], [])


def test_vistas_instances_count_from_zero(tmp_path):
    vistas_config(tmp_path / "config.json")
    save(tmp_path / "validation/instances/a.png", [0, 256, 257, 512], np.uint16)
    assert bands(tmp_path) == ([VISTAS_NAMES[i] for i in (0, 1, 1, 2)], [0, 1, 2, 3], [])


def test_vistas_versions_and_polygons_from_back_to_front(tmp_path):
    vistas_config(tmp_path / "config_v1.2.json", VISTAS_NAMES[::-1])
    vistas_config(tmp_path / "config_v2.0.json")
    save(tmp_path / "validation/v1.2/labels/a.png", [3])
    save(photo := tmp_path / "validation/images/a.png", [0])
    objects = [
        {
            "label": VISTAS_NAMES[label],
            "polygon": [[left, 0], [right, 0], [right, 15.5], [left, 15.5]],
        }
        for label, left, right in ((0, 0, 63), (1, 16, 47), (1, 32, 47))
    ]
    (folder := tmp_path / "validation/v2.0/polygons").mkdir(parents=True)
    (folder / "a.json").write_text(json.dumps({"width": 80, "height": 16, "objects": objects}))
    assert bands(tmp_path)[0] == ["nature--sky"]
    assert bands(folder.parent) == (
        [*(VISTAS_NAMES[i] for i in (0, 1, 1, 0)), ""],
        [0, 1, 2, 0, 4],
        [],
    )
    assert open_masks(folder.parent, "val").frames[0].image.resolve() == photo


def test_both_real_vistas_configs_reach_every_cityscapes_class(real_data):
    for name, count in (("v1.1", 66), ("v2.0", 124)):
        labels = read_config(real_data / f"vistas-sample/config_{name}.json")
        related = relation(labels, CITYSCAPES)
        assert len(labels) == count and related.any(0).all() and related.sum(1).max() == 1
        assert coarser(labels, CITYSCAPES) == coarser(CITYSCAPES, labels) == CITYSCAPES
    assert len(open_masks(real_data / "vistas-sample", "val").labels) == 66


def test_finer_classes_merge_into_coarser_ones():
    fine = panoptic([[0, 1, 2, 3, 4]], "vegetation", "terrain", "car", "bus", "road")
    coarse = fine.translated(coarser(CAMVID, CITYSCAPES))
    assert names_at(coarse) == [["Tree", "Tree", "Car", "Car", "Road"]]
    assert len(coarse) == 3


def written(out, found):
    with coco.writing(out, out / "photos") as writer:
        writer.add(coco.Entry.of(out / "photos/city/a.jpg", found))


def test_coco_files_read_back_as_written(tmp_path):
    ids = np.kron([[0, 1, 2, -1, 3]], np.ones((16, 16), int))
    written(tmp_path, panoptic(ids, "road", "car", "car", "person*"))
    assert bands(tmp_path) == (["road", "car", "car", "", "person"], [0, 1, 2, 3, 4], ["person"])
    masks = open_masks(tmp_path, "val")
    assert (masks.labels, masks.is_model_labelled) == (CITYSCAPES, True)
    segment = json.loads((tmp_path / "panoptic.json").read_text())["annotations"][0][
        "segments_info"
    ][1]
    assert (segment["category_id"], segment["bbox"], segment["area"]) == (26, [16, 0, 16, 16], 256)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda text: text[:900], "not valid JSON"),
        (lambda text: text.replace("isthing", "thing"), "lacks 'isthing'"),
        (lambda text: text.replace('[{"id": 3', '[{"id": 4'), "does not list"),
    ],
)
def test_a_damaged_coco_file_is_named(tmp_path, change, cause):
    written(tmp_path, panoptic(np.zeros((16, 16), int), "road"))
    (path := tmp_path / "panoptic.json").write_text(change(path.read_text()))
    with pytest.raises(InputError, match=f"panoptic.*{cause}"):
        bands(tmp_path)


def test_label_images_that_lost_their_ids_are_refused(tmp_path):
    (path := tmp_path / "semantic/0.png").parent.mkdir()
    Image.new("RGB", (16, 16), (7, 7, 7)).save(path)
    assert bands(tmp_path)[0] == ["road"]
    for colour, form, cause in (
        ((128, 64, 128), "PNG", "colours"),
        ((99,) * 3, "PNG", "id 99"),
        ((7,) * 3, "JPEG", "blurred"),
    ):
        Image.new("RGB", (16, 16), colour).save(path, form)
        with pytest.raises(InputError, match=f"0.png.*{cause}"):
            bands(tmp_path)


def test_a_mistyped_list_is_refused_and_not_taken_for_all_images(tmp_path):
    save(tmp_path / "semantic/0.png", [7])
    with pytest.raises(InputError, match=r"no list of images at gone\.txt"):
        open_masks(tmp_path, "val", "gone.txt")
