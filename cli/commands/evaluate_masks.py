import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from monolift.commands.shared import Json, with_progress

if TYPE_CHECKING:
    from monolift.client.metrics.segments import Comparison

Truth = Annotated[Path, Argument(metavar="TRUTH", help="A data set's own folder.")]
Results = Annotated[Path, Argument(metavar="RESULTS", help="From score --format panoptic.")]
Split = Annotated[
    str | None, Option(help="A part of the data set, or a file of image names.", show_default="val")
]
MinFrames = Annotated[int, Option(min=0, help="Average only classes that this many images show.")]


def panoptic(
    truth: Truth,
    results: Results,
    split: Split = None,
    min_frames: MinFrames = 0,
    as_json: Json = False,
) -> None:
    """Score panoptic maps with PQ, SQ, RQ, PQ† and mIoU."""
    from monolift.client.metrics.panoptic import PanopticScores

    comparison = _open(truth, results, split)
    scores = _scores(PanopticScores, comparison, min_frames)
    means = {"things": scores["things"], "stuff": scores["stuff"], "all": scores}
    rows = {
        name: {key: part[key] for key in ("pq", "sq", "rq", "pq_dagger")} | {"iou": part["miou"]}
        for name, part in means.items()
    }
    _show(scores, comparison, as_json, {"class": scores["classes"], "mean of": rows})


def semantic(
    truth: Truth,
    results: Results,
    split: Split = None,
    min_frames: MinFrames = 0,
    groups: Annotated[
        Path | None,
        Option(metavar="FILE", help="Rows of an image and its group, such as a region."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Score the classes of pixels with mIoU, by class and by macro and root category."""
    from monolift.client.metrics.groups import read_groups
    from monolift.client.metrics.semantic import SemanticScores

    comparison = _open(truth, results, split)
    names = dict.fromkeys(frame.name for frame in comparison.truth.frames)
    scores = _scores(
        SemanticScores, comparison, min_frames, read_groups(groups, names) if groups else {}
    )
    parts = [*scores.get("groups", {}).items(), ("all images", scores)]
    means = {
        name: {key: part[key] for key in ("miou", "macro_miou", "root_miou")}
        for name, part in parts
    }
    tables = {"class": scores["classes"], "macro": scores["macro"], "root": scores["root"]}
    _show(scores, comparison, as_json, tables | {"mean over": means})


def instances(
    truth: Truth,
    results: Results,
    split: Split = None,
    min_frames: MinFrames = 0,
    as_json: Json = False,
) -> None:
    """Score instance masks with AP at overlaps of 0.5:0.05:0.95."""
    from monolift.client.metrics.instances import InstanceScores

    comparison = _open(truth, results, split)
    scores = _scores(InstanceScores, comparison, min_frames)
    means = {"all": {key: scores[key] for key in ("ap", "ap50", "ap75")}}
    _show(scores, comparison, as_json, {"class": scores["classes"], "mean of": means})


def _open(truth: Path, results: Path, split: str | None) -> "Comparison":
    from monolift.client.metrics.segments import Comparison

    return Comparison.open(truth, results, split)


def _scores(
    kind: type, comparison: "Comparison", min_frames: int, groups: dict[str, str] | None = None
) -> dict[str, Any]:
    whole = kind(comparison.labels)
    parts: dict[str, Any] = defaultdict(lambda: kind(comparison.labels))
    for name, image in with_progress(comparison, len(comparison.truth.frames), "Comparing"):
        for scores in (whole, parts[groups[name]]) if groups else (whole,):
            scores.add(image)
    by_group = {"groups": {name: parts[name].to_dict(min_frames) for name in sorted(parts)}}
    return whole.to_dict(min_frames) | (by_group if groups else {})


def _show(
    scores: dict[str, Any], comparison: "Comparison", as_json: bool, tables: dict[str, Any]
) -> None:
    count = len(comparison.truth.frames)
    summary = f"{count} images, {comparison.missing} with no result (counted as missed)."
    if comparison.truth.is_model_labelled:
        summary += " The truth is model-labelled."
    if as_json:
        print(summary, file=sys.stderr)
        print(json.dumps(scores))
        return
    from rich.console import Console

    from monolift.client.tables import figure_table

    Console().print(*(figure_table(title, rows) for title, rows in tables.items()))
    print(summary)
