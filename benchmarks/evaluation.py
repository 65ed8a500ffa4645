"""The evaluators beside their peers.

python -m benchmarks.evaluation kitti LABEL_DIR RESULT_DIR SPLIT_FILE
python -m benchmarks.evaluation masks KITTI_SEMANTICS_DIR   Needs hotcoco and faster-coco-eval too.
"""

import io
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.processes import MONOLIFT, in_turns
from monolift import Detector, Panoptic
from monolift.client.metrics.instances import InstanceScores
from monolift.client.metrics.panoptic import PanopticScores
from monolift.client.metrics.segments import Comparison, Overlaps
from monolift.client.metrics.semantic import SemanticScores
from monolift.core.masks import coco
from monolift.core.masks.formats import open_masks
from monolift.core.masks.vocabularies import CITYSCAPES, CITYSCAPES_IDS

_SIZE = (2048, 1024)
_READING = """import numpy, sys
names = open(sys.argv[3]).read().split()
texts = [open(f"{folder}/{name}.txt").read() for folder in sys.argv[1:3] for name in names]"""

Pairs = list[tuple[Panoptic, Panoptic]]


def kitti(labels: Path, results: Path, split: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        larger = [Path(scratch, name) for name in ("labels", "results")]
        for source, folder in zip((labels, results), larger, strict=True):
            folder.mkdir()
            for name in split.read_text().split():
                for copy in range(10):
                    (folder / f"{copy}{name}.txt").write_bytes(
                        (source / f"{name}.txt").read_bytes()
                    )
        command = [*MONOLIFT, "eval", "kitti"]
        reading, once, tenfold = in_turns(
            {
                "Only reading": [sys.executable, "-c", _READING, labels, results, split],
                "eval kitti": [*command, labels, results, "--split", split],
                "Ten times the frames": [*command, *larger],
            }
        ).values()
        print(f"{once / reading:.1f}x the reading, and {tenfold / once:.1f}x for ten times as many")
        report = ["--split", split, "--report", Path(scratch, "report.html")]
        in_turns({"With --report": [*command, labels, results, *report]}, 1)


def masks(root: Path) -> None:
    """KITTI's labelled maps, and the shipped model's, enlarged to Cityscapes' size."""

    def enlarged(panoptic: Panoptic) -> Panoptic:
        ids = Image.fromarray(panoptic.segment_map.astype(np.int32))
        ids = np.asarray(ids.resize(_SIZE, Image.Resampling.NEAREST)).astype(np.int16)
        return replace(panoptic, segment_map=ids)

    detector, frames = Detector(), open_masks(root, "val").frames
    pairs = [
        (
            enlarged(x.read().translated(CITYSCAPES)),
            enlarged(detector.detect(x.image, masks=True).panoptic),
        )
        for x in frames
    ]
    with tempfile.TemporaryDirectory() as scratch:
        for name, contender in (_from_files(pairs, Path(scratch)) | _in_memory(pairs)).items():
            times = []
            for _ in range(1 if "torchmetrics" in name else 3):
                started = time.perf_counter()
                with redirect_stdout(io.StringIO()):
                    contender()
                times.append(time.perf_counter() - started)
            print(f"{name}: {1000 * min(times) / len(pairs):.1f} ms a map", flush=True)


def _scored(kind: type, images: object) -> object:
    scores = kind(CITYSCAPES)
    for image in images:
        scores.add(image)
    return scores.to_dict()


def _from_files(pairs: Pairs, folder: Path) -> dict[str, Callable[[], object]]:
    from cityscapesscripts.evaluation import evalPanopticSemanticLabeling as panoptic
    from cityscapesscripts.evaluation import evalPixelLevelSemanticLabeling as pixels

    ids = np.array([CITYSCAPES_IDS[name] for name in CITYSCAPES.names] + [0], np.uint8)
    for side, name in enumerate(("truth", "found")):
        (folder / f"{name}-classes/semantic").mkdir(parents=True)
        (folder / f"{name}-classes/image_2").mkdir()
        with coco.writing(folder / name, folder) as writer:
            for number, pair in enumerate(pairs):
                writer.add(coco.Entry.of(folder / f"{number}.png", pair[side]))
                classes = ids[pair[side].semantic_map]
                Image.fromarray(classes).save(folder / f"{name}-classes/semantic/{number}.png")
    pixels.args.evalInstLevelScore, pixels.args.exportFile = False, str(folder / "pixels.json")
    listed = [sorted(map(str, folder.glob(f"{x}-classes/semantic/*"))) for x in ("found", "truth")]
    files = [str(folder / x / y) for x in ("truth", "found") for y in ("panoptic.json", "panoptic")]

    def ours(kind: type, suffix: str = "") -> object:
        comparison = Comparison.open(folder / f"truth{suffix}", folder / f"found{suffix}")
        return _scored(kind, (image for _, image in comparison))

    return {
        "PQ from files, ours": lambda: ours(PanopticScores),
        "PQ from files, cityscapesscripts": lambda: panoptic.evaluatePanoptic(*files, os.devnull),
        "mIoU from files, ours": lambda: ours(SemanticScores, "-classes"),
        "mIoU from files, cityscapesscripts": lambda: pixels.evaluateImgLists(*listed, pixels.args),
    }


def _in_memory(pairs: Pairs) -> dict[str, Callable[[], object]]:
    import faster_coco_eval
    import hotcoco
    import torch
    from pycocotools import mask
    from torchmetrics.classification import MulticlassJaccardIndex

    maps = [[side.semantic_map % 20 for side in pair] for pair in pairs]
    tensors = [[torch.from_numpy(side).long() for side in pair] for pair in maps]

    def ours(kind: type) -> object:
        return _scored(kind, (Overlaps.of(*pair, CITYSCAPES) for pair in pairs))

    def jaccard() -> object:
        metric = MulticlassJaccardIndex(20, validate_args=False)
        return [metric.update(found, truth) for truth, found in tensors], metric.compute()

    def annotations(side: int) -> list[dict]:
        rows = []
        for image, panoptic in enumerate(pair[side] for pair in pairs):
            ids = np.asfortranarray(panoptic.segment_map)
            for index in np.flatnonzero(panoptic.is_thing):
                runs = mask.encode((ids == index).view(np.uint8))
                rows.append(
                    {
                        "id": len(rows) + 1,
                        "image_id": image,
                        "category_id": int(panoptic.segment_class[index]),
                        "iscrowd": int(panoptic.is_crowd[index]),
                        "score": float(panoptic.segment_score[index]),
                        "area": float(mask.area(runs)),
                        "bbox": mask.toBbox(runs).tolist(),
                        "segmentation": runs | {"counts": runs["counts"].decode()},
                    }
                )
        return rows

    def library(dataset: type, evaluator: type) -> None:
        images = [{"id": n, "width": _SIZE[0], "height": _SIZE[1]} for n in range(len(pairs))]
        classes = [{"id": n, "name": name} for n, name in enumerate(CITYSCAPES.names)]
        truth = dataset({"images": images, "categories": classes, "annotations": annotations(0)})
        evaluation = evaluator(truth, truth.loadRes(annotations(1)), "segm")
        evaluation.evaluate()
        evaluation.accumulate()

    return {
        "mIoU in memory, ours": lambda: ours(SemanticScores),
        "mIoU in memory, NumPy's bincount": lambda: [
            np.bincount((20 * truth + found).ravel(), minlength=400) for truth, found in maps
        ],
        "mIoU in memory, torchmetrics": jaccard,
        "Mask AP in memory, ours": lambda: ours(InstanceScores),
        "Mask AP in memory, faster-coco-eval": lambda: library(
            faster_coco_eval.COCO, faster_coco_eval.COCOeval_faster
        ),
        "Mask AP in memory, hotcoco": lambda: library(hotcoco.COCO, hotcoco.COCOeval),
    }


if __name__ == "__main__":
    {"kitti": kitti, "masks": masks}[sys.argv[1]](*map(Path, sys.argv[2:]))
