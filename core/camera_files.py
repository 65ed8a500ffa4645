"""Cameras from calibration files: KITTI's, OpenCV's YAML, ROS's camera_info, or plain JSON."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from monolift.core.camera import Camera
from monolift.core.errors import InputError
from monolift.core.files import misshapen, read_text
from monolift.core.kitti.calibration import Calibration

_MAX_CHARACTERS = 2**20
# Keys are compared in lower case, without separators.
_MATRIX_KEYS = ("cameramatrix", "k", "intrinsicmatrix", "cameraintrinsic", "mtx")
_DISTORTION_KEYS = ("distortion", "distortioncoefficients", "distcoeffs", "distcoeff", "d", "dist")
_LENSES = {
    "pinhole": "pinhole",
    "plumb_bob": "pinhole",
    "rational_polynomial": "pinhole",
    "radtan": "pinhole",
    "fisheye": "fisheye",
    "equidistant": "fisheye",
}
_MAX_SKEW = 0.002


def read_calibration(path: Path) -> Calibration:
    text = "\n".join(read_text(path).splitlines())
    is_kitti = re.search(r"^\W*(P2|P_rect_02)\b", text, re.IGNORECASE | re.MULTILINE)
    if (
        is_kitti
        and not text.lstrip().startswith("{")
        and path.suffix.lower() not in (".yaml", ".yml")
    ):
        return Calibration.read(path)
    with misshapen(path, "a usable calibration"):
        if len(text) > _MAX_CHARACTERS:
            raise InputError("it is over 1 MiB")
        fields = json.loads(text) if text.lstrip().startswith("{") else _yaml(text)
        if not isinstance(fields, dict):
            raise InputError("it has no P2 line, camera_matrix, K or fx")
        return Calibration(
            _camera({re.sub(r"[\W_]", "", key.lower()): fields[key] for key in fields})
        )


def _yaml(text: str) -> Any:
    """The first document, as plain strings. No tag is acted on."""
    # OpenCV's first line, "%YAML:1.0", is not valid YAML.
    text = re.sub(r"^\s*%YAML.*", "", text).expandtabs(2)
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text)):
            raise InputError("it uses YAML aliases")
        return next(yaml.load_all(text, yaml.BaseLoader), None)
    except yaml.YAMLError as error:
        raise InputError(" ".join(re.sub('in "<.*?>",', "at", str(error)).split())) from None


def _camera(fields: dict[str, Any]) -> Camera:
    fields = {key: value for key, value in fields.items() if value not in (None, "", "null")}
    if (matrix := _numbers(fields, _MATRIX_KEYS)) is not None:
        if len(matrix) != 9 or matrix[6:] != [0, 0, 1] or abs(matrix[1]) > _MAX_SKEW * matrix[0]:
            raise InputError("its matrix must read fx 0 cx, 0 fy cy, 0 0 1")
        fx, _, cx, _, fy, cy = matrix[:6]
    elif "fx" in fields:
        fx, fy, cx, cy = (float(fields[key]) for key in ("fx", "fy", "cx", "cy"))
    else:
        raise InputError("it has no P2 line, camera_matrix, K or fx")
    size = _numbers(fields, ("size", "imagesize", "resolution"))
    for width, height in (("imagewidth", "imageheight"), ("width", "height")):
        if width in fields:
            size = [float(fields[width]), float(fields.pop(height))]
    mounting = {key: float(fields[key]) for key in ("pitch", "roll", "height") if key in fields}
    return Camera(fx, fy, cx, cy, size, *_lens(fields), **mounting)  # type: ignore[arg-type,misc]


def _lens(fields: dict[str, Any]) -> tuple[str, list[float]]:
    name = str(fields.get("lens") or fields.get("distortionmodel") or "").strip().lower()
    if "fisheyemodel" in fields:
        name = "fisheye" if float(fields["fisheyemodel"]) else "pinhole"
    if name and name not in _LENSES:
        raise InputError(f"its lens '{name}' is none of {', '.join(_LENSES)}")
    lens = _LENSES.get(name, "pinhole")
    coefficients = _numbers(fields, _DISTORTION_KEYS)
    if coefficients is None:
        keys = (
            ["k1", "k2", "k3", "k4"]
            if lens == "fisheye"
            else ["k1", "k2", "p1", "p2", "k3", "k4", "k5", "k6"]
        )
        coefficients = [float(fields.get(key, 0)) for key in keys]
        is_unclear = "k4" in fields and "p1" not in fields
    else:
        is_unclear = len(coefficients) == 4 and "distortion" not in fields
    if not any(coefficients):
        return lens, []
    if is_unclear and not name:
        raise InputError(
            "four coefficients fit two lenses: add distortion_model: plumb_bob or fisheye"
        )
    most = 4 if lens == "fisheye" else 8
    return lens, coefficients if any(coefficients[most:]) else coefficients[:most]


def _numbers(fields: dict[str, Any], keys: tuple[str, ...]) -> list[float] | None:
    """The first of these fields as a flat list. OpenCV and ROS keep a matrix's under `data`."""
    for key in keys:
        if key in fields:
            value = fields[key]["data"] if isinstance(fields[key], dict) else fields[key]
            return np.array(value, float).ravel().tolist()  # type: ignore[no-any-return]
    return None
