"""The left colour camera of a KITTI calibration file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from monolift.core.camera import Camera
from monolift.core.errors import InputError
from monolift.core.kitti.text import read_rows

# The object and tracking sets call the matrix P2, and the raw drives P_rect_02.
_KEYS = ("p2", "p_rect_02")


@dataclass(frozen=True)
class Calibration:
    """A camera, and where in its frame lies the origin that KITTI's labels are measured from."""

    camera: Camera
    label_origin: tuple[float, float, float] = (0.0, 0.0, 0.0)

    @classmethod
    def read(cls, path: Path) -> "Calibration":
        lines = [(n, row[0].rstrip(":").lower(), row[1:]) for n, row in read_rows(path)]
        rows = [(n, fields) for n, key, fields in lines if key in _KEYS]
        stated = next((fields[-2:] for _, key, fields in lines if key == "s_rect_02"), None)
        if len(rows) != 1:
            raise InputError(f"{path} has {len(rows)} 'P2:' lines. A KITTI calibration has one.")
        number, fields = rows[0]
        try:
            projection = np.array([field for field in fields if field != ":"], float).reshape(3, 4)
        except ValueError:
            raise InputError(
                f"{path}, line {number}: P2 must be 12 numbers, with '.' as the decimal mark."
            ) from None
        (fx, skew, cx), (_, fy, cy), last_row = projection[:, :3].tolist()
        try:
            if skew or last_row != [0, 0, 1] or not np.isfinite(projection).all():
                raise InputError("P2 must read 'fx 0 cx tx  0 fy cy ty  0 0 1 tz'.")
            size = (int(float(stated[0])), int(float(stated[-1]))) if stated else None
            camera = Camera(fx, fy, cx, cy, size)
        except (ValueError, OverflowError) as error:
            raise InputError(f"{path}, line {number}: {error}") from None
        x, y, z = np.linalg.solve(projection[:, :3], projection[:, 3]).tolist()
        return cls(camera, (x, y, z))

    def to_text(self) -> str:
        fx, fy, cx, cy = self.camera.intrinsics
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        projection = np.column_stack([matrix, matrix @ self.label_origin])
        return "P2: " + " ".join(f"{value:.12e}" for value in projection.flat) + "\n"
