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

    def __len__(self) -> int:
        return len(self.label)

    def __getitem__(self, rows: Array | slice) -> "Candidates":
        return Candidates(self.label[rows], self.detection[rows], self.overlap[rows])


def match(
    candidates: Candidates, preference: Array, label_frame: Array, takes_part: Array
) -> Array:
    """Each label in file order takes its most preferred free candidate, the earlier on a tie.

    Args:
        takes_part: (candidates, thresholds), whether the detection reaches that threshold.

    Returns:
        (candidates, thresholds): whether that pair was made.
    """
    order = np.lexsort((candidates.detection, -preference, candidates.label))
    label = candidates.label[order]
    _, once, detection = np.unique(
        candidates.detection[order], return_index=True, return_inverse=True
    )
    _, first, label_index = np.unique(label, return_index=True, return_inverse=True)
    choice = np.arange(len(label)) - first[label_index]
    frames = label_frame[label[first]]
    turn = (np.arange(len(first)) - np.searchsorted(frames, frames))[label_index]

    # Pairs of one turn and one choice lie in different frames, so they cannot compete.
    wave = turn * (len(label) + 1) + choice
    by_wave = np.argsort(wave, kind="stable")
    bounds = np.flatnonzero(np.diff(wave[by_wave], prepend=-1, append=-1))
    is_free = takes_part[order[once]]
    is_looking = np.ones((len(first), is_free.shape[1]), bool)
    made = np.zeros((len(label), is_free.shape[1]), bool)
    for start, end in pairwise(bounds):
        rows = by_wave[start:end]
        takes = is_looking[label_index[rows]] & is_free[detection[rows]]
        is_looking[label_index[rows]] &= ~takes
        is_free[detection[rows]] &= ~takes
        made[order[rows]] = takes
    return made
