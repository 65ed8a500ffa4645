import torch
from torch import distributed, multiprocessing, nn

from monolift.model.norms import share_batch_norms


def compare_half_with_whole(rank, meeting_file):
    distributed.init_process_group(
        "gloo", init_method=f"file://{meeting_file}", rank=rank, world_size=2
    )
    torch.manual_seed(0)
    values = (torch.randn(4, 3, 5, 5) + torch.arange(4.0)[:, None, None, None]).requires_grad_()
    weights, rows = torch.randn(4, 3, 5, 5), slice(2 * rank, 2 * rank + 2)
    whole, half = nn.BatchNorm2d(3), nn.Sequential(nn.BatchNorm2d(3))
    share_batch_norms(half)
    expected, found = whole(values), half(values[rows])
    torch.testing.assert_close(found, expected[rows])
    gradients = [
        torch.autograd.grad(loss.sum(), values)[0][rows]
        for loss in (found * weights[rows], expected * weights)
    ]
    torch.testing.assert_close(*gradients)
    torch.testing.assert_close(half[0].running_mean, whole.running_mean)
    distributed.destroy_process_group()


def test_two_processes_normalise_like_one_large_batch(tmp_path):
    multiprocessing.spawn(compare_half_with_whole, (tmp_path / "meeting",), nprocs=2)
