"""Whether this machine can take the GPU path."""

import os
from importlib.util import find_spec

import pynvml

from monolift.serving.triton_install import IMAGE_ROOT


def first_gpu() -> str | None:
    """The name of the GPU that CUDA will call its first. It makes CUDA count them as NVML does."""
    os.environ.setdefault("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0].strip()
    try:
        pynvml.nvmlInit()
        if chosen.isdigit():
            return str(pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByIndex(int(chosen))))
        return str(pynvml.nvmlDeviceGetName(pynvml.nvmlDeviceGetHandleByUUID(chosen)))
    except pynvml.NVMLError:
        return None


def obstacle() -> str | None:
    """What keeps a server off the GPU, if anything does."""
    if first_gpu() is None:
        return "no NVIDIA GPU is visible"
    if not (IMAGE_ROOT / "backends" / "tensorrt").is_dir():
        return "Triton has a TensorRT backend only in NVIDIA's image (see k8s/gpu.Dockerfile)"
    return None if find_spec("tensorrt") else "the tensorrt package is missing"
