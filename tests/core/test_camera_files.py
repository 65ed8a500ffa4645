import io
import json
from dataclasses import asdict, replace

import cv2
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import IFD, Base

from monolift import Camera, InputError, exif_camera, read_calibration
from monolift.client.sources import CameraSource

CAMERA = Camera(900, 905, 640.5, 360, (1280, 720), "pinhole", (-0.3, 0.1, 0.001, 0, 0.02))
ROS_FILE = """image_width: 1280
image_height: 720
camera_name: front
camera_matrix: {rows: 3, cols: 3, data: [900, 0, 640.5, 0, 905, 360, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [-0.3, 0.1, 1e-3, 0, 0.02]}
projection_matrix: {rows: 3, cols: 4, data: [700, 0, 640, 0, 0, 700, 360, 0, 0, 0, 1, 0]}
"""
ROS_MESSAGE = """header:
  frame_id: front
height: 720
width: 1280
distortion_model: "plumb_bob"
D: [-0.3, 0.1, 0.001, 0.0, 0.02]
K: [900.0, 0.0, 640.5, 0.0, 905.0, 360.0, 0.0, 0.0, 1.0]
---
height: 720
"""
PLAIN = '{"fx": 900, "fy": 905, "cx": 640.5, "cy": 360, "width": 1280, "height": 720, "k1": -0.3}'


def read(tmp_path, text):
    (path := tmp_path / "camera.txt").write_text(text)
    return read_calibration(path).camera


@pytest.mark.parametrize(
    "text",
    [ROS_FILE, ROS_MESSAGE, ROS_MESSAGE.lower().replace("\n", "\r\n"), json.dumps(asdict(CAMERA))],
)
def test_each_form_gives_the_camera(tmp_path, text):
    assert read(tmp_path, text) == CAMERA


@pytest.mark.parametrize("suffix", ["yml", "json"])
def test_what_opencv_itself_writes(tmp_path, suffix):
    storage = cv2.FileStorage(str(path := tmp_path / f"camera.{suffix}"), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 1280)
    storage.write("image_height", 720)
    storage.write("cameraMatrix", np.array([[900, 0, 640.5], [0, 905, 360], [0, 0, 1]]))
    storage.write("distCoeffs", np.array([CAMERA.distortion]))
    storage.release()
    assert read_calibration(path).camera == CAMERA


def test_height_is_pixels_beside_a_width_and_metres_otherwise(tmp_path):
    assert (read(tmp_path, PLAIN).size, read(tmp_path, PLAIN).height) == ((1280, 720), None)
    mounted = replace(CAMERA, pitch=2, height=1.4)
    assert read(tmp_path, json.dumps(asdict(mounted))) == mounted


def test_four_coefficients_need_their_lens_named(tmp_path):
    text = ROS_MESSAGE.replace(", 0.02]", "]")
    assert read(tmp_path, text.replace("plumb_bob", "equidistant")).lens == "fisheye"
    with pytest.raises(InputError, match="fit two lenses"):
        read(tmp_path, text.replace("distortion_model", "note"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no P2 line"),
        ('{"fx": 1}', "lacks 'fy'"),
        ("K: [1, 2", "flow sequence"),
        ("K: [900, 0, 0, 0, 900, 0, 640, 360, 1]", "must read fx 0 cx"),
        (ROS_FILE.replace("plumb_bob", "double_sphere"), "double_sphere"),
        ("a: &a [1]\nK: [*a, *a]", "aliases"),
    ],
)
def test_a_fault_names_the_file_and_the_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"camera.txt.*{cause}"):
        read(tmp_path, text)


def test_a_raw_drives_images_find_their_calibration(real_data):
    image = next((real_data / "kitti-raw").glob("*/*/image_02/data/*"))
    camera = CameraSource(pitch=1).find(image).camera
    assert (round(camera.fx), camera.size, camera.pitch) == (722, (1242, 375), 1)


def photo(size, orientation=1, xmp=b"", **tags):
    exif, buffer = Image.Exif(), io.BytesIO()
    exif[Base.Orientation] = orientation
    exif[IFD.Exif] = {Base[name].value: value for name, value in tags.items()}
    Image.new("RGB", size).save(buffer, "JPEG", exif=exif, xmp=xmp)
    return buffer.getvalue()


def test_exif_gives_the_focal_length_of_the_upright_photo():
    assert exif_camera(photo((360, 240), 6, FocalLengthIn35mmFilm=50)) == pytest.approx(
        Camera.from_focal(500, (240, 360))
    )
    sensor = {"FocalLength": 20, "FocalPlaneXResolution": 1000, "FocalPlaneResolutionUnit": 3}
    halved = photo((360, 240), ExifImageWidth=720, ExifImageHeight=480, **sensor)
    assert exif_camera(halved).fx == pytest.approx(1000)


def test_exif_that_does_not_settle_the_camera_gives_none():
    assert exif_camera(photo((360, 240), FocalLength=4.3)) is None
    cropped = photo((300, 240), FocalLengthIn35mmFilm=50, ExifImageWidth=720, ExifImageHeight=480)
    assert exif_camera(cropped) is None


def test_a_panorama_is_refused_by_name():
    with pytest.raises(InputError, match="360° panorama"):
        exif_camera(photo((400, 200), xmp=b'<x GPano:ProjectionType="equirectangular"/>'))
