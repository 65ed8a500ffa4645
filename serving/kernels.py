"""The loops of panoptic fusion, compiled by Numba.

Each cell of a coarse grid has a score on each plane. The first planes are the semantic head's
classes, held as (rows, columns, classes). The rest are parts of objects, as (parts, rows, columns).
"""

import numpy as np
from numba import njit

from monolift.core.boxes import Array

NO_CLAIM = np.float32(-1e4)
# Where an object's mask is unsure it still gets the pixels of its class that nothing else claims.
_UNSURE_LOGIT = 3.0
_TIE_BREAK = 0.1
# How far a sure mask can overrule the semantic map.
_MASK_WEIGHT = 0.5
_MAX_COVERED_SHARE = 0.5
_MAX_JOINING_SHARE = 0.5

kernel = njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@kernel
def claim(
    semantic: Array,
    is_thing: Array,
    masks: Array,
    spans: Array,
    part_object: Array,
    part_label: Array,
) -> Array:
    """The planes of the parts. Objects come best first, and one that is mostly taken gets none.

    Args:
        masks: (objects, side, side) logits.
        spans: (objects, 4), the cell coordinates of each mask's first and last logits.
        part_object, part_label: Each part's object, in rising order, and its class.
    """
    rows, columns, _ = semantic.shape
    planes = np.full((len(part_object), rows, columns), NO_CLAIM, np.float32)
    is_taken = np.zeros((rows, columns), np.bool_)
    things = np.flatnonzero(is_thing)
    for index in range(len(masks)):
        x0, y0, x1, y1 = spans[index]
        left, top = max(0, int(np.ceil(x0))), max(0, int(np.ceil(y0)))
        right, bottom = min(columns, int(x1 + 1)), min(rows, int(y1 + 1))
        if right <= left or bottom <= top:
            continue
        logits = _stretched(masks[index], spans[index], left, top, right, bottom)
        is_inside, taken = logits > 0, is_taken[top:bottom, left:right]
        if (is_inside & taken).sum() > _MAX_COVERED_SHARE * is_inside.sum():
            continue
        taken |= is_inside
        parts = np.flatnonzero(part_object == index)
        for y in range(top, bottom):
            for x in range(left, right):
                logit = logits[y - top, x - left]
                if logit <= -_UNSURE_LOGIT:
                    continue
                bonus = _TIE_BREAK * (1 + min(logit, 0) / _UNSURE_LOGIT)
                if logit > 0:
                    # The detector knows better than a pixel does which kind of thing this is.
                    own = best = NO_CLAIM
                    for part in parts:
                        own = max(own, semantic[y, x, part_label[part]])
                    for label in things:
                        best = max(best, semantic[y, x, label])
                    bonus += _MASK_WEIGHT * logit + best - own
                for part in parts:
                    planes[part, y, x] = semantic[y, x, part_label[part]] + bonus
    return planes


@kernel
def _stretched(mask: Array, span: Array, left: int, top: int, right: int, bottom: int) -> Array:
    last = len(mask) - 1
    logits = np.empty((bottom - top, right - left), np.float32)
    for y in range(top, bottom):
        v = (y - span[1]) / (span[3] - span[1]) * last
        i = min(max(int(v), 0), last - 1)
        for x in range(left, right):
            u = (x - span[0]) / (span[2] - span[0]) * last
            j = min(max(int(u), 0), last - 1)
            upper = mask[i, j] + (u - j) * (mask[i, j + 1] - mask[i, j])
            lower = mask[i + 1, j] + (u - j) * (mask[i + 1, j + 1] - mask[i + 1, j])
            logits[y - top, x - left] = upper + (v - i) * (lower - upper)
    return logits


@kernel
def winners(semantic: Array, parts: Array, rows: int, columns: int) -> Array:
    """The plane of highest score in each of the first (rows, columns) cells."""
    classes = semantic.shape[2]
    chosen = np.zeros((rows, columns), np.int16)
    best = np.empty(columns, np.float32)
    for y in range(rows):
        label = 0
        for x in range(columns):
            # Most cells keep their neighbour's class, so starting there spares the branches.
            top = semantic[y, x, label]
            for other in range(classes):
                if semantic[y, x, other] > top:
                    top, label = semantic[y, x, other], other
            best[x], chosen[y, x] = top, label
        for part in range(len(parts)):
            for x in range(columns):
                if parts[part, y, x] > best[x]:
                    best[x], chosen[y, x] = parts[part, y, x], classes + part
    return chosen


