import json

import numpy as np

from monolift.client.audit import Protocol
from monolift.core.masks import coco
from tests.helpers import panoptic, run


def test_the_papers_example():
    verdict = json.loads(run("audit", "-n", 344, "-N", 25000, "--json").stdout)
    assert (verdict["reject_at_most"], verdict["accept_at_least"]) == (335, 344)
    decisions = [Protocol().judge(344, right, 25000).decision for right in (335, 336, 343, 344)]
    assert decisions == ["reject", "undecided", "undecided", "accept"]


def test_checking_that_many_more_decides():
    verdict = Protocol().judge(100, 100, 25000)
    assert verdict.accept_at_least is None
    sizes = (100 + verdict.more - 1, 100 + verdict.more)
    assert [Protocol().judge(n, n, 25000).decision for n in sizes] == ["undecided", "accept"]


def test_a_whole_population_needs_no_inference():
    assert Protocol().judge(10, 10, 12).more == 2
    assert [Protocol().judge(12, right, 12).decision for right in (11, 12)] == ["reject", "accept"]


def test_two_passes_are_compared_class_by_class(tmp_path):
    """The first pass has 98% of each car, and 96% of each person."""
    second = np.kron([[0, 1]], np.ones((16, 100), int))
    first = second.copy()
    first[:, 98:104] = -1
    for name, ids, count in (("first", first, 40), ("second", second, 10)):
        with coco.writing(tmp_path / name, tmp_path) as writer:
            for index in range(count):
                writer.add(coco.Entry.of(tmp_path / f"{index}.jpg", panoptic(ids, "car", "person")))
    classes = json.loads(run("audit", tmp_path / "first", tmp_path / "second", "--json").stdout)[
        "classes"
    ]
    assert {
        name: (x["correct"], x["population"], x["decision"]) for name, x in classes.items()
    } == {
        "car": (10, 40, "undecided"),
        "person": (0, 40, "reject"),
    }
    assert "check more" in run("audit", tmp_path / "first", tmp_path / "second").stdout
