"""A file that puts each image into a group, such as its region."""

import csv
import re
from collections.abc import Collection
from pathlib import Path

from monolift.core.errors import InputError
from monolift.core.files import read_text


def read_groups(path: Path, names: Collection[str]) -> dict[str, str]:
    """From rows of an image's name and its group. Titles and other images are skipped."""
    # Spreadsheets drop leading zeros, and people change the case.
    spellings = {_plain(name): name for name in names}

    def meant(field: str) -> str | None:
        forms = (field, Path(field).stem)
        exact = [form for form in forms if form in names]
        return next(filter(None, [*exact, *(spellings.get(_plain(form)) for form in forms)]), None)

    groups: dict[str, str] = {}
    titles: dict[str, str] = {}
    for number, line in enumerate(read_text(path).splitlines(), 1):
        separator = re.search("[,;\t|]", line)
        row = next(csv.reader([line.strip()], delimiter=separator[0] if separator else " "), [])
        fields = [" ".join(field.split()) for field in row if field.strip()]
        named = [(index, name) for index, field in enumerate(fields[:2]) if (name := meant(field))]
        if not named or len(fields) < 2:
            continue
        name, rest = named[0][1], fields[: named[0][0]] or fields[1:]
        group = rest[0] if separator else " ".join(rest)
        group = titles.setdefault(group.lower(), group)
        if groups.setdefault(name, group) != group:
            raise InputError(
                f"{path}, line {number}: {name} is already in {groups[name]}. Keep one."
            )
    if absent := [name for name in names if name not in groups]:
        raise InputError(f"{path} gives no group for {absent[0]}. Give rows of: image, group.")
    return groups


def _plain(name: str) -> str:
    return name.lower().lstrip("0")
