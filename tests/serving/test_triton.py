"""Against the real tritonserver binary."""

import os
import re
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from tritonclient.grpc import InferenceServerClient, InferenceServerException, InferInput

from monolift import Camera, Client, DeadlineError, InputError
from monolift.core import wire
from monolift.core.generated.street import STREET_CAMERA
from monolift.core.scene import COLUMNS
from tests.helpers import COMMAND, error_line, eventually, probe, run


def test_client_and_detector_give_the_same_scenes(client, detector, frames):
    requests = [(frame.image, STREET_CAMERA) for frame in frames[:6]]
    for remote, local in zip(
        client.detect_many(requests), detector.detect_many(requests), strict=True
    ):
        assert remote.panoptic is None
        assert len(remote) and (remote.classes, remote.model) == (local.classes, local.model)
        for column in COLUMNS:
            assert_array_equal(getattr(remote, column), getattr(local, column))


def test_masks_arrive_as_they_were_made_with_or_without_a_camera(client, detector, frames):
    for camera in (STREET_CAMERA, None):
        remote, local = (x.detect(frames[1].image, camera, masks=True) for x in (client, detector))
        found = remote.panoptic
        assert found.labels == local.panoptic.labels and len(found.labels) == 19
        for column in ("segment_map", "segment_class", "segment_box", "segment_score"):
            assert_array_equal(getattr(found, column), getattr(local.panoptic, column))
        assert found.is_thing.any() and ((found.segment_box >= 0) == found.is_thing).all()
        assert set(np.flatnonzero(~remote.has_3d & (remote.score < 0.3))) <= set(found.segment_box)
        assert remote.has_3d.any() == (camera is not None)
    with pytest.raises(InputError, match="need a camera"):
        client.detect(frames[1].image)


def test_a_22_megapixel_photo_gets_its_map_in_a_small_reply(server, client, frames, tmp_path):
    Image.open(frames[1].image).resize((5760, 3840)).save(photo := tmp_path / "large.jpg")
    scene = client.detect(photo, masks=True)
    assert scene.panoptic.segment_map.shape == (3840, 5760) and len(scene.panoptic) > 2
    assert wire.encode_reply(scene)["segment_runs"].size < 2**20


def test_a_scene_may_be_empty_and_a_request_over_4_mib(client):
    scene = client.detect(np.zeros((1500, 2000, 3), np.uint8), Camera.from_fov(60, (2000, 1500)))
    assert scene.rotation.shape == (0, 3, 3)


def test_one_bad_request_fails_no_other(client, frames):
    good = (frames[0].image, STREET_CAMERA)
    cut = (frames[0].image.read_bytes()[:5000], STREET_CAMERA)
    wrong_camera = (frames[0].image, Camera.from_fov(60, (500, 500)))
    results = list(
        client.detect_many([good, cut, good, (b"", STREET_CAMERA), good, wrong_camera] * 3)
    )
    assert all(isinstance(result, InputError) for result in results[1::2])
    assert {len(result) for result in results[::2]} == {len(client.detect(*good))}


@pytest.mark.parametrize(
    "camera",
    [
        b"",
        b"[1]",
        b"\xff",
        b'{"fx": 1}',
        b'{"fx": 1, "fy": 1, "cx": 1, "cy": 1, "pitch": []}',
        b'{"fx": "a", "fy": 1, "cx": 1, "cy": 1}',
    ],
)
def test_a_malformed_camera_is_the_callers_fault(server, camera):
    inputs = [
        InferInput("image", [1], "UINT8").set_data_from_numpy(np.zeros(1, np.uint8)),
        InferInput("camera", [1], "BYTES").set_data_from_numpy(np.array([camera], object)),
    ]
    with (
        InferenceServerClient(server.address) as triton,
        pytest.raises(InferenceServerException, match=r"INVALID_ARGUMENT.*camera"),
    ):
        triton.infer("monolift", inputs)


def test_a_missed_deadline_is_named(server, frames):
    with (
        Client(server.address, timeout=0.001) as hasty,
        pytest.raises(DeadlineError, match="no answer"),
    ):
        hasty.detect(frames[0].image, STREET_CAMERA)


def test_it_listens_on_loopback_only_and_keeps_its_controls(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    listening = [
        s.laddr.ip.removeprefix("::ffff:") for s in sockets if s.status == psutil.CONN_LISTEN
    ]
    assert listening == ["127.0.0.1"] * 2
    assert (
        b'nv_inference_request_success{model="monolift"'
        in urlopen(f"http://{server.metrics_address}/metrics").read()
    )
    with InferenceServerClient(server.address) as triton:
        key = re.search(r":(\w+)=(\w+)", " ".join(server.process.args).partition("restricted")[2])
        leaked = {f"triton-grpc-protocol-{key[1].lower()}": key[2]}
        for call in (
            triton.get_system_shared_memory_status,
            triton.get_log_settings,
            triton.get_trace_settings,
            partial(triton.unload_model, "monolift"),
        ):
            with pytest.raises(InferenceServerException, match="restricted"):
                call(headers=leaked)
    assert "--insecure" in error_line(run("serve", "--host", "0.0.0.0"))


def test_a_taken_port_is_one_line(server):
    assert "in use" in error_line(run("serve", "--grpc-port", server.address.split(":")[1]))


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_leaves_no_process(stop, frames, tmp_path):
    command = [*COMMAND, "serve", "--grpc-port", "0", "--metrics-port", "0"]
    command += ["--drain-seconds", "1"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            address, probes = re.search(
                r"gRPC at (\S+),.*http://(\S+)/", process.stdout.readline()
            ).groups()
            children = psutil.Process(process.pid).children(recursive=True)
            assert {"tritonserver"} < {child.name() for child in children}
            with Client(address, retry=False) as client, ThreadPoolExecutor(8) as pool:
                calls = [
                    pool.submit(client.detect, frames[0].image, STREET_CAMERA) for _ in range(8)
                ]
                calls[0].result()
                process.send_signal(stop)
                if stop != signal.SIGKILL:
                    eventually(lambda: probe(probes, "readyz") == 503)
                    assert probe(probes, "livez") == 200
                    assert all(len(call.result()) for call in calls), (
                        "accepted requests are answered"
                    )
                    assert process.wait(60) == 0
                    assert list(tmp_path.iterdir()) == []
        finally:
            process.kill()
    eventually(
        lambda: not any(c.is_running() and c.status() != psutil.STATUS_ZOMBIE for c in children)
    )
