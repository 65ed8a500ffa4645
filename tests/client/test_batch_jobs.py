import io
import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from functools import partial
from urllib.request import urlopen

import duckdb
import numpy as np
import pandas
import psutil
import pytest
import s3fs
from PIL import Image

from monolift import Client, InputError, OutageError
from monolift.client.batch import schema
from monolift.client.batch.dataset import parts_in, read_batches, read_scored
from monolift.client.batch.inputs import open_input
from monolift.client.batch.job import Tally, Work, run_job
from monolift.client.batch.storage import create, location
from monolift.client.sources import CameraSource
from monolift.core.generated.street import STREET_CAMERA
from monolift.core.scene import COLUMNS
from tests.helpers import COMMAND, ROOT, error_line, eventually, free_port, program, run, running

WORK = Work(CameraSource(focal=720), 0.05, masks=False)


@pytest.fixture
def photos(frames, tmp_path):
    for folder, frame in zip("abc", frames, strict=False):
        (tmp_path / "in" / folder).mkdir(parents=True)
        shutil.copy(frame.image, tmp_path / "in" / folder / "1.jpg")
    return tmp_path / "in"


def job(detector, source, out, work=WORK, tally=None, model=None):
    scorer, model = partial(work.rows, detector), model or detector.model_name()
    return run_job(
        open_input(str(source)), location(str(out)), work, model, scorer, tally or Tally()
    )


def finished(*arguments, **options):
    list(job(*arguments, tally=(tally := Tally()), **options))
    return tally


def manifest(path, frames, count):
    rows = (f"{number},{frames[number % len(frames)].image}\n" for number in range(count))
    path.write_text("frame,image\n" + "".join(rows))
    return path


def test_pandas_and_duckdb_read_it_with_empty_frames_masks_and_errors(photos, detector, tmp_path):
    Image.new("RGB", (1242, 375)).save(photos / os.fsdecode(b"blank\xff.png"))
    (photos / "broken.jpg").write_text("no picture")
    result = run(
        "score",
        photos,
        "--focal",
        720,
        "--masks",
        "--min-score",
        0.2,
        "--out",
        out := tmp_path / "out",
    )
    assert (
        result.returncode == 3
        and "Scored 4 frames" in result.stdout
        and "1 failed" in result.stdout
    )
    table, (error,) = pandas.read_parquet(out), pandas.read_parquet(out / "_errors").itertuples()
    assert table.frame.is_unique and [len(x) > 0 for x in table.objects] == [
        True,
        True,
        False,
        True,
    ]
    assert (error.kind, "broken.jpg: This is not an image" in error.cause) == ("input", True)
    query = f"SELECT count(*) FROM (SELECT unnest(objects) FROM '{out}/*.parquet')"
    assert duckdb.sql(query).fetchall() == [(table.objects.map(len).sum(),)]

    stored, expected = (
        next(read_scored(out)),
        detector.detect(photos / "a/1.jpg", STREET_CAMERA, 0.2, masks=True),
    )
    assert stored.taken.calibration.camera == STREET_CAMERA
    assert stored.scene.label.tolist() == expected.label.tolist()
    for column in set(COLUMNS) - {"class_id"}:
        np.testing.assert_allclose(
            getattr(stored.scene, column), getattr(expected, column), 1e-4, 1e-5
        )
    ids = np.asarray(Image.open(io.BytesIO(table["mask"][0])))
    np.testing.assert_array_equal(ids, expected.panoptic.segment_map + 1)
    page = (ROOT / "docs/scoring.md").read_text()
    assert all(f"`{name}`" in page for name in schema.FRAMES.names + schema.ERRORS.names)

    shutil.copy(photos / "a/1.jpg", photos / "broken.jpg")
    tally = finished(detector, photos, out, Work(WORK.cameras, 0.2, masks=True))
    assert (tally, parts_in(out / "_errors")) == (Tally(scored=1, earlier=4), {})


def test_after_kills_every_frame_is_there_exactly_once(server, frames, tmp_path):
    out, source = tmp_path / "out", manifest(tmp_path / "m.csv", frames, 170)
    command = [*COMMAND, "score", source, "--out", out, "--server", server.address]
    for stop in (signal.SIGKILL, signal.SIGTERM):
        with running(command) as process:
            before = len(parts_in(out))
            eventually(lambda before=before: len(parts_in(out)) > before)
            process.send_signal(stop)
            assert process.wait() != 0
    (out / ".partial-0123").write_bytes(b"PAR1")
    assert "were there already" in subprocess.check_output(command, text=True)
    assert sorted(pandas.read_parquet(out).frame.astype(int)) == list(range(170))


def test_of_two_runs_at_once_only_one_adds_frames(photos, detector, tmp_path):
    next(slow := job(detector, photos, tmp_path / "out"))
    finished(detector, photos, tmp_path / "out")
    with suppress(InputError):
        list(slow)
    assert len(pandas.read_parquet(tmp_path / "out")) == 3


