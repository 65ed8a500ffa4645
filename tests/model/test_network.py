from dataclasses import replace

import pytest
import timm
import torch

from monolift.core.description import Description
from monolift.core.masks.vocabularies import CITYSCAPES
from monolift.model.backbone import make_backbone
from monolift.model.boxes2d import is_duplicate
from monolift.model.network import Network
from monolift.model.optimizer import orthogonalise

DESCRIPTION = Description(("Car", "Van"), ((4, 1.6, 1.5), (5, 2, 2)), backbone="test_resnet")


@torch.no_grad()
def test_the_folded_backbone_on_raw_bytes_equals_imagenets_on_normalised_pixels():
    torch.manual_seed(0)
    name = Description.backbone
    original = timm.create_model(name, pretrained=True, features_only=True).eval()
    mean, std = (
        torch.tensor(original.pretrained_cfg[key])[:, None, None] for key in ("mean", "std")
    )
    image = torch.rand(1, 3, 320, 320) * 255
    ours, theirs = (
        make_backbone(name, pretrained=True)[0](image)[1],
        original((image / 255 - mean) / std)[2],
    )
    # Their padding differs, so only the middle can agree.
    torch.testing.assert_close(
        ours[..., 16:24, 16:24], theirs[..., 16:24, 16:24], atol=1e-3, rtol=1e-3
    )


@torch.no_grad()
def test_depth_follows_the_focal_length():
    torch.manual_seed(0)
    image = torch.randint(0, 255, (1, 128, 256, 3), dtype=torch.uint8).expand(2, -1, -1, -1)
    depth = Network(DESCRIPTION).eval()(
        image, torch.tensor([[400.0, 400, 128, 64], [800, 800, 128, 64]])
    )["center"][..., 2]
    torch.testing.assert_close(depth[1], 2 * depth[0], rtol=0.03, atol=0)


def test_only_the_weaker_of_two_boxes_on_one_object_is_a_duplicate():
    boxes = torch.tensor([[[0.0, 0, 10, 10], [1, 0, 11, 10], [6, 0, 16, 10]]])
    assert is_duplicate(boxes, torch.tensor([[0.4, 0.6, 0.1]]), 0.7).tolist() == [
        [True, False, False]
    ]


def test_new_classes_keep_what_was_learnt_for_the_old():
    old = Network(DESCRIPTION)
    new = old.adapted(replace(DESCRIPTION, classes=("Tram", "Bus", "van")))
    assert new.heat[1].out_channels == 3
    assert torch.equal(new.heat[1].weight[2], old.heat[1].weight[1])
    assert torch.equal(new.head.pooled.weight, old.head.pooled.weight)


def test_updates_are_nearly_orthonormal():
    torch.manual_seed(0)
    strengths = torch.linalg.svdvals(
        orthogonalise(torch.randn(128, 600) * torch.logspace(0, 1, 128)[:, None])
    )
    assert 0.6 < strengths.min() < strengths.max() < 1.25


@pytest.mark.parametrize(
    ("backbone", "head"),
    [
        ("test_convnext", "deeplabv3"),
        ("test_efficientnet", "psp"),
        ("test_vit", "seamless"),
        ("swin_tiny_patch4_window7_224", "psp"),
    ],
)
def test_other_backbones_and_semantic_heads_train_and_reload(backbone, head):
    description = replace(
        DESCRIPTION, labels=CITYSCAPES, backbone=backbone, semantic_head=head, width=32
    )
    network, inputs = Network(description), (torch.rand(2, 96, 160, 3) * 255, torch.ones(2, 4))
    outputs = network(*inputs)
    assert tuple(outputs) == description.outputs()
    assert outputs["semantic"].shape == (2, 24, 40, 19)
    outputs["semantic"].square().mean().backward()
    assert next(network.backbone.parameters()).grad.abs().sum() > 0
    again = Network.from_weights(description, network.state_dict())
    torch.testing.assert_close(again(*inputs)["semantic"], network.eval()(*inputs)["semantic"])
