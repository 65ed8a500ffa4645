"""Each metric against an independent program, on random maps that have void and crowds."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from cityscapesscripts.evaluation import evalPanopticSemanticLabeling as cityscapes_pq
from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as cityscapes_iou
from PIL import Image
from pycocotools import mask as rle
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torchmetrics.detection import ModifiedPanopticQuality, PanopticQuality

from monolift import InputError, Panoptic
from monolift.client.metrics.groups import read_groups
from monolift.client.metrics.panoptic import PanopticScores
from monolift.client.metrics.segments import Overlaps
from monolift.core.masks import coco
from monolift.core.masks.vocabularies import CITYSCAPES, CITYSCAPES_IDS
from tests.helpers import error_line, panoptic, run

IDS = np.array([*CITYSCAPES_IDS.values(), 0])
CLASSES = [
    CITYSCAPES.names.index(x) for x in ("road", "sidewalk", "sky", "pole", "person", "car", "bus")
]
CAR = CLASSES[5]


def random_pair(seed):
    """Rectangles, and the same ones moved a little, with some lost or misnamed."""
    random = np.random.default_rng(seed)
    classes = np.append(random.choice(CLASSES, 22), [CAR, -1])
    corners, sides = random.integers(4, 70, (24, 2)), random.integers(8, 34, (24, 2))
    maps = np.zeros((2, 80, 96), int)
    for index in range(1, 24):
        for side, shift in enumerate((0, random.integers(-3, 4, 2))):
            (y, x), (height, width) = corners[index] + shift, sides[index]
            maps[side, y : y + height, x : x + width] = index
    named = np.where(random.random(24) < 0.2, random.choice([*CLASSES, -1], 24), classes)
    named[23] = CAR
    truth = Panoptic.from_ids(CITYSCAPES, maps[0], classes, np.arange(24) == 22)
    return truth, Panoptic.from_ids(CITYSCAPES, maps[1], named, score=random.random(24).round(2))


PAIRS = [random_pair(seed) for seed in range(12)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("maps")
    for side, name in enumerate(("truth", "found")):
        with coco.writing(root / name, root) as writer:
            for index, pair in enumerate(PAIRS):
                writer.add(coco.Entry.of(root / f"{index:02}.jpg", pair[side]))
    return root / "truth", root / "found"


def scores_of(metric, folders, *options):
    return json.loads(run("eval", metric, *folders, "--json", *options, check=True).stdout)


def test_pq_equals_cityscapes_scripts(folders, tmp_path):
    paths = [str(folder / name) for folder in folders for name in ("panoptic.json", "panoptic")]
    theirs = cityscapes_pq.evaluatePanoptic(*paths, str(tmp_path / "result.json"))
    ours = scores_of("panoptic", folders)
    pairs = [
        (ours, theirs["All"]),
        (ours["things"], theirs["Things"]),
        (ours["stuff"], theirs["Stuff"]),
    ]
    pairs += [(ours["classes"][CITYSCAPES.names[i]], theirs["per_class"][IDS[i]]) for i in CLASSES]
    for found, expected in pairs:
        for key in ("pq", "sq", "rq"):
            assert found[key] == pytest.approx(100 * expected[key], abs=1e-6)
    assert 20 < ours["pq"] < 80


@pytest.mark.parametrize(
    ("key", "kind"), [("pq", PanopticQuality), ("pq_dagger", ModifiedPanopticQuality)]
)
def test_pq_and_pq_dagger_equal_torchmetrics(key, kind):
    """It knows no crowds. Nor does it count a miss under a void result, as PQ's authors do."""
    things, stuff = (set(np.flatnonzero(CITYSCAPES.is_thing == x).tolist()) for x in (True, False))
    theirs, ours = (
        kind(things, stuff, allow_unknown_preds_category=True),
        PanopticScores(CITYSCAPES),
    )
    for truth, found in PAIRS:
        classes = np.append(found.segment_class, CAR)
        found = Panoptic.from_ids(CITYSCAPES, found.segment_map % len(classes), classes)
        ours.add(Overlaps.of(replace(truth, is_crowd=np.zeros(len(truth), bool)), found))
        maps = (np.stack([x.semantic_map % 99, x.segment_map + 1], -1) for x in (found, truth))
        theirs.update(*(torch.from_numpy(x).long()[None] for x in maps))
    assert ours.to_dict()[key] == pytest.approx(100 * theirs.compute().item(), abs=1e-3)


