import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monolift.commands.shared import Json
from monolift.core.errors import InputError


def audit(
    annotations: Annotated[Path | None, Argument(help="A data set of masks.")] = None,
    second_pass: Annotated[
        Path | None, Argument(help="A random sample of its images, annotated again.")
    ] = None,
    split: Annotated[str, Option(help="The part of both to read.")] = "train",
    checked: Annotated[
        int | None, Option("--checked", "-n", help="Instead: a sample's size.")
    ] = None,
    correct: Annotated[int | None, Option(help="How many of those were right.")] = None,
    population: Annotated[
        int | None, Option("--population", "-N", help="Instances in all. By default estimated.")
    ] = None,
    quality: Annotated[float, Option(help="A correct mask's precision and recall.")] = 0.97,
    accuracy: Annotated[float, Option(help="The share of masks that must be correct.")] = 0.99,
    confidence: Annotated[float, Option(help="How sure a decision must be.")] = 0.99,
    as_json: Json = False,
) -> None:
    """Accept or reject each class of a set of annotations, from a second pass over a sample."""
    from rich.console import Console

    from monolift.client.audit import Protocol
    from monolift.client.metrics.segments import Comparison
    from monolift.client.tables import figure_table
    from monolift.core.masks.formats import open_masks

    protocol = Protocol(quality, accuracy, confidence)
    if annotations and second_pass and checked is None and correct is None:
        whole, sample = open_masks(annotations, split), open_masks(second_pass, split)
        comparison = Comparison(sample, whole)
        if comparison.missing:
            raise InputError(f"{annotations} lacks some images of {second_pass}. Remove those.")
        counts = protocol.count((image for _, image in comparison), comparison.labels)
        growth = len(whole.frames) / len(sample.frames)
        rows = {
            name: asdict(protocol.judge(n, right, population or round(n * growth)))
            for name, (n, right) in counts.items()
        }
    elif checked is not None and population is not None and annotations is None:
        rows = {"sample": asdict(protocol.judge(checked, correct or 0, population))}
        if correct is None:
            rows["sample"] |= {"correct": None, "decision": None, "more": None}
    else:
        raise InputError("Give ANNOTATIONS and SECOND_PASS, or --checked and --population.")
    if as_json:
        print(json.dumps({"classes": rows} if annotations else rows["sample"]))
    else:
        Console().print(figure_table("class", rows))