def test_it_adds_only_to_a_folder_of_the_same_job(photos, detector, tmp_path):
    finished(detector, photos, out := tmp_path / "out")
    before = {path: path.read_bytes() for path in out.iterdir()}
    for cause, source, options in (
        ("differ in 'model'", photos, {"model": "other"}),
        ("differ in 'camera'", photos, {"work": Work(CameraSource(focal=700), 0.05, False)}),
        ("differ in 'masks'", photos, {"work": Work(WORK.cameras, 0.05, True)}),
        ("differ in 'input'", photos / "a", {}),
    ):
        with pytest.raises(InputError, match=cause):
            finished(detector, source, out, **options)
    assert {path: path.read_bytes() for path in out.iterdir()} == before
    with pytest.raises(InputError, match="did not write"):
        finished(detector, photos, photos)
    with pytest.raises(InputError, match="server now runs"):
        finished(detector, photos, tmp_path / "swapped", model="earlier")
    assert "has no camera" in error_line(run("score", photos, "--out", tmp_path / "never"))
    assert not (tmp_path / "never").exists()


def test_an_outage_stops_the_job_and_its_frames_are_tried_again(client, frames, tmp_path):
    source, out = manifest(tmp_path / "m.csv", frames, 10), tmp_path / "out"
    source.write_text(source.read_text() + f"3,{frames[3].image}\n")
    with (
        Client(f"127.0.0.1:{free_port()}", 0.2) as away,
        pytest.raises(OutageError, match="goes on"),
    ):
        finished(away, source, out, model=client.model_name())
    assert set(pandas.read_parquet(out / "_errors").kind) == {"outage"}
    assert finished(client, source, out) == Tally(scored=10, repeated=1)


def test_it_reads_and_writes_s3(streets, server, tmp_path, monkeypatch):
    address = f"127.0.0.1:{free_port()}"
    for name in (
        "MINIO_ROOT_USER",
        "MINIO_ROOT_PASSWORD",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
    ):
        monkeypatch.setenv(name, "only-for-tests")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://{address}")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("MINIO_UPDATE", "off")
    monkeypatch.setenv("MINIO_BROWSER", "off")

    def is_up():
        with suppress(OSError):
            return urlopen(f"http://{address}/minio/health/cluster").status == 200

    with running([program("minio"), "server", "--quiet", f"--address={address}", tmp_path / "s3"]):
        eventually(is_up)
        (bucket := s3fs.S3FileSystem()).mkdir("fleet")
        bucket.put(str(streets), "fleet/kitti", recursive=True)
        bucket.pipe("fleet/kitti/m.csv", b"image\ntraining/image_2/000100.jpg\ngone.jpg\n")
        command = ("score", "s3://fleet/kitti", "--split", "val", "--out", "s3://fleet/out")
        assert "Scored 24 frames" in run(*command, "--server", server.address, check=True).stdout
        bucket.invalidate_cache()
        with Client(server.address) as client:
            again = Work(CameraSource(), 0.01, False)
            assert finished(client, "s3://fleet/kitti/m.csv", "s3://fleet/listed", again) == Tally(
                1, 1
            )
            for count in ((4, 0, 0, 0), (0, 0, 0, 4)):
                pattern = "s3://fleet/kitti/**/00012?.jpg"
                assert finished(client, pattern, "s3://fleet/matched", again) == Tally(*count)
        assert len(list(read_scored(location("s3://fleet/out")))) == 24
        with pytest.raises(FileExistsError):
            create(location("s3://fleet/out/part-000000.parquet"), b"")
        bucket.pipe("fleet/out/part-000099.parquet", b"PAR1")
        with pytest.raises(InputError, match="damaged"):
            list(read_scored(location("s3://fleet/out")))
        with pytest.raises(OutageError):
            list(read_batches([location("s3://fleet/out/part-000100.parquet")], ["frame"]))


def test_ray_writes_the_same_rows_though_a_worker_is_killed(server, client, frames, tmp_path):
    source = manifest(tmp_path / "m.csv", frames, 160)
    finished(
        client,
        manifest(tmp_path / "few.csv", frames, 24),
        tmp_path / "plain",
        Work(CameraSource(), 0.01, False),
    )
    with running([*COMMAND, "score", "--ray", source, "--out", out := tmp_path / "ray"]) as process:
        eventually(lambda: parts_in(out), 180)
        family = psutil.Process(process.pid).children(recursive=True)
        listening = {
            socket.laddr.ip.removeprefix("::ffff:")
            for child in family
            for socket in child.net_connections()
            if socket.status == psutil.CONN_LISTEN
        }
        next(x for x in family if "MapWorker" in " ".join(x.cmdline())).kill()
        assert len(pandas.read_parquet(out)) < 160 and process.wait(180) == 0
    assert listening == {"127.0.0.1"}
    plain, spread = (pandas.read_parquet(x).set_index("frame") for x in (tmp_path / "plain", out))
    assert sorted(spread.index.astype(int)) == list(range(160))
    pandas.testing.assert_frame_equal(spread.loc[plain.index], plain, atol=1e-3)
    assert json.loads((out / "_monolift.json").read_text())["model"] == client.model_name()

    remote = ("--server", server.address, "--out", tmp_path / "remote", "--ray")
    result = run("score", tmp_path / "few.csv", *remote)
    assert result.returncode == 0 and result.stdout.startswith("Scored 24 frames"), result.stderr