def test_miou_equals_cityscapes_scripts(folders, tmp_path):
    paths = [
        [str(tmp_path / f"{side}-{index}.png") for index in range(len(PAIRS))] for side in (0, 1)
    ]
    for index, pair in enumerate(PAIRS):
        for side in (0, 1):
            Image.fromarray(IDS[pair[side].semantic_map].astype(np.uint8)).save(paths[side][index])
    options = cityscapes_iou.args
    options.evalInstLevelScore, options.quiet, options.JSONOutput = False, True, False
    options.exportFile = str(tmp_path / "result.json")
    theirs = cityscapes_iou.evaluateImgLists(paths[1], paths[0], options)
    ours = scores_of("semantic", folders)
    assert ours["miou"] == pytest.approx(100 * theirs["averageScoreClasses"], abs=1e-6)
    assert ours["root_miou"] == pytest.approx(100 * theirs["averageScoreCategories"], abs=1e-6)
    assert ours["miou"] == scores_of("panoptic", folders)["miou"]


def test_mask_ap_equals_pycocotools(folders):
    def annotations(side):
        return [
            {
                "image_id": image,
                "category_id": int(pair[side].segment_class[index]),
                "segmentation": rle.encode(np.asfortranarray(pair[side].segment_map == index)),
                "iscrowd": int(pair[side].is_crowd[index]),
                "area": int(pair[side].areas[index]),
                "score": float(pair[side].segment_score[index]),
            }
            for image, pair in enumerate(PAIRS)
            for index in np.flatnonzero(pair[side].is_thing)
        ]

    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": index, "height": 80, "width": 96} for index in range(len(PAIRS))],
        "categories": [{"id": index} for index in range(19)],
        "annotations": [row | {"id": number} for number, row in enumerate(annotations(0), 1)],
    }
    truth.createIndex()
    theirs = COCOeval(truth, truth.loadRes(annotations(1)))
    for step in (theirs.evaluate, theirs.accumulate, theirs.summarize):
        step()
    ours = scores_of("instances", folders)
    assert [ours["ap"], ours["ap50"], ours["ap75"]] == pytest.approx(
        100 * theirs.stats[:3], abs=1e-6
    )
    assert ours["ap"] > 5


def test_a_set_without_things_has_no_score_for_them():
    scores, road = PanopticScores(CITYSCAPES), panoptic([[0]], "road")
    scores.add(Overlaps.of(road, road))
    result = json.loads(json.dumps(scores.to_dict(), allow_nan=False))
    assert (result["pq"], result["things"]["pq"]) == (100, None)


def test_a_missing_result_is_a_miss_and_none_at_all_an_error(folders, tmp_path):
    for name in ("00", "other"):
        with coco.writing(tmp_path / name, tmp_path) as writer:
            writer.add(coco.Entry.of(tmp_path / f"{name}.jpg", PAIRS[0][0]))
    result = run("eval", "panoptic", folders[0], tmp_path / "00")
    assert "12 images, 11 with no result" in result.stdout and "PQ†" in result.stdout
    assert scores_of("panoptic", (folders[0], tmp_path / "00"))["pq"] < 25
    assert "named after" in error_line(run("eval", "semantic", folders[0], tmp_path / "other"))


def test_a_group_scores_as_its_images_do_alone(folders, tmp_path):
    rows = [f"{index:02}.jpg,{'North America' if index < 5 else 'Asia'}" for index in range(12)]
    (groups := tmp_path / "groups.csv").write_text("\n".join(["image,region", *rows]))
    (split := tmp_path / "split.txt").write_text("\n".join(map(str, range(5))))
    alone = scores_of("semantic", folders, "--split", split)
    assert scores_of("semantic", folders, "--groups", groups)["groups"]["North America"] == alone


@pytest.mark.parametrize(
    "text",
    [
        "01,New York\n02,Oslo",
        "city,image\nNew\xa0York,01\nOslo,02",
        'Regions\r\n\r\n"1";"New York"\r\n2.JPG;Oslo\r\n',
        "01 New York\n02\tOslo\n03,Rome",
    ],
)
def test_group_files_as_people_save_them(tmp_path, text):
    (path := tmp_path / "groups.csv").write_text(text)
    assert read_groups(path, ["01", "02"]) == {"01": "New York", "02": "Oslo"}
    with pytest.raises(InputError, match="no group for 04"):
        read_groups(path, ["01", "04"])
