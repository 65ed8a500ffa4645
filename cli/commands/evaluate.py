import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import Json, class_names


def kitti(
    labels: Annotated[Path, Argument(metavar="LABEL_DIR")],
    results: Annotated[Path, Argument(metavar="RESULT_DIR")],
    split: Annotated[Path | None, Option(metavar="FILE", help="The frames to score.")] = None,
    classes: Annotated[
        str | None, Option(help="Comma-separated, to score others than KITTI's.")
    ] = None,
    r11: Annotated[bool, Option("--r11", help="Also show the older, flawed AP|R11.")] = False,
    as_json: Json = False,
) -> None:
    """Score KITTI result files with AP|R40."""
    from monolift.client.metrics.kitti import evaluate_kitti
    from monolift.client.metrics.kitti_files import read_pairs

    scores = evaluate_kitti(read_pairs(labels, results, split), class_names(classes))
    summary = f"{scores.frames} frames, {scores.missing} with no result (counted as missed)."
    if scores.missing and split is None:
        summary += " To score only some frames, give --split."
    if as_json:
        print(summary, file=sys.stderr)
        print(json.dumps(scores.to_dict()))
        return
    from rich.console import Console

    from monolift.client.tables import ap_table

    Console().print(ap_table(scores), *([ap_table(scores, r11=True)] if r11 else []))
    print(summary)


def nuscenes(
    truth: Annotated[Path, Argument(metavar="TRUTH", help="The data set's root.")],
    results: Annotated[Path, Argument(metavar="RESULTS", help="A submission, or its folder.")],
    split: Annotated[str, Option(help="An official split, all, or a file of scenes.")] = "val",
    as_json: Json = False,
) -> None:
    """Score a nuScenes submission with mAP, the error terms and NDS."""
    from rich.console import Console

    from monolift.client.metrics.nuscenes import ERRORS, evaluate_nuscenes
    from monolift.client.tables import figure_table
    from monolift.core.nuscenes import submission
    from monolift.core.nuscenes.tables import read_samples

    found, samples = submission.read(results), read_samples(truth, split)
    scores = evaluate_nuscenes(samples, found)
    missing = sum(sample.token not in found for sample in samples)
    summary = f"{len(samples)} samples, {missing} with no result (counted as missed)."
    if as_json:
        print(summary, file=sys.stderr)
        print(json.dumps(scores))
        return
    means = {"ap": scores["map"]} | {key: scores[key] for key in ERRORS}
    Console().print(figure_table("class", scores["classes"] | {"mean": means}))
    print(f"NDS {scores['nds']:.2f}. {summary}")
