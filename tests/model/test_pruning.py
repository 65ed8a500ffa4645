import pytest
import torch

from monolift import InputError
from monolift.core.description import Description
from monolift.model.checkpoint import Checkpoint
from monolift.model.network import Network
from monolift.model.norms import fold_batch_norms
from monolift.model.pruning import narrowed

WIDTHS = ((32, 64), (128, 128), (256, 128), (256, 512))


@torch.no_grad()
def test_channels_that_repeat_others_go_without_a_trace(tmp_path):
    torch.manual_seed(0)
    network = Network(Description(("Car",), ((4, 2, 2),), backbone="resnet18")).eval()
    fold_batch_norms(network.backbone)
    stages = network.backbone
    doubled = [block.conv1 for block in (*stages.layer1, *stages.layer4)]
    doubled += [stages.layer3[0].downsample[0], *(block.conv2 for block in stages.layer3)]
    for block in (*stages.layer1, *stages.layer3, *stages.layer4):
        torch.nn.init.normal_(block.conv2.weight, std=0.02)  # timm starts these at zero.
    for conv in doubled:
        for values in (conv.weight, conv.bias):
            values[1::2] = 2 * values[::2]
    images = torch.randint(0, 256, (5, 384, 512, 3), dtype=torch.uint8)
    Checkpoint(narrowed(network, WIDTHS, images[:4, None])).save(tmp_path / "narrow.safetensors")
    narrow = Checkpoint.load(tmp_path / "narrow.safetensors").network
    before, after = (each.maps(images[4:]).features for each in (network, narrow))
    assert narrow.backbone.layer4[0].conv1.weight.shape[:2] == (256, 128)
    assert (after - before).norm() < 0.02 * before.norm()
    with pytest.raises(InputError, match="None can grow"):
        narrowed(narrow, ((64, 64), *WIDTHS[1:]), [])
