"""COCO's panoptic format: `NAME.json`, beside a folder `NAME/` of PNGs that hold segment ids."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from monolift.core.boxes import Array
from monolift.core.errors import InputError
from monolift.core.files import json_items, misshapen, replacing
from monolift.core.masks.dataset import MaskFrame, MaskSet, first_folder, opened_png, png_bytes
from monolift.core.masks.labels import VOID, Label, LabelSet
from monolift.core.masks.panoptic import Panoptic, runs
from monolift.core.masks.vocabularies import CAMVID, CITYSCAPES_IDS, cityscapes_classes

NAME = "panoptic"
# Odd, so no two segments share an id, and large, so neighbours differ in colour.
_ID_STEP = 0x3779B1


def open_coco(root: Path, split: str) -> MaskSet | None:
    """`root` is the JSON file, or a folder that holds it or its `annotations/`."""
    if root.is_file():
        return _open(root) if root.suffix.lower() == ".json" else None
    found = [*root.glob("*panoptic*.json"), *root.glob("annotations/*panoptic*.json")]
    chosen = [path for path in found if split in path.name] if len(found) > 1 else found
    if len(chosen) != 1 and found:
        raise InputError(f"{root} holds {len(found)} panoptic files. Give the one to read.")
    return _open(chosen[0]) if chosen else None


def _open(path: Path) -> MaskSet:
    """The file is streamed, and only a few numbers for each segment are kept."""
    with misshapen(path, "a COCO panoptic file"):
        categories = list(json_items(path, "categories.item"))
        labels = LabelSet(tuple(map(_label, categories)))
        classes = {category["id"]: index for index, category in enumerate(categories)}
        info = next(json_items(path, "info"), None) or {}
        split = path.stem.removeprefix("panoptic_")
        photos = first_folder(path.parent, (info.get("images", "images"), split, f"../{split}"))
        names = {image["id"]: image["file_name"] for image in json_items(path, "images.item")}
        maps, frames = first_folder(path.parent, [path.stem]) or path.parent, []
        for entry in json_items(path, "annotations.item"):
            rows = [
                (s["id"], classes[s["category_id"]], s.get("iscrowd", 0), s.get("score", 1))
                for s in entry["segments_info"]
            ]
            name = names.get(entry.get("image_id"), entry["file_name"])
            table = np.array(sorted(rows), np.float32).reshape(-1, 4)  # Ids have 24 bits.
            read = partial(_read, maps / entry["file_name"], labels, table)
            frames.append(MaskFrame(Path(name).stem, photos and photos / name, read))
        return MaskSet(path, labels, frames, info.get("labelled_by") == "model")


def _label(category: dict[str, Any]) -> Label:
    name = category["name"]
    return Label(
        name=name,
        is_thing=bool(category["isthing"]),
        color=tuple(category.get("color") or CAMVID[category["id"] % len(CAMVID)].color),
        category=category.get("supercategory", name),
        cityscapes=tuple(category.get("cityscapes", cityscapes_classes(name))),
        is_scored=category.get("evaluate", True),
    )


def _read(path: Path, labels: LabelSet, table: Array) -> Panoptic:
    """`table` has a row of id, class, crowd and score for each segment, by rising id."""
    with opened_png(path) as image:
        if image.mode not in ("RGB", "RGBA"):
            raise InputError(f"{path} is not RGB, as COCO's panoptic maps are. Give the original.")
        # Pillow keeps four bytes a pixel, which read as one number.
        colours = image.tobytes("raw", "RGBX" if image.mode == "RGB" else "RGBA")
    ids, lengths = runs(np.frombuffer(colours, "<i4"))
    ids &= 0xFFFFFF
    if len(unlisted := np.setdiff1d(ids, np.append(table[:, 0], 0))):
        raise InputError(f"{path} holds segment {unlisted[0]}, which its JSON file does not list.")
    rows = np.where(ids == 0, VOID, np.searchsorted(table[:, 0], ids)).astype(np.int32)
    columns = (table[:, 1].astype(int), table[:, 2] > 0, table[:, 3])
    return Panoptic.from_runs(labels, rows, lengths, image.size[::-1], *columns)


class Entry(NamedTuple):
    """One image's share of the files, ready to be written."""

    labels: LabelSet
    png: bytes
    image: dict[str, Any]
    annotation: dict[str, Any]

    @classmethod
    def of(
        cls, image: Path, panoptic: Panoptic, objects: list[dict[str, Any]] | None = None
    ) -> "Entry":
        """`objects` are the records of the scene whose rows the segments name."""
        ids = np.arange(1, len(panoptic) + 1) * _ID_STEP % 2**24
        category_ids, boxes = _category_ids(panoptic.labels), panoptic.boxes()
        boxes[:, 2:] += 1 - boxes[:, :2]
        segments = []
        for index, area in enumerate(panoptic.areas.tolist()):
            segment = {
                "id": int(ids[index]),
                "category_id": category_ids[panoptic.segment_class[index]],
                "area": area,
                "bbox": boxes[index].tolist(),
                "iscrowd": int(panoptic.is_crowd[index]),
                "score": round(float(panoptic.segment_score[index]), 4),
            }
            if objects and panoptic.segment_box[index] >= 0:
                segment["object"] = objects[panoptic.segment_box[index]]
            if area:
                segments.append(segment)
        colours = (ids[:, None] >> [0, 8, 16]).astype(np.uint8)
        (height, width), name = panoptic.segment_map.shape, image.stem
        return cls(
            panoptic.labels,
            png_bytes(panoptic.paint(colours, 0)),
            {"id": name, "file_name": image, "width": width, "height": height},
            {"image_id": name, "file_name": f"{name}.png", "segments_info": segments},
        )


