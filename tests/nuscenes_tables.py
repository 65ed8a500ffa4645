"""Generated streets as a nuScenes data set: a turning vehicle with two cameras."""

import json
from collections import defaultdict

import numpy as np
from PIL import Image
from scipy.spatial.transform import Rotation

from monolift.core.generated.street import CLASSES, STREET_CAMERA, generate

CATEGORIES = {
    "Car": "vehicle.car",
    "Van": "vehicle.car",
    "Truck": "vehicle.truck",
    "Pedestrian": "human.pedestrian.adult",
    "Cyclist": "vehicle.bicycle",
}
OTHERS = [
    "movable_object.barrier",
    "movable_object.trafficcone",
    "static_object.bicycle_rack",
    "animal",
]
ATTRIBUTES = ["vehicle.parked", "vehicle.moving"]
# A camera's x is right, its y down and its z ahead. A vehicle's x is ahead and its z up.
LOOKING_AHEAD = Rotation.from_matrix([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def turn(angle):
    return Rotation.from_rotvec([0, 0, angle])


def pose(rotation, position):
    return {
        "rotation": np.roll(rotation.as_quat(), 1).tolist(),
        "translation": list(map(float, position)),
    }


def write_nuscenes(root):
    """Each object of a photo has moved on by the next sample, where it is annotated once more."""
    random, tables = np.random.default_rng(0), defaultdict(list)

    def add(table, token=None, **fields):
        tables[table].append({"token": token or f"{table}{len(tables[table])}", **fields})
        return tables[table][-1]

    def annotate(sample, instance, placed, size, previous=None):
        row = add(
            "sample_annotation",
            sample_token=sample,
            instance_token=instance,
            attribute_tokens=random.choice(ATTRIBUTES, random.integers(2)).tolist(),
            visibility_token="4" if previous is None else "1",
            size=list(map(float, size)),
            num_lidar_pts=int(random.integers(12)),
            num_radar_pts=0,
            prev=previous["token"] if previous else "",
            next="",
            **placed,
        )
        if previous:
            previous["next"] = row["token"]
        return row

    for table, names in (
        ("category", [*set(CATEGORIES.values()), *OTHERS]),
        ("attribute", ATTRIBUTES),
        ("visibility", "1234"),
    ):
        for name in names:
            add(table, name, name=name)
    mounts = {"CAM_FRONT": (0, 1.5), "CAM_BACK": (np.pi, -1), "LIDAR_TOP": (0, 0)}
    fx, fy, cx, cy = STREET_CAMERA.intrinsics.tolist()
    for channel, (angle, ahead) in mounts.items():
        add("sensor", channel, channel=channel, modality="camera" if "CAM" in channel else "lidar")
        matrix = [[fx, 0, cx], [0, fy, cy], [0, 0, 1]] if "CAM" in channel else []
        placed = pose(turn(angle) * LOOKING_AHEAD, (ahead, 0, 1.65))
        add("calibrated_sensor", channel, sensor_token=channel, camera_intrinsic=matrix, **placed)
    (root / "samples").mkdir(parents=True)
    Image.new("L", (16, 16)).save(root / "map.png")
    log = add("log", location="boston-seaport")["token"]
    add("map", filename="map.png", log_tokens=[log])

    seed = 100
    for scene in ("scene-0061", "scene-0103"):
        add("scene", scene, log_token=log, name=scene)
        earlier = []
        for step in range(4):
            sample = add(
                "sample", scene_token=scene, timestamp=1_500_000_000_000_000 + 500_000 * step
            )["token"]
            heading, position = turn(0.7 + 0.3 * step), np.array([600 + 4 * step, 1600, 0])
            for row in earlier:
                moved = np.add(row["translation"], [*random.normal(0, 1, 2), 0]).tolist()
                annotate(
                    sample,
                    row["instance_token"],
                    {"rotation": row["rotation"], "translation": moved},
                    row["size"],
                    row,
                )
            earlier = []
            for channel, (angle, ahead) in mounts.items():
                add(
                    "sample_data",
                    sample_token=sample,
                    ego_pose_token=add("ego_pose", **pose(heading, position))["token"],
                    calibrated_sensor_token=channel,
                    is_key_frame=True,
                    filename=f"samples/{sample}-{channel}.jpg",
                    width=1242,
                    height=375,
                )
                if "CAM" not in channel:
                    continue
                image, labels = generate(seed := seed + 1)
                image.save(root / f"samples/{sample}-{channel}.jpg", quality=90)
                seen, camera = labels.to_scene(CLASSES), heading * turn(angle) * LOOKING_AHEAD
                for label, center, size, yaw in zip(
                    seen.label, seen.center, seen.size, seen.yaw, strict=True
                ):
                    place = position + heading.apply([ahead, 0, 1.65]) + camera.apply(center)
                    placed = pose(heading * turn(angle - np.pi / 2 - yaw), place)
                    for category in [CATEGORIES[label], *random.choice(OTHERS, random.integers(2))]:
                        instance = add("instance", category_token=category)["token"]
                        earlier.append(annotate(sample, instance, placed, size[[1, 0, 2]]))
    (root / "v1.0-mini").mkdir()
    for name, rows in tables.items():
        (root / "v1.0-mini" / f"{name}.json").write_text(json.dumps(rows))
