from datetime import datetime
from fractions import Fraction

import av
import numpy as np
import pandas
import pytest
from PIL import Image

from monolift import InputError
from monolift.client.batch.inputs import open_input
from monolift.client.sources import CameraSource
from monolift.core import images
from monolift.core.errors import DetailsError
from monolift.core.pose import Pose
from tests.helpers import geotag
from tests.nuscenes_tables import write_nuscenes

CLEAN = (
    "image,focal,pitch,time,latitude,longitude\na.jpg,70.5,2,2026-03-01T14:05:09Z,-33.5,-70.25\n"
)


@pytest.fixture
def photo(tmp_path):
    Image.new("RGB", (96, 64)).save(tmp_path / "a.jpg")
    return tmp_path / "a.jpg"


def opened(source, cameras=None):
    shots = open_input(str(source)).shots()
    return [shot.open(cameras or CameraSource(), True)[1] for shot in shots]


def names(source, root):
    given = open_input(str(source))
    found = [shot.name.removeprefix(f"{root}/") for shot in given.shots()]
    assert given.count() == len(found)
    return found


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "Drive of 1 March\n\n" + CLEAN + ",,,,,\n\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        'File Name;FOCAL;Pitch;Timestamp;Lat;Lon\n".\\a.jpg";70,5;2;1772373909;-33,5;-70,25',
        CLEAN.replace("T14:05:09Z", " 15:05:09+01:00"),
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(photo, text):
    photo.with_name("m.CSV").write_bytes(text.encode())
    (taken,) = opened(photo.with_name("m.CSV"))
    assert (taken.calibration.camera.fx, taken.calibration.camera.pitch) == (70.5, 2)
    assert (taken.time, taken.pose) == (datetime(2026, 3, 1, 14, 5, 9), Pose(-33.5, -70.25))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("70.5", '"1,250"', "two meanings"),
        ("70.5", "70,5", "more fields than headings"),
        ("-33.5", "-133.5", "check their order"),
        ("2026-03-01T14:05:09Z", "03/01/2026", "The time is"),
        ("2026-03-01T14:05:09Z", "46082.587", "The time is"),
        ("focal", "fx", "all of fx"),
        ("longitude", "longitud", "needs a latitude and a longitude"),
    ],
)
def test_an_unclear_row_names_its_line_and_cause(photo, old, new, cause):
    photo.with_name("m.csv").write_text(CLEAN.replace(old, new))
    with pytest.raises(DetailsError, match=f"m.csv, line 2: .*{cause}"):
        opened(photo.with_name("m.csv"))


def test_a_parquet_manifest_has_whole_cameras_and_options_win(photo):
    row = {"image": "a.jpg", "fx": 140.0, "fy": 140.0, "cx": 95.5, "cy": 63.5, "width": 192}
    row |= {"height": 128, "distortion": [-0.1, 0, 0, 0], "pitch": 1.0, "latitude": np.nan}
    pandas.DataFrame([row]).to_parquet(path := photo.with_name("m.parquet"))
    (taken,), (turned,) = opened(path), opened(path, CameraSource(pitch=4))
    camera = taken.calibration.camera
    assert (camera.fx, camera.distortion[0], camera.pitch, taken.pose) == (70, -0.1, 1, None)
    assert turned.calibration.camera.pitch == 4


def test_exif_gives_the_place_and_time_in_any_hemisphere(photo):
    geotag(photo, -33.5, -70.25, datetime(2026, 3, 1, 14, 5, 9), heading=200)
    (taken,) = opened(photo)
    assert (taken.pose.latitude, taken.pose.longitude, taken.pose.heading) == (-33.5, -70.25, 200)
    assert taken.time == datetime(2026, 3, 1, 14, 5, 9)


def test_folders_and_globs_keep_like_names_apart_and_skip_the_rest(tmp_path):
    for name in ("a/1.jpg", "a/b/1.JPG", "c/1.jpg", "c/notes.txt", ".trash/1.jpg", "[x]/1.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a/loop").symlink_to(tmp_path)
    assert names(tmp_path, tmp_path) == ["[x]/1.png", "a/1.jpg", "a/b/1.JPG", "c/1.jpg"]
    assert names(tmp_path / "*/1.jpg", tmp_path) == ["a/1.jpg", "c/1.jpg"]
    assert names(tmp_path / "a/**/*.JPG", tmp_path) == ["a/b/1.JPG"]
    assert names(tmp_path / "[x]", tmp_path) == ["[x]/1.png"]
    with pytest.raises(InputError, match="nothing at"):
        open_input(str(tmp_path / "gone"))


def test_a_video_gives_upright_timed_frames_and_a_broken_one_an_error(tmp_path):
    with av.open(tmp_path / "dash.mp4", "w") as video:
        video.metadata["creation_time"] = "2026-03-01T14:05:09Z"
        stream = video.add_stream("mpeg4", Fraction(10), width=96, height=64)
        stream.set_display_rotation(-90)
        pixels = np.zeros((64, 96, 3), np.uint8)
        pixels[:, :20] = 255
        for frame in [*(av.VideoFrame.from_ndarray(pixels) for _ in range(5)), None]:
            video.mux(stream.encode(frame))
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile dash.mp4\n")
    assert names(tmp_path, tmp_path) == [*(f"dash.mp4#t=0.{n}000" for n in range(5)), "list.mp4"]
    *_, last, broken = open_input(str(tmp_path)).shots()
    data, taken = last.open(CameraSource(fov=60), True)
    assert (taken.size, taken.time) == ((64, 96), datetime(2026, 3, 1, 14, 5, 9, 400_000))
    assert np.asarray(images.load(data))[:15].min() > 200
    with pytest.raises(InputError, match="not a whole video"):
        broken.open(CameraSource(fov=60), True)


def test_nuscenes_frames_have_their_cameras_times_and_places(tmp_path):
    write_nuscenes(tmp_path)
    frames = opened(tmp_path)
    assert len({(taken.sequence, taken.time) for taken in frames}) == len(frames) > 8
    for taken in frames:
        assert abs(taken.pose.latitude - 42.34) < 0.05 and abs(taken.pose.attitude_pitch) < 5