@kernel
def settle_leftovers(
    plane: Array,
    segment: Array,
    label: Array,
    is_thing: Array,
    cells: Array,
    least: int,
    count: int,
) -> list[int]:
    """Gives a segment to each connected region of a thing class that no object claimed.

    It joins a much larger object of its class that it touches. Otherwise, with `least` cells, it
    becomes a new segment, numbered from `count`. Returns the classes of those.

    Args:
        label, cells: Each plane's class, and how many cells it won.
    """
    rows, columns = plane.shape
    is_seen = np.zeros((rows, columns), np.bool_)
    region, contact = np.empty((rows * columns, 2), np.int32), np.zeros(len(label), np.int32)
    added = [0][:0]
    for y in range(rows):
        for x in range(columns):
            own = plane[y, x]
            if own >= len(is_thing) or not is_thing[own] or is_seen[y, x]:
                continue
            region[0], is_seen[y, x], contact[:] = (y, x), True, 0
            size, done, chosen, longest = 1, 0, -1, 0
            while done < size:
                i, j = region[done]
                done += 1
                for v in range(max(0, i - 1), min(rows, i + 2)):
                    for u in range(max(0, j - 1), min(columns, j + 2)):
                        other = plane[v, u]
                        if other == own and not is_seen[v, u]:
                            region[size], is_seen[v, u] = (v, u), True
                            size += 1
                        elif other != own and label[other] == own:
                            contact[other] += 1
                            if contact[other] > longest:
                                chosen, longest = segment[v, u], contact[other]
            if size > _MAX_JOINING_SHARE * cells[contact.argmax()] or not longest:
                chosen = -1
                if size >= least:
                    chosen = count + len(added)
                    added.append(own)
            for i, j in region[:size]:
                segment[i, j] = chosen
    return added


@kernel
def enlarge(
    semantic: Array, parts: Array, plane: Array, segment: Array, across: Array, down: Array
) -> Array:
    """Each pixel's segment, as if every plane had been enlarged bilinearly before the choice.

    Only pixels between cells that disagree are worked out, and only among those cells' planes.

    Args:
        plane, segment: (rows, columns), each cell's winner and its segment.
        across, down: The cell coordinate of each column and row of pixels, rising.
    """
    rows, columns = segment.shape
    classes = semantic.shape[2]
    result = np.empty((len(down), len(across)), np.int16)
    first_x = np.searchsorted(across, np.arange(columns + 1).astype(np.float32))
    first_y = np.searchsorted(down, np.arange(rows + 1).astype(np.float32))
    scores, names = np.empty((4, 4), np.float32), np.empty(4, np.int16)
    for i in range(rows):
        top, bottom, below = first_y[i], first_y[i + 1], min(i + 1, rows - 1)
        if top == bottom:
            continue
        for j in range(columns):
            for x in range(first_x[j], first_x[j + 1]):
                result[top, x] = segment[i, j]
        for y in range(top + 1, bottom):
            for x in range(len(across)):
                result[y, x] = result[top, x]
        for j in range(columns):
            beside = min(j + 1, columns - 1)
            if segment[i, j] == segment[i, beside] == segment[below, j] == segment[below, beside]:
                continue
            corners, count = ((i, j), (i, beside), (below, j), (below, beside)), 0
            for cell in corners:
                is_new = True
                for earlier in range(count):
                    is_new &= names[earlier] != segment[cell]
                if is_new:
                    names[count], own = segment[cell], plane[cell]
                    for corner, (v, u) in enumerate(corners):
                        score = semantic[v, u, own] if own < classes else parts[own - classes, v, u]
                        winner = plane[v, u]
                        lead = (
                            semantic[v, u, winner]
                            if winner < classes
                            else parts[winner - classes, v, u]
                        )
                        # A part that has no claim there merely loses, as its neighbours do.
                        scores[count, corner] = score if score > NO_CLAIM else lead - _UNSURE_LOGIT
                    count += 1
            for y in range(top, bottom):
                dy = down[y] - i
                for x in range(first_x[j], first_x[j + 1]):
                    dx, best, name = across[x] - j, NO_CLAIM, names[0]
                    for k in range(count):
                        left = scores[k, 0] + dy * (scores[k, 2] - scores[k, 0])
                        right = scores[k, 1] + dy * (scores[k, 3] - scores[k, 1])
                        score = left + dx * (right - left)
                        name, best = (names[k], score) if score > best else (name, best)
                    result[y, x] = name
    return result
