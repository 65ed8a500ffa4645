"""Templates that escape all they are given, and pictures as text."""

import base64
import io
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from monolift.core.files import replacing

_TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.policies["json.dumps_kwargs"] = {"sort_keys": False}


def write_page(path: Path, template: str, **values: object) -> None:
    text = _TEMPLATES.get_template(template).render(values)
    with replacing(path) as scratch:
        scratch.write_text(text, "utf-8", "replace")


def data_url(data: bytes, kind: str) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def picture_url(picture: Image.Image) -> str:
    """Only the pixels: a photo's EXIF and comments stay behind."""
    buffer = io.BytesIO()
    Image.frombytes("RGB", picture.size, picture.tobytes()).save(buffer, "JPEG", quality=80)
    return data_url(buffer.getvalue(), "jpeg")
