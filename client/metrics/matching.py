"""Which label takes which detection, for all frames and all score thresholds at once."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from monolift.core.boxes import Array


@dataclass(frozen=True)
class Candidates:
    """Pairs of a label and a detection that overlap, as rows of the whole data set."""

    label: Array
    detection: Array
    overlap: Array

    def __getitem__(self, rows: Array) -> "Candidates":
        return Candidates(self.label[rows], self.detection[rows], self.overlap[rows])


def match(candidates: Candidates, preference: Array, label_frame: Array, is_free: Array) -> Array:
    """Each label in file order takes its most preferred free candidate, the earlier on a tie.

    Args:
        is_free: (detections, thresholds), whether a detection takes part at a threshold.

    Returns:
        (candidates, thresholds): whether that pair was made.
    """
    order = np.lexsort((candidates.detection, -preference, candidates.label))
    label, detection = candidates.label[order], candidates.detection[order]
    _, first, label_index = np.unique(label, return_index=True, return_inverse=True)
    choice = np.arange(len(label)) - first[label_index]
    frames = label_frame[label[first]]
    turn = (np.arange(len(first)) - np.searchsorted(frames, frames))[label_index]

    # Pairs of one turn and one choice lie in different frames, so they cannot compete.
    wave = turn * (len(label) + 1) + choice
    by_wave = np.argsort(wave, kind="stable")
    bounds = np.flatnonzero(np.diff(wave[by_wave], prepend=-1, append=-1))
    is_free = is_free.copy()
    is_looking = np.ones((len(first), is_free.shape[1]), bool)
    made = np.zeros((len(label), is_free.shape[1]), bool)
    for start, end in pairwise(bounds):
        rows = by_wave[start:end]
        takes = is_looking[label_index[rows]] & is_free[detection[rows]]
        is_looking[label_index[rows]] &= ~takes
        is_free[detection[rows]] &= ~takes
        made[order[rows]] = takes
    return made
