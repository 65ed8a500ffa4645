"""The file in which a result folder names its job, so that no other job adds to it."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from monolift.client.sources import CameraSource
from monolift.core.errors import InputError
from monolift.core.files import read_text


def record_text(record: Mapping[str, object]) -> str:
    return json.dumps(record, indent=2) + "\n"


def check_record(path: Path, record: Mapping[str, object]) -> None:
    try:
        earlier = dict(json.loads(read_text(path)))
    except (ValueError, TypeError):
        raise InputError(f"{path} is damaged. Give another --out.") from None
    if changed := [key for key in record if earlier.get(key) != record[key]]:
        raise InputError(
            f"{path.parent} holds results that differ in '{changed[0]}'. Give another --out."
        )


def camera_settings(cameras: CameraSource) -> dict[str, object]:
    """A calibration counts by what it holds, since its file may be edited or moved."""
    options = asdict(cameras) | {"calib": cameras.calib and asdict(cameras.given)}
    return {key: json.loads(json.dumps(x)) for key, x in options.items() if x is not None}
