"""The Vistas paper's quality check: is a set of annotations good enough, judging by a sample?"""

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import betabinom

from monolift.client.metrics.segments import Overlaps
from monolift.core.errors import InputError
from monolift.core.masks.labels import LabelSet

# Past this, the population's size no longer moves a probability, and only slows its sum.
_LARGE_POPULATION = 500_000


@dataclass(frozen=True)
class Verdict:
    """
    Attributes:
        decision: `accept`, `reject` or `undecided`.
        reject_at_most, accept_at_least: The counts of correct instances that decide a sample of
            this size, or None where no count does.
        more: About how many more to check for a decision, if they pass as often as these did.
    """

    checked: int
    correct: int
    population: int
    decision: str
    reject_at_most: int | None
    accept_at_least: int | None
    more: int


@dataclass(frozen=True)
class Protocol:
    """
    Attributes:
        quality: The precision and the recall that make an instance's mask correct.
        accuracy: The share of all instances that must be correct.
        confidence: How sure a decision must be.
    """

    quality: float = 0.97
    accuracy: float = 0.99
    confidence: float = 0.99

    def __post_init__(self) -> None:
        if not (0 < self.quality <= 1 and 0 < self.accuracy < 1 and 0.5 < self.confidence < 1):
            raise InputError("Give --quality, --accuracy and --confidence as shares, such as 0.99.")

    def count(self, images: Iterable[Overlaps], labels: LabelSet) -> dict[str, tuple[int, int]]:
        """Each class's checked and correct instances. The second pass is the truth."""
        checked, correct = np.zeros((2, len(labels)), int)
        for image in images:
            larger = np.maximum(image.true_area[:, None], image.found_area)
            is_correct = (image.shared >= self.quality * larger).any(1)
            np.add.at(checked, image.true_class[~image.is_crowd], 1)
            np.add.at(correct, image.true_class[~image.is_crowd & is_correct], 1)
        return {labels[i].name: (int(checked[i]), int(correct[i])) for i in np.flatnonzero(checked)}

    def judge(self, checked: int, correct: int, population: int) -> Verdict:
        if not 0 <= correct <= checked <= population or not checked:
            raise InputError("It needs 0 <= correct <= checked <= population, and one checked.")

        def decision(right: int, size: int = checked) -> int:
            return self._decision(size, right, population)

        counts = range(checked + 1)
        low, high = (bisect_left(counts, least, key=decision) for least in (0, 1))
        sizes = range(checked, population + 1)
        more = bisect_left(
            sizes, True, key=lambda n: decision(round(n * correct / checked), n) != 0
        )
        word = ("reject", "undecided", "accept")[decision(correct) + 1]
        bounds = (low - 1 if low else None, high if high <= checked else None)
        return Verdict(
            checked, correct, population, word, *bounds, 0 if decision(correct) else more
        )

    def _decision(self, checked: int, correct: int, population: int) -> int:
        """-1 rejects and 1 accepts, by the beta-binomial posterior under Jeffreys' prior."""
        if checked == population:
            return 1 if correct >= self.accuracy * population else -1
        trials = min(population, _LARGE_POPULATION)
        enough = np.arange(np.ceil(self.accuracy * trials), trials + 1)
        chances = betabinom.pmf(enough, trials, correct + 0.5, checked - correct + 0.5)
        if chances[enough > self.accuracy * trials].sum() <= 1 - self.confidence:
            return -1
        return int(chances.sum() >= self.confidence)
