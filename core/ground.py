"""Objects stand on one smooth ground, so where its neighbours stand corrects an object's depth."""

import numpy as np

from monolift.core.boxes import Array

# The ground's priors, as standard deviations. Its height and slopes are wide, so that no mounting
# is assumed.
_HEIGHT_METRES = 10.0
_SLOPES = np.array([0.03, 0.05])  # Across the view and along it.
_SWELL_METRES, _SWELL_REACH_METRES = 0.05, 15.0
_KERB_METRES = 0.06
# The share of a depth's sigma that the other objects of its image do not share.
_OWN_SHARE = 0.7
_LARGEST_CHANGE = 0.1


def settled(center: Array, height: Array, depth_sigma: Array) -> Array:
    """Centres in a level camera's frame, each moved along its ray towards the common ground.

    A box that is 1% too far also stands 1% too low, and a Gaussian process tells that from the
    ground's own shape. No box moves by a whole sigma, since some do not stand on that ground.
    """
    if len(center) < 2:
        return center
    place, drop = center[:, ::2].astype(float), center[:, 1] + height / 2
    spread = _OWN_SHARE * depth_sigma / center[:, 2]
    sloped, apart = place * _SLOPES, np.square(place[:, None] - place).sum(-1)
    covariance = (
        _HEIGHT_METRES**2
        + sloped @ sloped.T
        + _SWELL_METRES**2 * np.exp(-apart / (2 * _SWELL_REACH_METRES**2))
        + np.diag(_KERB_METRES**2 + (spread * drop) ** 2)
    )
    excess = spread**2 * drop * np.linalg.solve(covariance, drop)
    limit = np.minimum(spread, _LARGEST_CHANGE)
    return center * (1 - excess.clip(-limit, limit))[:, None]
