"""The classes of public data sets, and the Cityscapes classes that each stands for."""

from monolift.core.masks.labels import Label, LabelSet

# Name, id in the label files, colour and category, as Cityscapes publishes them.
_CITYSCAPES = (
    ("road", 7, (128, 64, 128), "flat"),
    ("sidewalk", 8, (244, 35, 232), "flat"),
    ("building", 11, (70, 70, 70), "construction"),
    ("wall", 12, (102, 102, 156), "construction"),
    ("fence", 13, (190, 153, 153), "construction"),
    ("pole", 17, (153, 153, 153), "object"),
    ("traffic light", 19, (250, 170, 30), "object"),
    ("traffic sign", 20, (220, 220, 0), "object"),
    ("vegetation", 21, (107, 142, 35), "nature"),
    ("terrain", 22, (152, 251, 152), "nature"),
    ("sky", 23, (70, 130, 180), "sky"),
    ("person", 24, (220, 20, 60), "human"),
    ("rider", 25, (255, 0, 0), "human"),
    ("car", 26, (0, 0, 142), "vehicle"),
    ("truck", 27, (0, 0, 70), "vehicle"),
    ("bus", 28, (0, 60, 100), "vehicle"),
    ("train", 31, (0, 80, 100), "vehicle"),
    ("motorcycle", 32, (0, 0, 230), "vehicle"),
    ("bicycle", 33, (119, 11, 32), "vehicle"),
)
CITYSCAPES_IDS = {name: number for name, number, _, _ in _CITYSCAPES}
CITYSCAPES = LabelSet(
    tuple(
        Label(name, category in ("human", "vehicle"), color, category, (name,))
        for name, _, color, category in _CITYSCAPES
    )
)

# In the order of the label files. CamVid tells no instances apart.
CAMVID = LabelSet(
    (
        Label("Sky", False, (128, 128, 128), "sky", ("sky",)),
        Label("Building", False, (128, 0, 0), "construction", ("building", "wall")),
        Label("Pole", False, (192, 192, 128), "object", ("pole",)),
        Label("Road", False, (128, 64, 128), "flat", ("road",)),
        Label("Pavement", False, (60, 40, 222), "flat", ("sidewalk",)),
        Label("Tree", False, (128, 128, 0), "nature", ("vegetation", "terrain")),
        Label("SignSymbol", False, (192, 128, 128), "object", ("traffic light", "traffic sign")),
        Label("Fence", False, (64, 64, 128), "construction", ("fence",)),
        Label("Car", False, (64, 0, 128), "vehicle", ("car", "truck", "bus", "train")),
        Label("Pedestrian", False, (64, 64, 0), "human", ("person",)),
        Label("Bicyclist", False, (0, 128, 192), "human", ("rider", "bicycle", "motorcycle")),
    )
)

# The starts of Vistas' names, of either version. Cityscapes paints markings and covers as the
# road that they lie on, and curbs as sidewalk.
_VISTAS_STARTS = {
    "road": (
        "construction--flat--road",
        "construction--flat--bike-lane",
        "construction--flat--crosswalk-plain",
        "construction--flat--service-lane",
        "marking--",
        "object--catch-basin",
        "object--manhole",
        "object--pothole",
    ),
    "sidewalk": (
        "construction--barrier--curb",
        "construction--flat--curb-cut",
        "construction--flat--pedestrian-area",
        "construction--flat--sidewalk",
        "construction--flat--traffic-island",
    ),
    "building": ("construction--structure--building", "construction--structure--garage"),
    "wall": ("construction--barrier--wall",),
    "fence": ("construction--barrier--fence",),
    "pole": ("object--support--",),
    "traffic light": ("object--traffic-light",),
    "traffic sign": (
        "object--traffic-sign--front",
        "object--traffic-sign--direction-front",
        "object--traffic-sign--information-parking",
        "object--traffic-sign--temporary-front",
    ),
    "vegetation": ("nature--vegetation",),
    "terrain": ("nature--terrain", "nature--sand"),
    "sky": ("nature--sky",),
    "person": ("human--person",),
    "rider": ("human--rider",),
    "car": ("object--vehicle--car",),
    "truck": ("object--vehicle--truck",),
    "bus": ("object--vehicle--bus",),
    "train": ("object--vehicle--on-rails",),
    "motorcycle": ("object--vehicle--motorcycle",),
    "bicycle": ("object--vehicle--bicycle",),
}
_COCO_NAMES = {
    "pavement-merged": "sidewalk",
    "building-other-merged": "building",
    "house": "building",
    "fence-merged": "fence",
    "stop sign": "traffic sign",
    "tree-merged": "vegetation",
    "grass-merged": "terrain",
    "sky-other-merged": "sky",
}
# Classes of 3D labels that Cityscapes calls something else.
_BOX_NAMES = {
    "van": ("car",),
    "pedestrian": ("person",),
    "person_sitting": ("person",),
    "cyclist": ("rider", "bicycle"),
    "tram": ("train",),
}


def cityscapes_classes(name: str) -> tuple[str, ...]:
    """What Cityscapes calls a class of its own, of Vistas, of COCO or of KITTI's boxes."""
    name = _COCO_NAMES.get(name.lower(), name.lower())
    if name in CITYSCAPES_IDS:
        return (name,)
    if name == "object--vehicle--caravan":  # It only starts like a car.
        return ()
    vistas = (known for known, starts in _VISTAS_STARTS.items() if name.startswith(starts))
    return _BOX_NAMES.get(name, tuple(vistas))


def is_rider(name: str) -> bool:
    return "rider" in cityscapes_classes(name)


def is_person(name: str) -> bool:
    """For the name of a class of box or of mask."""
    is_called_so = any(word in name.lower() for word in ("person", "pedestrian", "human"))
    return is_called_so or not {"person", "rider"}.isdisjoint(cityscapes_classes(name))
