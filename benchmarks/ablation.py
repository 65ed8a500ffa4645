"""MonoDIS's ablation of the box loss: python -m benchmarks.ablation KITTI_DIR [STEPS]

A new object head for each loss learns from the same batches and the same first weights, on the
shipped model's frozen features. Signed IoU and the 3D confidence are on in all three.
"""

import copy
import sys
from dataclasses import replace
from pathlib import Path

import torch
from torch import Tensor, nn

from monolift.client.metrics.kitti.ap import evaluate_kitti
from monolift.client.metrics.kitti.files import scene_pairs
from monolift.core.description import DEFAULT_MODEL
from monolift.core.frames import labelled_frames
from monolift.export.recover import recover_network
from monolift.model.hardware import training_hardware
from monolift.model.head import ObjectHead
from monolift.model.inference import predict
from monolift.model.job import Job
from monolift.model.losses import Objective
from monolift.model.network import Maps, Network
from monolift.model.optimizer import Optimizer
from monolift.model.recipe import Recipe

LOSSES = ("regression", "corners", "disentangled")
RECIPE = Recipe(crops=((416, 160),), generated_share=0)


class SharedMaps:
    """Runs the frozen part once for all the heads."""

    def __init__(self, network: Network) -> None:
        self.network, self.image = network, None

    def __call__(self, image: Tensor, bfloat16: bool) -> Maps:
        if self.image is None or not torch.equal(image, self.image):
            self.image, self.maps = image, self.network.maps(image, bfloat16)
        return self.maps


def main(root: Path, steps: int = 800) -> None:
    job = Job(Path(), labelled_frames(root, "train"), epochs=1, recipe=RECIPE)
    frozen = replace(job, start=recover_network(DEFAULT_MODEL)).first_network()
    with training_hardware() as hardware:
        frozen.requires_grad_(False).to(hardware.device, memory_format=torch.channels_last)
        shared, objectives = SharedMaps(frozen), {}
        for loss in LOSSES:
            torch.manual_seed(0)
            network = copy.deepcopy(frozen)
            network.head = ObjectHead(frozen.description).to(hardware.device)
            network.maps = shared
            objectives[loss] = Objective(network, replace(RECIPE, box_loss=loss), hardware.bfloat16)
        optimizers = [Optimizer(x.network, RECIPE, hardware.bfloat16) for x in objectives.values()]
        sampler = job.sampler(frozen.description, hardware, 0, 1)
        for step in range(steps):
            batch = sampler.draw(*RECIPE.batch_of(step, hardware.batch_size))
            for objective, optimizer in zip(objectives.values(), optimizers, strict=True):
                objective(batch)["total"].backward()
                nn.utils.clip_grad_norm_(objective.network.head.parameters(), 1.0)
                optimizer.step(RECIPE.rate_at(step / steps))

    frames = labelled_frames(root, "val")[::4]
    streams = [predict(x.network, frames, hardware.bfloat16) for x in objectives.values()]
    by_frame = list(zip(*streams, strict=True))
    print(f"| Loss | Car AP3D R40 moderate, {len(frames)} frames | R11 |\n|---|---|---|")
    for loss, scenes in zip(LOSSES, zip(*by_frame, strict=True), strict=True):
        figures = evaluate_kitti(scene_pairs(frames, scenes), ["Car"]).to_dict()["Car"]["3d"]
        print(f"| {loss} | {figures['r40'][1]:.2f} | {figures['r11'][1]:.2f} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *map(int, sys.argv[2:]))
