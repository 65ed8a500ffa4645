"""Checkpoints: one safetensors file, so that opening one runs no code."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from monolift.core.description import METADATA_KEY, Description
from monolift.core.errors import InputError
from monolift.core.files import replacing
from monolift.model.network import Network


@dataclass(frozen=True)
class Checkpoint:
    """A network and, from a run that has not ended, what it takes to go on."""

    network: Network
    optimizer: dict[str, Tensor] = field(default_factory=dict)
    run: dict[str, Any] = field(default_factory=dict)

    def save(self, path: Path) -> None:
        groups = {"network": self.network.state_dict(), "optimizer": self.optimizer}
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
        }
        metadata = {METADATA_KEY: self.network.description.to_json(), "run": json.dumps(self.run)}
        with replacing(path) as scratch:
            save_file(tensors, scratch, metadata)

    @classmethod
    def load(cls, path: Path) -> "Checkpoint":
        groups: dict[str, dict[str, Tensor]] = {"network": {}, "optimizer": {}}
        try:
            with safe_open(path, "pt") as file:
                metadata = file.metadata() or {}
                description = Description.from_json(metadata.get(METADATA_KEY), path)
                for key in file.keys():  # noqa: SIM118 (not a mapping)
                    group, name = key.split("/", 1)
                    groups[group][name] = file.get_tensor(key)
        except (OSError, SafetensorError) as error:
            raise InputError(
                f"Cannot open {path} ({error}). Give a checkpoint from `monolift train`."
            ) from None
        network = Network.from_weights(description, groups["network"])
        return cls(network, groups["optimizer"], json.loads(metadata["run"]))
