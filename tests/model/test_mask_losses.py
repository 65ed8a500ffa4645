import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from monolift.model.mask_losses import instance_losses, max_pooled, semantic_losses

LOSSES = torch.from_numpy(np.random.default_rng(0).exponential(size=20))
COUNT = torch.tensor(20.0)


def test_max_pooling_runs_from_the_mean_to_the_mean_of_the_worst():
    assert max_pooled(LOSSES, COUNT, 1, 1.3).item() == pytest.approx(LOSSES.mean().item())
    assert max_pooled(LOSSES, COUNT, 0.25, 1.005).item() == pytest.approx(
        LOSSES.topk(5).values.mean().item(), rel=0.01
    )


def test_max_pooling_finds_the_best_weights_that_an_optimiser_can():
    norm, dual = 1.3, 1.3 / 0.3
    budget = 20 ** (-1 / dual)
    best = minimize(
        lambda weights: -weights @ LOSSES.numpy(),
        np.full(20, 0.05),
        bounds=[(0, budget * 5 ** (-1 / norm))] * 20,
        constraints={"type": "ineq", "fun": lambda weights: budget - np.linalg.norm(weights, norm)},
        tol=1e-10,
    )
    losses = torch.cat([LOSSES, torch.zeros(7)]).requires_grad_()
    max_pooled(losses, COUNT, 0.25, norm).backward()
    np.testing.assert_allclose(losses.grad, np.append(best.x, np.zeros(7)), atol=1e-3)


def test_a_coarse_label_is_met_by_any_of_its_classes_and_void_by_all():
    allowed = torch.tensor([[0.0, 0, 0], [1, 0, 0], [1, 1, 0]])
    logits = torch.tensor([0.0, 20, 0])[None, :, None, None].expand(1, 3, 1, 3)
    losses, count = semantic_losses(logits, torch.tensor([[[0, 0, 1, 1, 2, 2]] * 2]), allowed)
    assert (losses > 0.001).tolist() == [[[False, True, False]]] and count == 2


def test_a_mask_learns_nothing_from_crowds_or_from_outside_the_crop():
    logits = torch.zeros(1, 1, 4, requires_grad=True)
    points = torch.tensor([[[[0.0, 0], [2, 0], [4, 0], [9, 0]]]])
    instance_losses(logits, points, torch.tensor([[[3, 1, 255]]]), torch.tensor([[3]])).backward()
    assert logits.grad.sign().ravel().tolist() == [-1, 1, 0, 0]