class Writer:
    """Keeps the entries on disk until the end, so that memory does not grow with them."""

    def __init__(self, out: Path, folder: Path, images: IO[str], annotations: IO[str]) -> None:
        self.out, self.folder = out, folder.resolve()
        self.lists = {"images": images, "annotations": annotations}
        self.labels: LabelSet | None = None

    def add(self, entry: Entry) -> Path:
        path = self.out / NAME / entry.annotation["file_name"]
        with replacing(path) as scratch:
            scratch.write_bytes(entry.png)
        photo = entry.image["file_name"]
        image = entry.image | {
            "file_name": str((photo.parent.resolve() / photo.name).relative_to(self.folder))
        }
        for spool, record in zip(self.lists.values(), (image, entry.annotation), strict=True):
            spool.write((",\n" if self.labels else "") + json.dumps(record))
        self.labels = entry.labels
        return path

    def finish(self) -> None:
        if self.labels is None:
            return
        info = {"labelled_by": "model", "images": os.path.relpath(self.folder, self.out.resolve())}
        categories = [
            {
                "id": number,
                "name": label.name,
                "isthing": int(label.is_thing),
                "color": label.color,
                "supercategory": label.category,
                "cityscapes": label.cityscapes,
                "evaluate": label.is_scored,
            }
            for number, label in zip(_category_ids(self.labels), self.labels, strict=True)
        ]
        with replacing(self.out / f"{NAME}.json") as scratch, scratch.open("w") as file:
            file.write(f'{{"info": {json.dumps(info)},\n"categories": {json.dumps(categories)}')
            for key, spool in self.lists.items():
                spool.seek(0)
                file.write(f',\n"{key}": [\n')
                file.writelines(spool)
                file.write("]")
            file.write("}\n")


@contextmanager
def writing(out: Path, images: Path) -> Iterator[Writer]:
    """Writes `out/panoptic.json` for the entries. An interrupted run's replaces no earlier one."""
    with tempfile.TemporaryFile("w+") as first, tempfile.TemporaryFile("w+") as second:
        writer = Writer(out, images, first, second)
        try:
            yield writer
        except BaseException:
            if not (out / f"{NAME}.json").exists():
                writer.finish()
            raise
        writer.finish()


def _category_ids(labels: LabelSet) -> list[int]:
    """Cityscapes' classes keep its ids, so that its own scripts read the files."""
    if set(labels.names) <= set(CITYSCAPES_IDS):
        return [CITYSCAPES_IDS[name] for name in labels.names]
    return list(range(1, len(labels) + 1))
