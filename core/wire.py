"""The tensors of a request to the Triton model, and of its reply."""

import json
from collections.abc import Mapping
from dataclasses import asdict

import numpy as np

from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.errors import InputError, ServerError
from monolift.core.scene import COLUMNS, Scene

VERSION = 1
MODEL_NAME = "monolift"
# Each tensor's type and shape. `object` is Triton's BYTES, and -1 an axis of any length.
INPUTS: dict[str, tuple[type, tuple[int, ...]]] = {
    "image": (np.uint8, (-1,)),
    "camera": (object, (1,)),
    "min_score": (np.float32, (1,)),
}
OPTIONAL_INPUTS = ("min_score",)
OUTPUTS = {name: (dtype, (-1, *shape)) for name, (dtype, shape) in COLUMNS.items()}
OUTPUTS["about"] = (object, (1,))
_MAX_CAMERA_BYTES = 4096


def encode_request(image: bytes, camera: Camera, min_score: float | None) -> dict[str, Array]:
    tensors = {"image": np.frombuffer(image, np.uint8), "camera": _json_tensor(asdict(camera))}
    if min_score is not None:
        tensors["min_score"] = np.array([min_score], np.float32)
    return tensors


def decode_request(tensors: Mapping[str, Array]) -> tuple[bytes, Camera, float | None]:
    text = tensors["camera"][0]
    if len(text) > _MAX_CAMERA_BYTES:
        raise InputError(f"The camera is over {_MAX_CAMERA_BYTES} bytes. Send only its fields.")
    try:
        camera = Camera(**json.loads(text))
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"The camera must be a JSON object with the numbers fx, fy, cx and cy ({error})."
        ) from None
    min_score = float(tensors["min_score"][0]) if "min_score" in tensors else None
    return tensors["image"].tobytes(), camera, min_score


def encode_reply(scene: Scene) -> dict[str, Array]:
    about = {"wire_version": VERSION, "model": scene.model, "classes": scene.classes}
    return {name: getattr(scene, name) for name in COLUMNS} | {"about": _json_tensor(about)}


def decode_reply(tensors: Mapping[str, Array]) -> Scene:
    about = json.loads(tensors["about"][0])
    if about["wire_version"] != VERSION:
        raise ServerError(
            f"The server speaks wire version {about['wire_version']} and this client {VERSION}. "
            "Upgrade the older of the two."
        )
    columns = {name: tensors[name].copy() for name in COLUMNS}  # Triton's are read-only.
    return Scene(tuple(about["classes"]), panoptic=None, model=about["model"], **columns)


def _json_tensor(value: object) -> Array:
    return np.array([json.dumps(value, default=float).encode()], object)
