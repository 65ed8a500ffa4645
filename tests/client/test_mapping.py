import json
import shutil
import subprocess
from dataclasses import replace
from datetime import datetime, timedelta

import laspy
import numpy as np
import pytest
import shapely
from PIL import Image, ImageDraw, ImageFont
from pyproj import Geod, Proj

from benchmarks.drives import judge, kitti_truth, write_drive
from monolift import InputError
from monolift.client.batch.dataset import read_scored
from monolift.client.mapping.mapper import Mapper
from monolift.client.pages.blurring import blurred
from monolift.core.generated.street import KERB
from tests.helpers import error_line, free_port, geotag, program, run

START, HEADING = (-70.65, -33.45), 200
EARTH = Geod(ellps="WGS84")


def scored_and_mapped(source, folder, server, *options):
    run(
        "score",
        source,
        "--masks",
        "--out",
        folder / "scored",
        "--server",
        server.address,
        check=True,
    )
    run("map", folder / "scored", "--out", folder / "map", *options, check=True)
    return folder / "scored", folder / "map"


@pytest.fixture(scope="module")
def drive(server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("drive")
    truth = write_drive(folder / "in", 11, START, HEADING)
    tiles = f"http://127.0.0.1:{free_port()}/{{z}}/{{x}}/{{y}}.png"
    return truth, *scored_and_mapped(folder / "in/drive.csv", folder, server, "--tiles", tiles)


@pytest.fixture(scope="module")
def driven(drive):
    return list(read_scored(drive[1]))


def features(folder, layer="objects"):
    return json.loads((folder / f"{layer}.geojson").read_text())["features"]


def mapped(frames, folder, **options):
    lines = []
    return Mapper("frames", folder, lines.append, **options).write(frames), lines


def with_taken(frame, **changes):
    return frame._replace(taken=frame.taken._replace(**changes))


def vehicles(found):
    chosen = [x for x in found.things if x.path is None and x.label in ("Car", "Van", "Truck")]
    return np.array([thing.position[:2] for thing in chosen])


def assert_same_places(first, second, metres):
    assert len(first) == len(second) > 0
    assert np.linalg.norm(first[:, None] - second, axis=-1).min(1).max() < metres


def check_vehicles_and_cyclist(found):
    assert max(found["errors"]) < 1 and set(found["copies"]) == {1}
    assert np.median(found["errors"]) <= 0.7 * found["single_median"]
    assert found["real"] >= 0.8 * found["vehicles"]
    assert max(found["cyclist_tracks"]) > 40 and found["parked_cyclists"] == 0


def test_kittis_drive_has_its_four_parked_cars_once_and_its_cyclist_as_a_track(
    real_data, server, tmp_path
):
    (source,) = real_data.glob("kitti-raw/*/*_sync")
    found = judge(kitti_truth(source), *scored_and_mapped(source, tmp_path, server))
    check_vehicles_and_cyclist(found)
    assert len(found["errors"]) == 4
    labels = [
        x["properties"]["label"]
        for name in ("objects", "tracks")
        for x in features(tmp_path / "map", name)
    ]
    assert "Pedestrian" not in labels and "pole" in labels
    everyone, _ = mapped(
        read_scored(tmp_path / "scored", masks=False), tmp_path / "all", people=True
    )
    assert "Pedestrian" in [thing.label for thing in everyone.things]


def test_a_generated_drive_in_the_south_west_with_noisy_gps(drive):
    found = judge(*drive)
    check_vehicles_and_cyclist(found)
    assert len(found["pole_errors"]) >= 4 and max(found["pole_errors"]) < 0.5
    for feature in features(drive[2]):
        if feature["properties"]["label"] == "Van":
            assert abs((feature["properties"]["heading"] - HEADING + 90) % 180 - 90) < 10


def test_edges_and_the_cloud_follow_the_kerb_and_gdal_reads_every_layer(drive):
    def aside(longitude, latitude):
        ones = np.ones_like(longitude)
        bearing, _, metres = EARTH.inv(START[0] * ones, START[1] * ones, longitude, latitude)
        return np.abs(metres * np.sin(np.radians(bearing - HEADING)))

    lines = [shapely.geometry.shape(x["geometry"]) for x in features(drive[2], "road_edges")]
    points = shapely.get_coordinates(shapely.segmentize(lines, 1e-5))
    assert len(points) > 30 and np.mean(np.abs(aside(*points.T) - KERB) < 0.7) > 0.8
    cloud = laspy.read(drive[2] / "cloud.las")
    offsets = aside(
        *Proj(cloud.header.parse_crs())(np.array(cloud.x), np.array(cloud.y), inverse=True)
    )
    road, sidewalk = (offsets[cloud.classification == code] for code in (11, 64))
    assert np.quantile(road, 0.95) < KERB + 0.5 and np.quantile(sidewalk, 0.1) > KERB - 0.5
    assert {65, 70} <= set(np.unique(cloud.classification))
    for path in drive[2].glob("*.geojson"):
        text = subprocess.check_output([program("ogrinfo"), "-al", "-so", path], text=True)
        assert f"Feature Count: {len(features(drive[2], path.stem))}\n" in text and "WGS 84" in text


def test_order_gaps_standing_still_and_a_second_pass_change_little(driven, tmp_path):
    expected = vehicles(mapped(driven, tmp_path)[0])

    def later(frame, seconds, name=""):
        time = frame.taken.time + timedelta(seconds=seconds)
        return with_taken(frame._replace(frame=frame.frame + name), time=time)

    shuffled = [driven[index] for index in np.random.default_rng(0).permutation(len(driven))]
    assert_same_places(vehicles(mapped(shuffled, tmp_path)[0]), expected, 0.01)
    gap = [with_taken(x, pose=None) if 20 <= n < 34 else x for n, x in enumerate(driven)]
    found, lines = mapped(gap, tmp_path)
    assert_same_places(vehicles(found), expected, 1)
    assert sum("has no position" in line for line in lines) == 14
    halted = with_taken(driven[0], pose=replace(driven[0].taken.pose, speed=0))
    waiting = [later(halted, -2 - step / 10, str(step)) for step in range(300)]
    assert_same_places(vehicles(mapped(waiting + driven, tmp_path)[0]), expected, 0.7)
    twice = driven + [later(frame, 3600, "again") for frame in driven]
    assert_same_places(vehicles(mapped(twice, tmp_path)[0]), expected, 0.2)
    unturned = [with_taken(x, pose=replace(x.taken.pose, heading=None)) for x in driven]
    assert_same_places(vehicles(mapped(unturned, tmp_path)[0]), expected, 1.5)


def test_a_car_that_waits_in_the_cameras_lane_is_not_mapped_as_parked(driven, tmp_path):
    first = driven[0].scene
    car = first[first.label == "Car"][0].without_masks()

    def standing_at(across):
        frames = [
            frame._replace(
                scene=replace(car, center=[[across, 0.9, 25 - travelled]], score=[0.6 * (row < 15)])
            )
            for row, frame in enumerate(driven)
            for travelled in [0.8 * row + 2.5 * np.sin(row / 12.5)]
        ]
        return len(vehicles(mapped(frames, tmp_path / str(across))[0]))

    assert (standing_at(0), standing_at(3)) == (0, 1)


def test_a_short_baseline_gives_no_pole_and_no_track_gives_no_heading(driven, tmp_path):
    still = with_taken(driven[20], pose=replace(driven[20].taken.pose, speed=0))
    creeping = [
        with_taken(still._replace(frame=str(n)), time=frame.taken.time)
        for n, frame in enumerate(driven)
    ]
    assert "pole" not in [thing.label for thing in mapped(creeping, tmp_path)[0].things]
    unturned = [with_taken(x, pose=replace(x.taken.pose, heading=None)) for x in creeping]
    with pytest.raises(InputError, match="No frame has a heading"):
        mapped(unturned, tmp_path)


def test_geotagged_photos_go_by_their_times_and_one_without_is_skipped(
    drive, driven, server, tmp_path
):
    (photos := tmp_path / "photos").mkdir()
    for number, frame in enumerate(driven[::7]):
        path, pose = shutil.copy(frame.image, photos / f"{7 * number % 10}.jpg"), frame.taken.pose
        geotag(path, pose.latitude, pose.longitude, datetime(2026, 5, 1, 9, 0, 2 * number))
    Image.new("RGB", (64, 64)).save(photos / "indoors.png")
    result = run(
        "map", photos, "--focal", 720, "--out", tmp_path / "map", "--server", server.address
    )
    assert result.returncode == 0 and "indoors.png has no position" in result.stderr
    found = features(tmp_path / "map")
    assert 2 <= len(found) <= 2 * len(drive[0].places)
    for feature in found:
        place, sigma = feature["geometry"]["coordinates"], feature["properties"]["uncertainty"]
        error = min(EARTH.inv(*place, *true)[2] for true in drive[0].places.values())
        assert sigma >= 5 and error < 2 * sigma
    (tmp_path / "map/monolift.json").unlink()
    assert "did not write" in error_line(run("map", drive[1], "--out", tmp_path / "map"))


def test_the_phone_photos_need_no_options_and_claim_no_precision(real_data, tmp_path):
    assert "8 of 8 frames" in run("map", real_data / "photos", "--out", tmp_path, check=True).stdout
    found = [x for layer in ("objects", "road_edges", "route") for x in features(tmp_path, layer)]
    assert len(found) > 2 and all(5 <= x["properties"]["uncertainty"] < 20 for x in found)


def test_the_page_shows_a_picture_on_a_click_and_asks_for_tiles_only_when_told(drive, page):
    page.goto((drive[2] / "map.html").as_uri())
    assert page.locator(".thing circle").count() == len(features(drive[2]))
    page.locator("[aria-label=Car] circle").first.click()
    assert page.locator("#details h2").inner_text() == "Car"
    page.wait_for_function("() => document.querySelector('#details img').naturalWidth > 0")
    assert page.faults == page.contacted == []
    assert str(drive[1].parent) not in page.content()
    with page.expect_request("http://127.0.0.1:*/19/*/*.png"):
        page.get_by_label("tiles from").check()


@pytest.mark.parametrize("scale", [1, 4])
def test_blurring_makes_two_plates_look_alike_and_spares_the_rest(scale):
    def rear(plate):
        picture = Image.new("RGB", (400 * scale, 200 * scale), "grey")
        pen = ImageDraw.Draw(picture)
        pen.rectangle([x * scale for x in (74, 110, 126, 122)], "white")
        for x in (76, 300):
            pen.text((x * scale, 110 * scale), plate, "black", ImageFont.load_default(10 * scale))
        return picture

    car, plates = np.array([[10.0, 20, 190, 170]]) * scale, [rear("KA X 481"), rear("KA K 937")]
    sharp, soft = (
        np.abs(np.subtract(*(np.asarray(x, float) for x in pair)))
        for pair in (plates, [blurred(x, car, np.array([False])) for x in plates])
    )
    left = 250 * scale
    assert soft[:, :left].max() < 0.15 * sharp[:, :left].max()
    np.testing.assert_array_equal(soft[:, left:], sharp[:, left:])
