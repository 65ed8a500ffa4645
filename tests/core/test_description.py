from pathlib import Path

import pytest

from monolift import InputError
from monolift.core.description import Description
from monolift.core.masks.vocabularies import CITYSCAPES

DESCRIPTION = Description(
    ("Tram",), ((16.0, 2.5, 3.5),), CITYSCAPES, (("train",),), scores={"AP": 1.5}
)


def test_it_survives_json():
    assert Description.from_json(DESCRIPTION.to_json(), Path("m")) == DESCRIPTION


def test_a_later_format_asks_for_an_upgrade():
    text = DESCRIPTION.to_json().replace('"format_version": 1', '"format_version": 2')
    with pytest.raises(InputError, match="Upgrade"):
        Description.from_json(text, Path("m"))
