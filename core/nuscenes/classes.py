"""The ten classes of nuScenes' detection task."""

from typing import NamedTuple


class Kind(NamedTuple):
    metres: int  # Objects farther away than this are not scored.
    categories: tuple[str, ...]
    attribute: str  # What a detection is given, as one image shows no motion.


_PEOPLE = ("adult", "child", "construction_worker", "police_officer")
KINDS = {
    "car": Kind(50, ("vehicle.car",), "vehicle.parked"),
    "truck": Kind(50, ("vehicle.truck",), "vehicle.parked"),
    "bus": Kind(50, ("vehicle.bus.bendy", "vehicle.bus.rigid"), "vehicle.moving"),
    "trailer": Kind(50, ("vehicle.trailer",), "vehicle.parked"),
    "construction_vehicle": Kind(50, ("vehicle.construction",), "vehicle.parked"),
    "pedestrian": Kind(40, tuple(f"human.pedestrian.{x}" for x in _PEOPLE), "pedestrian.moving"),
    "motorcycle": Kind(40, ("vehicle.motorcycle",), "cycle.without_rider"),
    "bicycle": Kind(40, ("vehicle.bicycle",), "cycle.without_rider"),
    "traffic_cone": Kind(30, ("movable_object.trafficcone",), ""),
    "barrier": Kind(30, ("movable_object.barrier",), ""),
}
CLASS_OF_CATEGORY = {category: name for name, kind in KINDS.items() for category in kind.categories}
BICYCLE_RACK = "static_object.bicycle_rack"
