"""The page of `eval kitti --report`."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from monolift.client.metrics.kitti import diagnosis
from monolift.client.metrics.kitti.ap import KittiScores
from monolift.client.metrics.kitti.evaluation import Evaluation
from monolift.client.metrics.kitti.rules import DIFFICULTIES, RECALL_STEPS, wanted
from monolift.client.pages.rendering import data_url, write_page
from monolift.client.pages.worst_frames import worst_frames
from monolift.client.sources import CameraSource

_COLOURS = ("#2a9d8f", "#1d4ed8", "#d97706")
_BAND_METRES, _LEAST_IN_BAND = 5, 5


def write_report(
    path: Path,
    evaluation: Evaluation,
    figures: dict[str, Any],
    images: Path | None,
    cameras: CameraSource,
    blur: bool,
) -> None:
    scores = evaluation.scores
    write_page(
        path,
        "report.html",
        figures=figures,
        iou=scores.iou,
        notes=evaluation.notes,
        difficulties=list(DIFFICULTIES),
        resampled="drives" if evaluation.groups else "frames",
        plots={name: _plots(scores, name) for name in figures},
        worst=worst_frames(scores, evaluation.names, images, cameras, blur) if images else None,
        blur=blur,
    )


def _plots(scores: KittiScores, name: str) -> str:
    figure = Figure((12, 3), layout="constrained")
    *curves, depth = figure.subplots(1, 4)
    for axes, metric in zip(curves, ("2d", "bev", "3d"), strict=True):
        levels = zip(DIFFICULTIES, scores.precision[name][metric], _COLOURS, strict=True)
        for level, precision, colour in levels:
            axes.plot(np.linspace(0, 1, RECALL_STEPS + 1), precision, color=colour, label=level)
        axes.set(title=metric.upper(), xlabel="recall", xlim=(0, 1), ylim=(0, 1.02))
    curves[0].set_ylabel("precision")
    curves[0].legend(frameon=False)
    if bands := list(_depth_errors(scores, name)):
        metres, low, middle, high = np.array(bands).T
        depth.fill_between(metres, low, high, color=_COLOURS[1], alpha=0.2, label="middle 80%")
        depth.plot(metres, middle, ".-", color=_COLOURS[1], label="median")
        depth.legend(frameon=False)
    depth.axhline(0, color="grey", linewidth=0.8)
    depth.set(title="Depth error", xlabel="true distance, m", ylabel="found minus true, m")
    for axes in (*curves, depth):
        axes.spines[["top", "right"]].set_visible(False)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return data_url(buffer.getvalue(), "svg+xml")


def _depth_errors(scores: KittiScores, name: str) -> Iterator[list[float]]:
    data, pairs = scores.data, diagnosis.twins(scores.data, name)
    pairs = pairs[wanted(data, name, "moderate")[pairs.label]]
    truth = data.labels[pairs.label]
    error = data.detections.bottom[pairs.detection, 2] - truth.bottom[:, 2]
    band = diagnosis.distance(truth) // _BAND_METRES
    for number, count in zip(*np.unique(band, return_counts=True), strict=True):
        if count >= _LEAST_IN_BAND:
            yield [
                (number + 0.5) * _BAND_METRES,
                *np.percentile(error[band == number], [10, 50, 90]),
            ]
