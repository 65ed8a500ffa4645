"""The training loop: spends a budget, and goes on from its last checkpoint after a kill."""

import hashlib
import json
import math
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from monolift.core.errors import InputError, MonoliftError
from monolift.model.augment import Sampler
from monolift.model.checkpoint import Checkpoint
from monolift.model.examples import read_truth
from monolift.model.hardware import Hardware, training_hardware
from monolift.model.holdout import best_threshold, sigma_correction, sigma_narrowing
from monolift.model.inference import predict
from monolift.model.job import Job, Scorer
from monolift.model.losses import Objective
from monolift.model.monitor import Monitor
from monolift.model.network import Network
from monolift.model.norms import share_batch_norms
from monolift.model.optimizer import Optimizer

RESUME_NAME, RESULT_NAME = "resume.safetensors", "model.safetensors"
_LOG_STEPS = 20
_VALIDATIONS = 4
_PASSES = 3
_SIGMA_FRAMES = 128
# A longer step means that the process was suspended, which spends no budget.
_LONGEST_STEP_SECONDS = 10.0


@dataclass
class Clock:
    step: int = 0
    crops: int = 0
    seconds: float = 0.0
    validations: int = 0


def train(job: Job, scorer: Scorer, save_seconds: float = 120) -> Path:
    """Returns the finished checkpoint. `scorer` rates the held-out frames along the way."""
    result = job.out / RESULT_NAME
    if result.exists():
        raise InputError(f"{result} is a finished run. Go on from it with --from and a new --out.")
    with training_hardware() as hardware:
        trainer = Trainer(job, hardware)
        with Monitor(job.out, trainer.clock.step, is_shown=hardware.rank == 0) as monitor:
            trainer.run(monitor, scorer, save_seconds)
        if hardware.rank == 0:
            Checkpoint(trainer.network).save(result)
            (job.out / RESUME_NAME).unlink(missing_ok=True)
    return result


