"""The PyTorch network on whole frames, for validation and for checking exports."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from monolift.core import images
from monolift.core.boxes import Array
from monolift.core.description import Description
from monolift.core.frames import Frame
from monolift.core.scene import Scene
from monolift.core.view import View, fit
from monolift.model.cameras import VirtualCameras
from monolift.model.examples import Example
from monolift.model.network import Network


def network_inputs(example: Example, description: Description) -> tuple[View, dict[str, Array]]:
    """A batch of one, resampled as in training. Serving does the same with OpenCV."""
    view = fit(example.camera(description), description.input_sizes)
    image = images.load(example.image, at_least=view.target.image_size)
    cameras = (view.source.resized(image.size), view.target)
    source, target = (torch.from_numpy(camera.intrinsics).float()[None] for camera in cameras)
    pixels = torch.from_numpy(np.array(image))[None]
    upright = VirtualCameras(target, torch.eye(3)[None], torch.ones(1, 3))
    canvas = upright.render(pixels, source, view.canvas).round().byte()
    return view, {"image": canvas.contiguous().numpy(), "intrinsics": target.numpy()}


@torch.no_grad()
def run_network(
    network: Network, inputs: dict[str, Array], bfloat16: bool = False, masks: bool = True
) -> dict[str, Array]:
    device = next(network.parameters()).device
    tensors = {name: torch.from_numpy(value).to(device) for name, value in inputs.items()}
    return {
        name: value.cpu().numpy()
        for name, value in network(**tensors, bfloat16=bfloat16, masks=masks).items()
    }


def predict(network: Network, frames: Iterable[Frame], bfloat16: bool = False) -> Iterator[Scene]:
    for frame in frames:
        view, inputs = network_inputs(Example(frame.image, frame), network.description)
        outputs = {
            name: value[0]
            for name, value in run_network(network, inputs, bfloat16, masks=False).items()
        }
        yield view.scene(outputs, network.description).best(0)
