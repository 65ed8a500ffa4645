"""Vehicles and people. Each fills the unit box: x ahead, y down, z across, all within +-0.5."""

from collections.abc import Callable

import numpy as np

from monolift.core.generated.painter import Colour, Face, ellipse, panel, prism, rectangle

# Convex parts, which the street sorts by distance. A part's own faces are painted in order.
Shape = list[list[Face]]

_GLASS, _TYRE, _STEEL, _SKIN = (45, 60, 78), (22, 22, 24), (175, 175, 180), (215, 165, 135)


def _wheels(axles: tuple[float, ...], across: float, down: float) -> list[Face]:
    return [
        panel(ellipse(x, 0.5 - down, across * share, down * share), 2, side, side, colour)
        for side in (-0.5, 0.5)
        for x in axles
        for share, colour in ((1.0, _TYRE), (0.55, _STEEL))
    ]


def _lamps(end: float, y: float) -> list[Face]:
    colour = (255, 250, 215) if end > 0 else (225, 25, 25)
    pair = [panel(rectangle(y, y + 0.09, z, z + 0.2), 0, end, end, colour) for z in (-0.46, 0.26)]
    plate = panel(rectangle(y + 0.13, y + 0.2, -0.14, 0.14), 0, end, end, (240, 240, 240))
    return [*pair, plate]


def _tyres(axles: tuple[float, ...], across: float) -> list[Face]:
    outlines = [rectangle(x - across / 2, x + across / 2, 0.3, 0.5) for x in axles]
    return [face for o in outlines for z in (-0.49, 0.35) for face in prism(o, z, z + 0.14, _TYRE)]


def _saloon(paint: Colour, waist: float, roof: tuple[float, float, float, float]) -> Shape:
    body = prism(rectangle(-0.5, 0.5, waist, 0.37), -0.5, 0.5, paint)
    cabin = prism(list(zip(roof, (waist, -0.5, -0.5, waist), strict=True)), -0.44, 0.44, paint)
    # The cabin's two sides, its back and its windscreen.
    windows = [cabin[index].inset(0.8, _GLASS) for index in (0, 1, 3, 5)]
    details = _wheels((-0.3, 0.31), 0.08, 0.2) + _lamps(-0.5, waist + 0.06) + _lamps(0.5, 0.08)
    return [_tyres((-0.3, 0.31), 0.08) + body + details + cabin + windows]


def car(paint: Colour) -> Shape:
    return _saloon(paint, -0.08, (-0.42, -0.26, 0.08, 0.26))


def van(paint: Colour) -> Shape:
    return _saloon(paint, -0.05, (-0.5, -0.49, 0.24, 0.38))


def truck(paint: Colour) -> Shape:
    cargo = prism(rectangle(-0.5, 0.26, -0.5, 0.32), -0.5, 0.5, (225, 225, 220))
    cab = prism(rectangle(0.28, 0.5, -0.28, 0.36), -0.5, 0.5, paint)
    windows = [panel(rectangle(0.34, 0.47, -0.22, 0), 2, z, z, _GLASS) for z in (-0.5, 0.5)]
    windows.append(panel(rectangle(-0.22, 0, -0.43, 0.43), 0, 0.5, 1, _GLASS))
    return [
        _tyres((-0.3,), 0.06) + cargo + _wheels((-0.32, -0.18), 0.06, 0.15) + _lamps(-0.5, 0.11),
        _tyres((0.38,), 0.06) + cab + windows + _wheels((0.38,), 0.06, 0.15) + _lamps(0.5, 0.12),
    ]


def _limb(top: tuple[float, float], end: tuple[float, float], half: float) -> list[list[float]]:
    return [[x + half * side, y] for (x, y), side in ((top, -1), (top, 1), (end, 1), (end, -1))]


def pedestrian(paint: Colour) -> Shape:
    torso = prism(rectangle(-0.15, 0.15, -0.36, 0.04), -0.32, 0.32, paint)
    parts = [torso + prism(ellipse(0.02, -0.43, 0.13, 0.07), -0.14, 0.14, _SKIN)]
    for side, leg, arm in ((-1, -0.3, -0.5), (1, 0.03, 0.33)):
        parts.append(prism(_limb((0, 0.04), (0.4 * side, 0.5), 0.1), leg, leg + 0.27, _GLASS))
        parts.append(prism(_limb((0, -0.34), (-0.3 * side, 0), 0.06), arm, arm + 0.17, paint))
    return parts


def cyclist(paint: Colour) -> Shape:
    bicycle = []
    for x in (-0.3, 0.3):
        wheel = prism(ellipse(x, 0.3, 0.2, 0.2), -0.05, 0.05, _TYRE)
        bicycle += wheel + [side.inset(0.8, _STEEL) for side in wheel[:2]]
    bicycle += prism([(-0.15, 0.02), (0.25, 0.02), (-0.02, 0.33)], -0.04, 0.04, (190, 40, 40))
    rider = prism(_limb((0.03, -0.36), (-0.13, -0.02), 0.08), -0.32, 0.32, paint)
    parts = [bicycle + rider + prism(ellipse(0.07, -0.43, 0.06, 0.07), -0.14, 0.14, _SKIN)]
    for leg, arm in ((-0.34, -0.5), (0.08, 0.35)):
        parts.append(prism(_limb((-0.11, -0.03), (0.02, 0.36), 0.045), leg, leg + 0.26, _GLASS))
        parts.append(prism(_limb((0.03, -0.33), (0.25, -0.06), 0.035), arm, arm + 0.15, paint))
    return parts


def pole(ground: float, x: float, z: float, height: float, has_sign: bool) -> dict[str, list[Face]]:
    """In metres, with the faces of each class of mask apart."""
    top = ground - height
    shaft = prism(rectangle(x - 0.08, x + 0.08, top, ground), z - 0.08, z + 0.08, (120, 124, 130))
    disc = panel(ellipse(x, top + 0.3, 0.38, 0.38), 2, z - 0.1, -1, (215, 35, 35))
    sign = [disc, disc.inset(0.7, (250, 250, 250))]
    return {"pole": shaft, "traffic sign": sign if has_sign else []}


# Each class's shape, its usual [length, width, height] and its share of the traffic.
KINDS: dict[str, tuple[Callable[[Colour], Shape], tuple[float, float, float], float]] = {
    "Car": (car, (3.9, 1.65, 1.5), 0.58),
    "Van": (van, (5.0, 1.9, 2.15), 0.1),
    "Truck": (truck, (8.5, 2.5, 3.2), 0.06),
    "Pedestrian": (pedestrian, (0.85, 0.6, 1.75), 0.16),
    "Cyclist": (cyclist, (1.75, 0.6, 1.72), 0.1),
}


def random_colour(random: np.random.Generator, low: int, high: int) -> Colour:
    red, green, blue = random.integers(low, high, 3).tolist()
    return red, green, blue
