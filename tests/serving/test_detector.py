import io
import subprocess
import sys
from dataclasses import replace

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose
from PIL import ExifTags, Image

from monolift import Camera, Detector, InputError
from monolift.core.description import DEFAULT_MODEL
from monolift.core.generated.street import CLASSES, STREET_CAMERA, generate
from monolift.model.examples import Example
from monolift.model.inference import network_inputs
from monolift.serving.preprocess import prepare
from tests.helpers import recall

IMAGE = generate(101)[0]


def saved(image, form, **options):
    buffer = io.BytesIO()
    image.save(buffer, form, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "camera",
    [
        STREET_CAMERA,
        Camera.from_focal(500, (1242, 375)),
        Camera.from_fov(60, (2400, 1800)),
        Camera.from_fov(50, (900, 1200)),
        Camera(1100, 1100, 560, 420, (1280, 720)),
        replace(STREET_CAMERA, pitch=5, roll=-4),
        replace(STREET_CAMERA, distortion=(-0.2, 0.05, 0, 0)),
        Camera(800, 800, 620, 187, (1242, 375), "fisheye"),
    ],
    ids=["kitti", "wide", "4:3", "portrait", "off-centre", "tilted", "barrel", "fisheye"],
)
def test_near_cars_are_placed_in_the_callers_frame(detector, camera):
    shares = []
    for seed in range(100, 110):
        image, labels = generate(seed, camera)
        is_clear = (labels.occlusion == 0) & (labels.truncation < 0.1) & (labels.bottom[:, 2] < 25)
        if len(cars := labels[is_clear & (labels.names == "Car")].to_scene(CLASSES)):
            shares.append(recall(cars, detector.detect(saved(image, "JPEG"), camera), metres=1.5))
    assert np.mean(shares) >= 0.7


def test_serving_feeds_the_network_what_training_did(detector, frames):
    view, expected = network_inputs(Example(frames[0].image, frames[0]), detector.description)
    served_view, inputs = prepare(
        frames[0].image.read_bytes(), STREET_CAMERA, detector.description.input_sizes
    )
    assert served_view == view
    assert np.abs(inputs["image"].astype(int) - expected["image"]).max() <= 1
    assert_allclose(inputs["intrinsics"], expected["intrinsics"])


def test_a_large_image_is_averaged_and_not_sampled():
    stripes = np.tile(np.array([240, 0, 0, 0], np.uint8), (1280, 1024))
    image = saved(Image.fromarray(stripes), "PNG")
    inputs = prepare(image, Camera.from_fov(80, (4096, 1280)), ((1024, 320),))[1]
    assert (inputs["image"] == 60).all()


def test_every_kind_of_image_argument_gives_the_same_boxes(detector, tmp_path):
    IMAGE.save(path := tmp_path / "street.png")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    sideways = saved(IMAGE.rotate(90, expand=True), "PNG", exif=exif)
    expected = detector.detect(path, STREET_CAMERA)
    assert len(expected)
    for image in (
        str(path),
        path.read_bytes(),
        IMAGE,
        np.asarray(IMAGE),
        IMAGE.convert("RGBA"),
        sideways,
    ):
        assert_allclose(detector.detect(image, STREET_CAMERA).center, expected.center)


@pytest.mark.parametrize(
    ("mode", "form", "options"),
    [
        ("CMYK", "JPEG", {}),
        ("RGB", "JPEG", {"progressive": True}),
        ("L", "JPEG", {}),
        ("P", "PNG", {}),
        ("LA", "PNG", {}),
        ("RGBA", "WEBP", {}),
    ],
)
def test_ordinary_files_find_the_same_nearest_object(detector, mode, form, options):
    expected = detector.detect(IMAGE, STREET_CAMERA)[0]
    found = detector.detect(saved(IMAGE.convert(mode), form, **options), STREET_CAMERA, 0.05)
    assert np.linalg.norm(found[found.has_3d].center - expected.center, axis=1).min() < 1.5


def test_a_photos_exif_is_its_camera(detector):
    exif = Image.Exif()
    exif[ExifTags.IFD.Exif] = {ExifTags.Base.FocalLengthIn35mmFilm: 24}
    photo = saved(IMAGE, "JPEG", exif=exif)
    assert_allclose(
        detector.detect(photo)[0].center, detector.detect(photo, STREET_CAMERA)[0].center, atol=0.1
    )


def test_sixteen_bit_grey_is_scaled_not_clipped(detector):
    grey = IMAGE.convert("L")
    deep = saved(Image.fromarray(np.asarray(grey).astype(np.uint16) * 257), "PNG")
    assert_allclose(
        detector.detect(deep, STREET_CAMERA, 0).center,
        detector.detect(grey, STREET_CAMERA, 0).center,
    )


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "not an image"),
        (saved(IMAGE, "JPEG")[:9000], "damaged"),
        (saved(IMAGE, "PNG")[:9000], "damaged"),
        (saved(Image.new("L", (4, 4)), "PNG"), "16 pixels"),
        (saved(Image.new("1", (9200, 9200)), "PNG"), "80 megapixels"),
    ],
    ids=["empty", "cut jpeg", "cut png", "tiny", "huge"],
)
def test_a_bad_image_is_named_with_its_cause(detector, tmp_path, data, cause):
    (path := tmp_path / "bad.jpg").write_bytes(data)
    with pytest.raises(InputError, match=rf"bad\.jpg: .*{cause}"):
        detector.detect(path, STREET_CAMERA)


def test_a_file_that_is_no_model_is_refused(frames):
    with pytest.raises(InputError, match="not a Monolift model"):
        Detector(frames[0].image)


def test_it_loads_no_torch_and_turns_telemetry_off():
    script = (
        "import sys, monolift; monolift.Detector(); assert 'torch' not in sys.modules; "
        "import os; assert os.environ['OPENVINO_TELEMETRY_OPTOUT'] == '1'"
    )
    assert subprocess.run([sys.executable, "-c", script], env={}).returncode == 0


def test_a_model_whose_masks_alone_are_nan_fails_its_warm_up(tmp_path):
    model = onnx.load(DEFAULT_MODEL)
    (bias,) = (x for x in model.graph.initializer if x.name == "masks.shape.bias")
    bias.raw_data = np.full(bias.dims, np.nan, np.float32).tobytes()
    onnx.save(model, path := tmp_path / "broken.onnx")
    with pytest.raises(InputError, match="NaN"):
        Detector(path).warm_up()
