import pytest
import torch

from monolift.model.boxes2d import signed_iou
from monolift.model.lifting import BoxParameters, quaternion_rotation
from monolift.model.losses import (
    disentangled_corner_errors,
    focal_loss,
    signed_iou_loss,
)

INTRINSICS = torch.tensor([600.0, 600, 500, 150])


def parameters(numbers):
    depth, pixel, size, quaternion = numbers.split([1, 2, 3, 4])
    return BoxParameters(depth, pixel, size, quaternion_rotation(quaternion))


TRUTH = torch.tensor([20, 500, 150, 4, 1.6, 1.5, 1, 0, 0.3, 0])


@pytest.mark.parametrize(
    ("group", "own"),
    [("depth", [0]), ("pixel", [1, 2]), ("size", [3, 4, 5]), ("rotation", [6, 7, 8, 9])],
)
def test_each_term_sends_gradient_to_its_own_group_only(group, own):
    numbers = (
        TRUTH + torch.tensor([2, 9, -4, 0.3, 0.2, -0.1, 0.1, 0.1, 0.2, -0.1])
    ).requires_grad_()
    disentangled_corner_errors(parameters(numbers), parameters(TRUTH), INTRINSICS)[group].backward()
    assert numbers.grad.nonzero().ravel().tolist() == own


def test_a_term_is_the_corners_distance_in_metres():
    errors = disentangled_corner_errors(
        parameters(TRUTH + 2 * torch.eye(10)[0]), parameters(TRUTH), INTRINSICS
    )
    assert errors.pop("depth") == pytest.approx(2, abs=0.03)
    assert sum(errors.values()) == 0


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        ([0, 0, 2, 2], 1),
        ([1, 0, 3, 2], 1 / 3),
        ([2, 0, 4, 2], 0),
        ([3, 0, 5, 2], -2 / 10),
        ([3, 3, 5, 5], -1 / 9),
    ],
)
def test_signed_iou(other, expected):
    assert signed_iou(torch.tensor([0.0, 0, 2, 2]), torch.tensor(other).float()) == pytest.approx(
        expected
    )


def test_a_disjoint_box_is_pulled_towards_its_target():
    shift = torch.tensor(10.0, requires_grad=True)
    truth = torch.tensor([0.0, 0, 2, 2])
    signed_iou_loss(truth + shift * torch.tensor([1, 0, 1, 0]), truth).backward()
    assert shift.grad > 0


def test_ignored_cells_cost_nothing():
    logits = torch.zeros(3, requires_grad=True)
    focal_loss(logits, torch.tensor([1.0, 0, 0]), torch.tensor([True, True, False])).backward()
    assert logits.grad.sign().tolist() == [-1, 1, 0]
