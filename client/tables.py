"""Tables for a terminal. Names go in as Text, so that they are never read as markup."""

from collections.abc import Mapping
from math import isnan
from typing import Any

from rich import box
from rich.table import Table
from rich.text import Text

from monolift.client.metrics.kitti.rules import DIFFICULTIES
from monolift.core.scene import Scene

_HEADINGS = {key: key.upper() for key in ("pq", "sq", "rq", "ap", "ap50", "ap75")} | {
    "pq_dagger": "PQ†",
    "iou": "IoU",
    "r40": "R40",
    "miou": "mIoU",
    "macro_miou": "macro",
    "root_miou": "root",
    "reject_at_most": "reject ≤",
    "accept_at_least": "accept ≥",
    "more": "check more",
}
# Each one's title, and the key of its 95% intervals.
_AP_TABLES = {
    "r40": ("AP|R40", "interval"),
    "r11": ("AP|R11 (flawed: one right box scores 9.09)", None),
    "change": ("Change in AP|R40 since the earlier results", "change_interval"),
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


def ap_table(figures: Mapping[str, Any], iou: Mapping[str, float], key: str = "r40") -> Table:
    """`key` is r40, r11 or change. An interval is shown where the figures have one."""
    table, form = _table(["class", "IoU", "metric"], list(DIFFICULTIES)), "+" * (key == "change")
    table.title, spread = _AP_TABLES[key]
    for name, metrics in figures.items():
        first = [Text(name), Text(str(iou[name]))]
        for metric, row in metrics.items():
            cells = [f"{figure:{form}.2f}" for figure in row.get(key, ())]
            for level, (low, high) in enumerate(row.get(spread, ())):
                cells[level] += f" [{low:{form}.1f},{high:{form}.1f}]"
            if cells:
                table.add_row(*first, metric.upper(), *cells)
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
