"""The tensors of a request to the Triton model, and of its reply."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from functools import lru_cache

import numpy as np

from monolift.core.boxes import Array
from monolift.core.camera import Camera
from monolift.core.detecting import Request
from monolift.core.errors import InputError, ServerError
from monolift.core.masks.labels import LabelSet
from monolift.core.masks.panoptic import Panoptic, runs
from monolift.core.scene import COLUMNS, Scene

VERSION = 1
MODEL_NAME = "monolift"
# A request parameter. Triton keeps the name `priority` for itself.
BATCH_PARAMETER = "batch"
# Triton has no status for overload, so it travels as UNAVAILABLE with this message.
OVERLOADED = "The server is overloaded. Try again shortly."
# Each tensor's type and shape. `object` is Triton's BYTES, and -1 an axis of any length.
INPUTS: dict[str, tuple[type, tuple[int, ...]]] = {
    "image": (np.uint8, (-1,)),
    "camera": (object, (1,)),
    "min_score": (np.float32, (1,)),
    "masks": (np.bool_, (1,)),
}
OPTIONAL_INPUTS = ("camera", "min_score", "masks")
OUTPUTS = {name: (dtype, (-1, *shape)) for name, (dtype, shape) in COLUMNS.items()}
OUTPUTS["about"] = (object, (1,))
# Only in the reply to a request for masks.
OUTPUTS["segment_runs"] = (np.uint8, (-1,))
_SEGMENT_COLUMNS = ("segment_class", "segment_box", "segment_score")
_MAX_CAMERA_BYTES = 4096


def encode_request(request: Request) -> dict[str, Array]:
    tensors = {"image": np.frombuffer(request.image, np.uint8)}
    if request.camera is not None:
        tensors["camera"] = _json_tensor(asdict(request.camera))
    if request.min_score is not None:
        tensors["min_score"] = np.array([request.min_score], np.float32)
    if request.masks:
        tensors["masks"] = np.array([True])
    return tensors


def decode_request(tensors: Mapping[str, Array]) -> Request:
    return Request(
        tensors["image"].tobytes(),
        _camera(tensors["camera"][0]) if "camera" in tensors else None,
        float(tensors["min_score"][0]) if "min_score" in tensors else None,
        "masks" in tensors and bool(tensors["masks"][0]),
    )


def encode_reply(scene: Scene) -> dict[str, Array]:
    about = {"wire_version": VERSION, "model": scene.model, "classes": scene.classes}
    tensors = {name: getattr(scene, name) for name in COLUMNS}
    if (panoptic := scene.panoptic) is not None:
        about["labels"] = panoptic.labels.labels
        about |= {name: getattr(panoptic, name).tolist() for name in _SEGMENT_COLUMNS}
        about["map_shape"] = panoptic.segment_map.shape
        # A PNG is as small, and takes several times as long to pack and unpack.
        packed = zlib.compress(np.array(runs(panoptic.segment_map), "<i4").data, 1)
        tensors["segment_runs"] = np.frombuffer(packed, np.uint8)
    return tensors | {"about": _json_tensor(about)}


def decode_reply(tensors: Mapping[str, Array]) -> Scene:
    about = json.loads(tensors["about"][0]) if "about" in tensors else {}
    if (version := about.get("wire_version", "unknown")) != VERSION:
        raise ServerError(
            f"The server speaks wire version {version} and this client {VERSION}. "
            "Upgrade the older of the two."
        )
    columns = {name: tensors[name].copy() for name in COLUMNS}  # Triton's are read-only.
    panoptic = None
    if "segment_runs" in tensors:
        ids, lengths = np.frombuffer(zlib.decompress(tensors["segment_runs"].data), "<i4").reshape(
            2, -1
        )
        classes, boxes, scores = (about[name] for name in _SEGMENT_COLUMNS)
        panoptic = Panoptic(
            _labels(json.dumps(about["labels"])),
            ids.astype(np.int16).repeat(lengths).reshape(about["map_shape"]),
            np.array(classes, np.int32),
            np.array(boxes, np.int32),
            np.array(scores, np.float32),
            np.zeros(len(classes), bool),
        )
    return Scene(tuple(about["classes"]), panoptic=panoptic, model=about["model"], **columns)


@lru_cache(maxsize=4)
def _labels(text: str) -> LabelSet:
    return LabelSet.from_rows(json.loads(text))


def _camera(text: bytes) -> Camera:
    if len(text) > _MAX_CAMERA_BYTES:
        raise InputError(f"The camera is over {_MAX_CAMERA_BYTES} bytes. Send only its fields.")
    try:
        return Camera(**json.loads(text))
    except InputError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"The camera must be a JSON object with the numbers fx, fy, cx and cy ({error})."
        ) from None


def _json_tensor(value: object) -> Array:
    return np.array([json.dumps(value, default=float).encode()], object)
