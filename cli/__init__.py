"""Metric 3D boxes and a panoptic map from one street image and its camera."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from monolift.client.async_client import AsyncClient as AsyncClient
    from monolift.client.client import Client as Client
    from monolift.client.metrics.kitti.ap import KittiEvaluator as KittiEvaluator
    from monolift.client.metrics.kitti.ap import evaluate_kitti as evaluate_kitti
    from monolift.core.camera import Camera as Camera
    from monolift.core.camera_files import read_calibration as read_calibration
    from monolift.core.errors import DeadlineError as DeadlineError
    from monolift.core.errors import InputError as InputError
    from monolift.core.errors import MonoliftError as MonoliftError
    from monolift.core.errors import NoMasksError as NoMasksError
    from monolift.core.errors import OutageError as OutageError
    from monolift.core.errors import OverloadError as OverloadError
    from monolift.core.errors import ServerError as ServerError
    from monolift.core.exif import exif_camera as exif_camera
    from monolift.core.kitti.calibration import Calibration as Calibration
    from monolift.core.kitti.objects import KittiObjects as KittiObjects
    from monolift.core.masks.panoptic import Panoptic as Panoptic
    from monolift.core.scene import Scene as Scene
    from monolift.detector import Detector as Detector

# Imported on first use, so that each install needs only the dependencies of what it calls.
_HOMES = {
    "AsyncClient": "client.async_client",
    "Calibration": "core.kitti.calibration",
    "Camera": "core.camera",
    "Client": "client.client",
    "DeadlineError": "core.errors",
    "Detector": "detector",
    "InputError": "core.errors",
    "KittiEvaluator": "client.metrics.kitti.ap",
    "KittiObjects": "core.kitti.objects",
    "MonoliftError": "core.errors",
    "NoMasksError": "core.errors",
    "OutageError": "core.errors",
    "OverloadError": "core.errors",
    "Panoptic": "core.masks.panoptic",
    "Scene": "core.scene",
    "ServerError": "core.errors",
    "evaluate_kitti": "client.metrics.kitti.ap",
    "exif_camera": "core.exif",
    "read_calibration": "core.camera_files",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'monolift' has no attribute '{name}'")
    return getattr(import_module(f"monolift.{_HOMES[name]}"), name)
