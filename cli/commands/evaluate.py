import json
import math
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from monolift.commands.shared import SOME_FAILED, Calib, Json, class_names
from monolift.core.errors import InputError


def kitti(
    labels: Annotated[Path, Argument(metavar="LABEL_DIR")],
    results: Annotated[str, Argument(metavar="RESULT_DIR", help="KITTI's text, or our Parquet.")],
    split: Annotated[Path | None, Option(metavar="FILE", help="The frames to score.")] = None,
    classes: Annotated[
        str | None, Option(help="Comma-separated, to score others than KITTI's.")
    ] = None,
    iou: Annotated[str | None, Option(help="For all classes, or as Car=0.5,Van=0.5.")] = None,
    r11: Annotated[bool, Option("--r11", help="Also show the older, flawed AP|R11.")] = False,
    bootstrap: Annotated[bool, Option("--bootstrap", help="Add 95% intervals.")] = False,
    groups: Annotated[
        Path | None, Option(metavar="FILE", help="Rows of a frame and its drive, to resample.")
    ] = None,
    breakdown: Annotated[bool, Option("--breakdown", help="Say where 3D AP is lost.")] = False,
    against: Annotated[str | None, Option(metavar="DIR", help="Earlier results.")] = None,
    max_drop: Annotated[
        float | None, Option(help="Fail if a moderate 3D AP is more than this below theirs.")
    ] = None,
    report: Annotated[Path | None, Option(metavar="FILE", help="Write an HTML page.")] = None,
    images: Annotated[
        Path | None, Option(metavar="DIR", help="For it.", show_default="image_2 beside the labels")
    ] = None,
    calib: Calib = None,
    blur: Annotated[bool, Option(help="Hide its faces and plates.")] = True,
    as_json: Json = False,
) -> None:
    """Score 3D boxes with KITTI's AP|R40."""
    from monolift.client.metrics.kitti.evaluation import Evaluation

    if max_drop is not None and (against is None or math.isnan(max_drop)):
        raise InputError("--max-drop needs a number, and earlier results. Give --against.")
    if report:
        from monolift.client.pages.report import write_report
        from monolift.client.sources import CameraSource

        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report would be written over {report}. End its name in .html.")
    found = Evaluation(
        labels, results, split, class_names(classes), _overlaps(iou), against, groups
    )
    figures = found.to_dict(bool(bootstrap or groups or report), bool(breakdown or report))
    if as_json:
        print(json.dumps(figures))
    else:
        keys = ["r40", *["r11"] * r11, *["change"] * bool(against)]
        _print_tables(figures, found.scores.iou, keys, breakdown)
    summary, *warnings = found.notes
    if found.scores.missing and split is None:
        summary += " To score only some frames, give --split."
    print(summary, *warnings, sep="\n", file=sys.stderr if as_json else sys.stdout)
    if report:
        beside = labels.resolve().parent / "image_2"
        images = images or (beside if beside.is_dir() else None)
        write_report(report, found, figures, images, CameraSource(calib), blur)
    drops = {} if max_drop is None else found.drops(max_drop)
    for name, fall in drops.items():
        print(f"Failed: {name} fell by {fall:.2f}, more than {max_drop:g}.", file=sys.stderr)
    raise Exit(SOME_FAILED if drops else 0)


def _overlaps(option: str | None) -> float | dict[str, float] | None:
    try:
        if option is None or "=" not in option:
            return None if option is None else float(option)
        entries = (entry.split("=") for entry in option.split(","))
        return {name.strip(): float(value) for name, value in entries}
    except ValueError:
        raise InputError(f"--iou is '{option}'. Give 0.5, or Car=0.5,Van=0.5.") from None


def _print_tables(
    figures: dict[str, Any], iou: dict[str, float], keys: list[str], breakdown: bool
) -> None:
    from rich.console import Console

    from monolift.client.tables import ap_table, figure_table

    tables = [ap_table(figures, iou, key) for key in keys]
    if breakdown:
        solid = {name: metrics["3d"] for name, metrics in figures.items()}
        bands = {
            f"{name}, {x}": y for name, row in solid.items() for x, y in row["by_distance"].items()
        }
        gains = {name: row["breakdown"] for name, row in solid.items()}
        tables += [figure_table("moderate 3D", bands), figure_table("AP back from", gains)]
    Console().print(*tables)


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
