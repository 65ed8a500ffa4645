import copy

import torch
from torch import nn
from torch.nn import functional

from benchmarks.abn import saved_bytes
from monolift.model.abn import SLOPE, InPlaceABN, use_inplace_abn
from monolift.model.norms import conv_block, fold_batch_norms


def test_values_gradients_and_statistics_equal_those_of_separate_layers():
    torch.manual_seed(0)
    ours, plain = InPlaceABN(3).double(), nn.BatchNorm2d(3, affine=False).double()
    ours.weight.data, ours.bias.data = (
        torch.tensor([-0.5, 0.1, 2]).double(),
        torch.randn(3).double(),
    )
    values, weights = torch.randn(2, 4, 3, 5, 5).double()
    values.requires_grad_()
    found = ours(values + 0)
    expected = functional.leaky_relu(
        plain(values) * ours.scale[:, None, None] + ours.bias[:, None, None], SLOPE
    )
    torch.testing.assert_close(found, expected)
    inputs = (values, ours.weight, ours.bias)
    torch.testing.assert_close(
        *(torch.autograd.grad((x * weights).sum(), inputs) for x in (found, expected))
    )
    torch.testing.assert_close(ours.running_var, plain.running_var)


def test_it_halves_what_a_stack_keeps_and_folds_into_convolutions():
    plain, image = (
        nn.Sequential(*(conv_block(8, 8, 3) for _ in range(8))),
        torch.randn(4, 8, 32, 32),
    )
    ours = copy.deepcopy(plain)
    use_inplace_abn(ours)
    assert saved_bytes(lambda: ours(image)) < 0.55 * saved_bytes(lambda: plain(image))
    expected = ours.eval()(image)
    fold_batch_norms(ours)
    assert not any(isinstance(part, nn.BatchNorm2d) for part in ours.modules())
    torch.testing.assert_close(ours(image), expected)
