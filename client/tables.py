"""Tables for a terminal. Names go in as Text, so that they are never read as markup."""

from collections.abc import Mapping
from math import isnan

from rich import box
from rich.table import Table
from rich.text import Text

from monolift.client.metrics.kitti import DIFFICULTIES, KittiScores, min_overlap
from monolift.core.scene import Scene

_HEADINGS = {key: key.upper() for key in ("pq", "sq", "rq", "ap", "ap50", "ap75")} | {
    "pq_dagger": "PQ†",
    "iou": "IoU",
    "miou": "mIoU",
    "macro_miou": "macro",
    "root_miou": "root",
    "reject_at_most": "reject ≤",
    "accept_at_least": "accept ≥",
    "more": "check more",
}


def scene_table(scene: Scene) -> Table:
    table = _table(["label"], ["score", "x", "y", "z", "±z", "length", "width", "height", "yaw"])
    for row, label in enumerate(scene.label):
        numbers = (
            scene.score[row],
            *scene.center[row],
            scene.depth_sigma[row],
            *scene.size[row],
            scene.yaw[row],
        )
        table.add_row(
            Text(label), *("-" if isnan(number) else f"{number:.2f}" for number in numbers)
        )
    return table


def ap_table(scores: KittiScores, r11: bool = False) -> Table:
    table = _table(["class", "IoU", "metric"], list(DIFFICULTIES))
    table.title = "AP|R11 (flawed: one right box scores 9.09)" if r11 else "AP|R40"
    for name, metrics in scores.precision.items():
        first = [Text(name), Text(str(min_overlap(name)))]
        for metric in metrics:
            figures = (scores.r11 if r11 else scores.r40)(name, metric)
            table.add_row(*first, metric.upper(), *(f"{figure:.2f}" for figure in figures))
            first = [Text(), Text()]
    return table


def figure_table(title: str, rows: Mapping[str, Mapping[str, object]]) -> Table:
    """A row for each name, and a column for each of its figures."""
    keys = [
        key for key, value in next(iter(rows.values()), {}).items() if not isinstance(value, bool)
    ]
    table = _table([title], [_HEADINGS.get(key, key.replace("_", " ")) for key in keys])
    for name, row in rows.items():
        cells = ("-" if row[key] is None else row[key] for key in keys)
        table.add_row(Text(name), *(f"{x:.2f}" if isinstance(x, float) else str(x) for x in cells))
    return table


def _table(words: list[str], numbers: list[str]) -> Table:
    table = Table(
        *words, box=box.SIMPLE_HEAD, title_justify="left", pad_edge=False, collapse_padding=True
    )
    for heading in numbers:
        table.add_column(heading, justify="right")
    return table