class Trainer:
    def __init__(self, job: Job, hardware: Hardware) -> None:
        self.job, self.hardware = job, hardware
        if len(job.examples) < hardware.world_size:
            raise InputError("There are more processes than training frames. Start fewer.")
        torch.manual_seed(job.recipe.seed)
        saved = self._saved_run()
        self.network = self._prepared(saved.network if saved else job.first_network())
        self.optimizer = Optimizer(self.network, job.recipe, hardware.bfloat16)
        self.clock = Clock(**saved.run["clock"]) if saved else Clock()
        if saved:
            self.optimizer.load_state(saved.optimizer)
        self.parts = job.part_count(self.network.description, hardware)
        self.samplers: dict[int, Sampler] = {}
        self.objective: nn.Module = Objective(self.network, job.recipe, hardware.bfloat16)
        if hardware.world_size > 1:
            self.objective = DistributedDataParallel(self.objective, broadcast_buffers=False)

    def run(self, monitor: Monitor, scorer: Scorer, save_seconds: float) -> None:
        clock, saved_at = self.clock, self.clock.seconds
        recent: list[dict[str, Tensor]] = []
        while (progress := self.job.progress(clock.seconds, clock.crops)) < 1:
            if progress * _VALIDATIONS >= clock.validations + 1:
                self._validate(monitor, scorer)
            sampler = self._sampler(progress)
            started = time.monotonic()
            recent.append(self._step(sampler, progress))
            del sampler  # Its memory must be free before the next part is cached.
            spent = min(time.monotonic() - started, _LONGEST_STEP_SECONDS)
            clock.seconds += self.hardware.agreed(spent)
            if clock.step % _LOG_STEPS == 0:
                losses = {
                    name: torch.stack([r[name] for r in recent]).mean().item() for name in recent[0]
                }
                monitor.log_losses(clock.step, progress, losses, clock.crops / clock.seconds)
                recent.clear()
            if clock.seconds - saved_at >= save_seconds:
                self._save()
                saved_at = clock.seconds
        self._save()
        self._validate(monitor, scorer)
        if not self.job.holdout and self.hardware.rank == 0:
            self._keep_sigma()

    def _sampler(self, progress: float) -> Sampler:
        """Data that does not fit in memory is cached a part at a time."""
        part = int(progress * _PASSES * self.parts) % self.parts
        if part not in self.samplers:
            self.samplers.clear()
            description = self.network.description
            self.samplers[part] = self.job.sampler(description, self.hardware, part, self.parts)
            if masks := self.samplers[part].cache.masks:
                self.network.description = replace(description, typical_areas=masks.typical_areas)
        return self.samplers[part]

    def _step(self, sampler: Sampler, progress: float) -> dict[str, Tensor]:
        clock, hardware, recipe = self.clock, self.hardware, self.job.recipe
        # Seeded by step, so that a resumed run draws the batches that it would have drawn.
        torch.manual_seed(hash((recipe.seed, clock.step, hardware.rank)) % 2**32)
        count, size = recipe.batch_of(clock.step, hardware.batch_size)
        losses = self.objective(sampler.draw(count, size))
        losses["total"].backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 1.0, foreach=True)
        self.optimizer.step(recipe.rate_at(progress))
        clock.step += 1
        clock.crops += count * hardware.world_size
        return {name: loss.detach() for name, loss in losses.items()}

    def _validate(self, monitor: Monitor, scorer: Scorer) -> None:
        self.clock.validations += 1
        frames, network = self.job.holdout, self.network
        if frames and self.hardware.rank == 0:
            before = network.description
            scenes = list(predict(network.eval(), frames, self.hardware.bfloat16))
            truths = [read_truth(frame, before.solid_classes) for frame in frames]
            scores = scorer(frames, scenes, before.solid_classes) | best_threshold(truths, scenes)
            monitor.log_scores(self.clock.step, scores)
            min_score = scores.pop("min_score", before.min_score)
            network.train().description = replace(
                before,
                scores={f"{len(frames)} held-out frames: {name}": x for name, x in scores.items()},
                min_score=min_score,
                sigma_scale=before.sigma_scale * sigma_correction(truths, scenes, min_score),
            )

    def _keep_sigma(self) -> None:
        """Sigmas narrow as frames are learnt. With none held out, they keep their first width."""
        start, frames, description = self.job.start, self.job.frames, self.network.description
        if start is None or not frames:
            return
        shown = frames[:: math.ceil(len(frames) / _SIGMA_FRAMES)]
        before, after = (
            list(predict(network.to(self.hardware.device).eval(), shown, self.hardware.bfloat16))
            for network in (start, self.network)
        )
        scale = description.sigma_scale * sigma_narrowing(before, after, description.min_score)
        self.network.description = replace(description, sigma_scale=scale)

    def _prepared(self, network: Network) -> Network:
        # Random weights are not worth keeping.
        frozen = self.job.recipe.frozen if self.job.pretrained else ()
        for name, part in network.backbone.named_children():
            part.requires_grad_(name not in frozen)
        if self.hardware.world_size > 1:
            share_batch_norms(network)
        return network.to(self.hardware.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]

    def _settings(self) -> dict[str, str]:
        """What a resumed run must share with the one it goes on from. The budget may change."""
        job = self.job
        frames = hashlib.sha256(
            " ".join(each.image.stem for each in job.examples).encode()
        ).hexdigest()
        settings: dict[str, object] = {
            "frames": frames,
            "classes": job.classes,
            "architecture": job.architecture.to_json(),
            "pretrained": job.pretrained,
            "frozen": job.recipe.frozen,
        }
        return {name: json.dumps(value) for name, value in settings.items()}

    def _saved_run(self) -> Checkpoint | None:
        path = self.job.out / RESUME_NAME
        if not path.exists():
            return None
        saved = Checkpoint.load(path)
        for name, value in self._settings().items():
            if saved.run["settings"][name] != value:
                raise InputError(
                    f"{path} is of a run that differs in its {name}. Give another --out."
                )
        return saved

    def _save(self) -> None:
        if not all(weight.isfinite().all() for weight in self.network.parameters()):
            raise MonoliftError("Training diverged. Lower the recipe's steps and run it again.")
        if self.hardware.rank == 0:
            run = {"clock": asdict(self.clock), "settings": self._settings()}
            Checkpoint(self.network, self.optimizer.state(), run).save(self.job.out / RESUME_NAME)
