import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from monolift.core.description import KITTI_CLASSES, Description
from monolift.model.augment import Sampler
from monolift.model.boxes2d import box_center, box_extent
from monolift.model.frames import IGNORED, FrameCache
from monolift.model.lifting import project
from monolift.model.losses import Objective
from monolift.model.network import Network
from monolift.model.recipe import Recipe
from monolift.model.targets import draw_queries, heat_targets

RECIPE = Recipe(unusual_camera_share=0.5, colour_jitter=0, background_share=0)


@pytest.fixture(scope="module")
def cache(frames):
    return FrameCache.load(frames[:4], KITTI_CLASSES, torch.device("cpu"))


def sampler(cache):
    torch.manual_seed(0)
    return Sampler(cache, torch.ones(len(cache.pixels)), RECIPE)


def test_pixels_and_3d_labels_move_together_through_flips_resizes_and_tilts(cache):
    """A red dot on one car's centre and a green one on its nose must stay on them."""
    center = torch.tensor([2.0, 0.8, 14])
    rotation = torch.tensor([[0.8, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.8]])
    marks = project(torch.stack([center, center + rotation[:, 0]]), cache.intrinsics[0])
    rows, columns = torch.meshgrid(torch.arange(375), torch.arange(1242), indexing="ij")
    pixels = torch.zeros_like(cache.pixels[:1])
    for channel, (x, y) in enumerate(marks):
        pixels[0, ..., channel] = 250 * (-((columns - x) ** 2 + (rows - y) ** 2) / 18).exp()
    one = FrameCache(
        pixels,
        cache.image_size[:1],
        cache.intrinsics[:1],
        torch.zeros(1, 1).long(),
        torch.cat([marks[0] - 30, marks[0] + 30])[None, None],
        center[None, None],
        torch.ones(1, 1, 3),
        rotation[None, None],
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
    assert (~counts).sum() == 4 * 8


def test_every_object_is_queried_near_its_middle(cache):
    batch = sampler(cache).draw(8, (448, 192))
    queries = draw_queries(batch)
    torch.testing.assert_close(queries.weight.sum(1), (batch.class_id != IGNORED).sum(1).float())
    assert (
        (queries.pixels - box_center(queries.box2d)).abs() < box_extent(queries.box2d) / 2 + 16
    ).all()


def objective():
    return Objective(
        Network(Description(KITTI_CLASSES, ((4, 2, 2),) * 5, backbone="test_resnet")), False
    )


def test_a_batch_without_objects_has_finite_gradients(cache):
    batch = sampler(cache).draw(2, (256, 128))
    module = objective()
    sum(
        module(batch._replace(class_id=torch.full_like(batch.class_id, IGNORED))).values()
    ).backward()
    assert all(weight.grad.isfinite().all() for weight in module.parameters())


def test_a_step_never_makes_the_host_wait_for_the_device(cache):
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

    source, module = sampler(cache), objective()
    with Watch():
        sum(module(source.draw(2, (256, 128))).values()).backward()
    assert waits == []
