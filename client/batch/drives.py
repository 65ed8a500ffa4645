"""The frames of KITTI's raw drives and of nuScenes, with the camera's place on Earth."""

import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from monolift.client.batch.shots import Shot
from monolift.core.boxes import Array, axis_rotation
from monolift.core.errors import InputError
from monolift.core.files import misshapen
from monolift.core.images import list_images
from monolift.core.kitti.calibration import Calibration
from monolift.core.kitti.text import read_rows
from monolift.core.pose import Pose

# From KITTI's drawing of its car.
_KITTI_CAMERA_HEIGHT = 1.65
# The south-west corner of each of nuScenes' maps, as its devkit gives them.
_MAP_ORIGINS = {
    "boston-seaport": (42.336849169438615, -71.05785369873047),
    "singapore-onenorth": (1.2882100868743724, 103.78475189208984),
    "singapore-hollandvillage": (1.2993652317780957, 103.78217697143555),
    "singapore-queenstown": (1.2782562240223188, 103.76741409301758),
}


def raw_drives(root: Path) -> list[Path]:
    """`root` is a drive, its day's folder, or the folder of the days."""
    if (root / "oxts").is_dir():
        # A link to a drive may lie far from its day's calibrations.
        return [root if (root.parent / "calib_cam_to_cam.txt").exists() else root.resolve()]
    days = [root] if (root / "calib_cam_to_cam.txt").exists() else root.glob("20??_??_??")
    return sorted(drive for day in days for drive in day.glob("*_sync"))


def read_raw_drive(drive: Path) -> Iterator[Shot]:
    """A frame whose GPS/IMU file is missing or damaged has no pose."""
    turn, lever = _camera_on_imu(drive.parent)
    stamps = drive / "image_02/timestamps.txt"
    times = [" ".join(row) for _, row in read_rows(stamps) if row[0][:4].isdigit()]
    for image in list_images(drive / "image_02/data"):
        fields: dict[str, Any] = {"sequence": drive.name, "camera_height": _KITTI_CAMERA_HEIGHT}
        if image.stem.isdigit() and int(image.stem) < len(times):
            fields["time"] = times[int(image.stem)]
        try:
            *_, (_, row) = read_rows(drive / f"oxts/data/{image.stem}.txt")
            latitude, longitude, altitude, roll, pitch, yaw, *rest = map(float, row)
            imu = axis_rotation(2, yaw) @ axis_rotation(1, pitch) @ axis_rotation(0, roll)
            fields |= _pose((latitude, longitude, altitude), imu @ lever, imu @ turn, rest[17])
            fields["speed"] = math.hypot(*rest[:2])
        except (ValueError, IndexError):
            pass
        yield Shot(str(image), str(image), fields)


def read_nuscenes(root: Path, split: str) -> Iterator[Shot]:
    from monolift.core.nuscenes.tables import read_samples

    for sample in read_samples(root, split, with_boxes=False):
        for image, camera, (turn, position), channel in sample.photos:
            fields = dict(zip(("fx", "fy", "cx", "cy"), camera.intrinsics.tolist(), strict=True))
            fields |= dict(zip(("width", "height"), camera.image_size, strict=True))
            fields |= {"time": sample.seconds, "sequence": f"{sample.scene}/{channel}"}
            if sample.place in _MAP_ORIGINS:
                fields |= _pose((*_MAP_ORIGINS[sample.place], 0), position, turn, None)
                fields["camera_height"] = position[2]  # Its vehicle is always at height 0.
            yield Shot(str(image), str(image), fields)


def _pose(
    origin: tuple[float, ...], offset: Array, turn: Array, accuracy: float | None
) -> dict[str, Any]:
    """`offset` and `turn` are towards east, north and up."""
    (east, north, up), (latitude, longitude, altitude) = offset.tolist(), origin
    bearing = math.degrees(math.atan2(east, north))
    longitude, latitude, _ = _earth().fwd(longitude, latitude, bearing, math.hypot(east, north))
    return asdict(Pose.turned(latitude, longitude, altitude + up, turn, accuracy))


@cache
def _earth() -> Any:
    from pyproj import Geod

    return Geod(ellps="WGS84")


def _camera_on_imu(day: Path) -> tuple[Array, Array]:
    """The rectified left colour camera's rotation and position in the IMU's frame."""
    turn, shift = np.eye(3), np.zeros(3)
    for name in ("calib_imu_to_velo.txt", "calib_velo_to_cam.txt"):
        step = _matrix(day / name, "R", (3, 3))
        turn, shift = step @ turn, step @ shift + _matrix(day / name, "T", (3,))
    cameras = day / "calib_cam_to_cam.txt"
    rectify = _matrix(cameras, "R_rect_00", (3, 3))
    turn, shift = rectify @ turn, rectify @ shift + Calibration.read(cameras).label_origin
    return turn.T, -turn.T @ shift


def _matrix(path: Path, key: str, shape: tuple[int, ...]) -> Array:
    rows = [row[1:] for _, row in read_rows(path) if row[0].rstrip(":").lower() == key.lower()]
    with misshapen(path, "a KITTI calibration"):
        if len(rows) != 1:
            raise InputError(f"it needs one line '{key}:'")
        return np.array([field for field in rows[0] if field != ":"], float).reshape(shape)
