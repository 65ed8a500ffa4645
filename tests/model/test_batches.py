from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from monolift.core.description import KITTI_CLASSES, Description
from monolift.core.masks.formats import open_masks
from monolift.model.augment import Sampler
from monolift.model.boxes2d import box_center, box_extent
from monolift.model.examples import IGNORED, gather
from monolift.model.frames import FrameCache
from monolift.model.lifting import project
from monolift.model.losses import Objective
from monolift.model.network import Network
from monolift.model.recipe import Recipe
from monolift.model.targets import draw_queries, heat_targets
from monolift.model.vocabulary import described

UNTOUCHED = {"colour_jitter": 0, "mixup_share": 0, "degrades": False, "repaints": False}
RECIPE = Recipe(unusual_camera_share=0.5, background_share=0, **UNTOUCHED)
PLAIN = Description(KITTI_CLASSES, ((4, 2, 2),) * 5, backbone="test_resnet")
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def cache(frames):
    return FrameCache.load(gather(frames[:4], (), 1), PLAIN, CPU)


def sampler(cache, recipe=RECIPE):
    torch.manual_seed(0)
    return Sampler(cache, recipe)


def test_pixels_and_3d_labels_move_together_through_flips_resizes_and_tilts(cache):
    """A red dot on one car's centre and a green one on its nose must stay on them."""
    center = torch.tensor([2.0, 0.8, 14])
    rotation = torch.tensor([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
    marks = project(torch.stack([center, center + rotation[:, 0]]), cache.intrinsics[0])
    rows, columns = torch.meshgrid(torch.arange(375), torch.arange(1242), indexing="ij")
    pixels = torch.zeros_like(cache.pixels[:1])
    for channel, (x, y) in enumerate(marks):
        pixels[0, ..., channel] = 250 * (-((columns - x) ** 2 + (rows - y) ** 2) / 18).exp()
    one = replace(
        cache,
        pixels=pixels,
        box_weight=torch.ones(1),
        class_id=torch.zeros(1, 1).long(),
        box2d=torch.cat([marks[0] - 30, marks[0] + 30])[None, None],
        center=center[None, None],
        size=torch.ones(1, 1, 3),
        rotation=rotation[None, None],
        has_3d=torch.ones(1, 1).bool(),
    )
    batch = sampler(one).draw(24, (448, 192))
    center, rotation = batch.boxes.center[:, 0], batch.boxes.rotation[:, 0]
    assert set(center[:, 0].sign().tolist()) == {-1, 1}, "some are flipped and some are not"
    torch.testing.assert_close(rotation.det(), torch.ones(24))
    for channel, point in enumerate((center, center + rotation[..., 0])):
        glow = (batch.image[..., channel] - 1).clamp(min=0)
        seen = [
            (glow * axis[:192, :448]).sum((1, 2)) / glow.sum((1, 2)) for axis in (columns, rows)
        ]
        torch.testing.assert_close(
            torch.stack(seen, 1), project(point, batch.intrinsics), atol=0.15, rtol=0
        )
    torch.testing.assert_close(
        box_center(batch.box2d[:, 0]), project(center, batch.intrinsics), atol=0.3, rtol=0
    )


def test_objects_peak_and_ignored_regions_do_not_count(cache):
    batch = (
        sampler(cache)
        .draw(1, (256, 128))
        ._replace(
            class_id=torch.tensor([[2, IGNORED, IGNORED]]),
            box2d=torch.tensor([[[20.0, 30, 60, 60], [128, 64, 191, 95], [0, 0, 0, 0]]]),
        )
    )
    peaks, counts = heat_targets(batch, 5)
    assert (peaks == 1).nonzero().tolist() == [[0, 2, 5, 5]]
    assert not counts[0, 0, 8:12, 16:24].any()
    assert (~counts).sum() == 5 * 4 * 8


def test_every_object_is_queried_near_its_middle(cache):
    batch = sampler(cache).draw(8, (448, 192))
    queries = draw_queries(batch)
    torch.testing.assert_close(queries.weight.sum(1), (batch.class_id != IGNORED).sum(1).float())
    assert (
        (queries.pixels - box_center(queries.box2d)).abs() < box_extent(queries.box2d) / 2 + 16
    ).all()


@pytest.fixture(scope="module")
def mixed(streets, frames):
    """Frames with boxes only, with masks only, and with both."""
    masks = open_masks(streets, "val")
    masks = replace(masks, frames=masks.frames[2:6])
    description = described(PLAIN, None, frames[:4], [masks])
    return description, FrameCache.load(gather(frames[:4], [masks], 1), description, CPU)


def objective(description, recipe=RECIPE):
    return Objective(Network(description), recipe, False)


def test_masks_move_with_their_pixels_and_stay_in_their_boxes(mixed):
    cache = mixed[1]
    as_pixels = cache.pixels.clone()
    as_pixels[: len(cache.masks.planes), ..., 0] = 10 * cache.masks.planes[..., 0]
    batch = sampler(replace(cache, pixels=as_pixels)).draw(16, (448, 192))
    kinds, owners, _ = batch.masks
    assert len(kinds) == 8
    assert ((batch.image[8:, ::2, ::2, 0] / 10).round() == kinds).float().mean() > 0.95
    image, y, x = ((owners > 0) & (owners < 255)).nonzero().T
    box = batch.box2d[8 + image, owners[image, y, x].long() - 1]
    pixel = 2 * torch.stack([x, y], 1)
    assert len(box) > 1000 and (box[:, :2] - 4 < pixel).all() and (pixel < box[:, 2:] + 4).all()


def test_a_class_counts_as_background_only_where_it_is_labelled(mixed):
    description, cache = mixed
    known = [
        {name for name, x in zip(description.classes, row, strict=True) if x}
        for row in cache.is_known
    ]
    everything = set(description.classes)
    assert known == [everything] * 2 + [everything - {"Van"}] * 2 + [set(KITTI_CLASSES)] * 2


def test_class_uniform_sampling_gives_each_class_the_same_chance(mixed):
    masks = mixed[1].masks
    x, y = masks.spot_pixel.long().T
    chances = masks.planes[masks.spot_frame, y, x, 0].long().bincount(masks.spot_weight)
    assert (chances > 0).sum() >= 7
    torch.testing.assert_close(chances[chances > 0], torch.ones_like(chances[chances > 0]))


def test_a_blended_crop_has_the_objects_of_both_frames(cache):
    plain = sampler(cache).draw(8, (448, 192))
    blended = sampler(cache, replace(RECIPE, mixup_share=0.5)).draw(8, (448, 192))
    extra = (blended.class_id != IGNORED).sum(1) - (plain.class_id != IGNORED).sum(1)
    assert extra[:4].sum() >= 4 and not extra[4:].any()
    assert ((blended.image - plain.image).abs().mean((1, 2, 3)) > 0.1).sum() in (3, 4)


def test_repainting_keeps_brightness_and_spares_crops_with_masks(mixed):
    plain = sampler(mixed[1]).draw(8, (256, 128)).image
    painted = sampler(mixed[1], replace(RECIPE, repaints=True)).draw(8, (256, 128)).image
    assert (plain != painted).flatten(1).any(1).nonzero().flatten().tolist() == [1, 3]
    assert (plain.mean(-1) - painted.mean(-1)).abs().mean() < 0.5


@pytest.mark.parametrize("box_loss", ["disentangled", "corners", "regression"])
def test_a_batch_without_objects_has_finite_gradients(mixed, box_loss):
    batch = sampler(mixed[1]).draw(4, (256, 128))
    module = objective(mixed[0], replace(RECIPE, box_loss=box_loss))
    nothing = batch.masks._replace(kinds=0 * batch.masks.kinds)
    module(batch._replace(class_id=torch.full_like(batch.class_id, IGNORED), masks=nothing))[
        "total"
    ].backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())


def test_a_step_never_makes_the_host_wait_for_the_device(mixed):
    """Reading a value, or a shape that depends on one, would leave a GPU idle."""
    waits = []

    class Watch(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            is_masked = operation is torch.ops.aten.index.Tensor and any(
                index is not None and index.dtype == torch.bool for index in args[1]
            )
            if is_masked or operation.__name__.startswith(
                ("_local_scalar", "nonzero", "masked_select")
            ):
                waits.append(operation)
            return operation(*args, **(kwargs or {}))

    source, module = sampler(mixed[1], Recipe()), objective(mixed[0])
    with Watch():
        sum(module(source.draw(4, (256, 128))).values()).backward()
    assert waits == []
