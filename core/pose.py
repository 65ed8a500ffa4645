"""Where on Earth a camera was, and which way it looked."""

import math
from dataclasses import dataclass

from monolift.core.boxes import Array
from monolift.core.errors import InputError


@dataclass(frozen=True)
class Pose:
    """In WGS 84, degrees and metres. What is not known is None.

    Attributes:
        heading: Of the optical axis, clockwise from true north.
        attitude_pitch, attitude_roll: As a `Camera`'s mounting, but with the vehicle's own tilt.
        accuracy: One standard deviation of the position, along each horizontal axis.
        speed: Over the ground, in metres a second, by the receiver or the wheels.
    """

    latitude: float
    longitude: float
    altitude: float | None = None
    heading: float | None = None
    attitude_pitch: float | None = None
    attitude_roll: float | None = None
    accuracy: float | None = None
    speed: float | None = None

    def __post_init__(self) -> None:
        if None in (self.latitude, self.longitude):
            raise InputError("A position needs a latitude and a longitude. Give both.")
        is_finite = all(x is None or math.isfinite(x) for x in vars(self).values())
        if not (is_finite and abs(self.latitude) <= 90 and abs(self.longitude) <= 180):
            raise InputError(
                f"Latitude {self.latitude:g} and longitude {self.longitude:g}, with their pose, "
                "are not on Earth. Give degrees, and check their order."
            )

    @classmethod
    def turned(
        cls, latitude: float, longitude: float, altitude: float, turn: Array, accuracy: float | None
    ) -> "Pose":
        """`turn` is the rotation from the camera's frame to east, north and up."""
        (east, north, up), down = turn[:, 2], -turn[2]
        angles = (math.atan2(east, north) % math.tau, -math.asin(up), math.atan2(down[0], down[1]))
        heading, pitch, roll = map(math.degrees, angles)
        return cls(latitude, longitude, altitude, heading, pitch, roll, accuracy)
