"""Overload, deaths, updates and TLS, against the real tritonserver binary."""

import asyncio
import itertools
import shutil
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import psutil
import pytest
import trustme

from benchmarks.malformed import send_malformed
from monolift import (
    AsyncClient,
    Client,
    DeadlineError,
    InputError,
    OutageError,
    OverloadError,
    ServerError,
)
from monolift.core import wire
from monolift.core.description import DEFAULT_MODEL
from monolift.core.generated.street import STREET_CAMERA, generated_jpeg
from monolift.export.files import describe
from monolift.serving.launcher import serving
from monolift.serving.listening import Listening
from tests.helpers import error_line, eventually, free_port, probe, run

FRAMES = [(generated_jpeg(seed), STREET_CAMERA) for seed in range(100, 105)]


def outcome(client):
    try:
        client.detect(*FRAMES[0])
    except ServerError as error:
        return type(error)
    return "answered"


def flood(client, count=96):
    with client, ThreadPoolExecutor(count) as pool:
        return Counter(pool.map(outcome, [client] * count))


def test_excess_is_refused_as_overload_and_retries_get_it_through(server):
    assert set(flood(Client(server.address, retry=False))) == {"answered", OverloadError}
    assert flood(Client(server.address), 48) == {"answered": 48}


def test_work_whose_deadline_has_passed_is_dropped(server, client):
    """Dropped work takes no processor time."""
    (worker,) = psutil.Process(server.process.pid).children()

    def cost(timeout):
        before = sum(worker.cpu_times()[:2])
        outcomes = flood(Client(server.address, timeout, priority="batch", retry=False), 32)
        with Client(server.address, priority="batch") as last:
            last.detect(*FRAMES[0])
        return outcomes, sum(worker.cpu_times()[:2]) - before

    (late, dropped), (_, whole) = cost(0.1), cost(30)
    assert late[DeadlineError] > 16 and dropped < 0.6 * whole


def test_calls_go_round_a_dead_replica(server):
    with Client(f"127.0.0.1:{free_port()},{server.address}") as client:
        assert len(list(client.detect_many(FRAMES * 3))) == 15
    with Client(f"127.0.0.1:{free_port()}", timeout=0.5) as client:
        assert outcome(client) is OutageError


def test_asyncio_gives_the_same_results_in_order(server, client):
    async def stream():
        for frame in [*FRAMES, (b"", STREET_CAMERA)]:
            yield frame

    async def main():
        async with AsyncClient([f"127.0.0.1:{free_port()}", server.address]) as remote:
            return [result async for result in remote.detect_many(stream(), masks=True)]

    *scenes, bad = asyncio.run(main())
    assert isinstance(bad, InputError)
    for ours, theirs in zip(scenes, client.detect_many(FRAMES, masks=True), strict=True):
        np.testing.assert_array_equal(ours.panoptic.segment_map, theirs.panoptic.segment_map)


def test_another_wire_version_is_refused(client, monkeypatch):
    monkeypatch.setattr(wire, "VERSION", 2)
    with pytest.raises(ServerError, match="wire version 1 and this client 2"):
        client.detect(*FRAMES[0])
    monkeypatch.setattr(wire, "encode_request", lambda request: {"photo": np.zeros(1, np.uint8)})
    with pytest.raises(ServerError, match="does not speak wire version 2"):
        client.detect(*FRAMES[0])


def test_malformed_requests_are_the_callers_fault_and_harm_no_other(server):
    process = server.process.pid
    statuses = send_malformed(server.address, 300)
    assert set(statuses) <= {"INVALID_ARGUMENT", "OK", "good: OK"} and statuses["good: OK"] == 30
    assert server.process.pid == process


def test_no_frame_is_lost_to_a_death_and_a_hopeless_server_says_so(client):
    expected = [scene.score.tolist() for scene in client.detect_many(FRAMES)]
    regions = set()
    with serving() as server, Client(server.address, timeout=120) as remote:
        for index, scene in enumerate(remote.detect_many(FRAMES * 6)):
            assert scene.score.tolist() == expected[index % 5]
            if index in (5, 15):
                mapped = psutil.Process(server.process.pid).memory_maps()
                regions |= {Path(x.path) for x in mapped if x.path.startswith("/dev/shm/")}
            if index == 5:
                psutil.Process(server.process.pid).children()[0].kill()
            if index == 15:
                server.process.send_signal(signal.SIGKILL)
        assert index == 29
        eventually(lambda: probe(server.probe_address, "readyz") == 200)
        server.served.write_bytes(b"")
        server.process.kill()
        eventually(lambda: probe(server.probe_address, "livez") == 503)
        assert probe(server.probe_address, "readyz") == 503
    assert regions and not any(region.exists() for region in regions)


def test_updates_fail_no_request_and_broken_ones_are_refused(detector, tmp_path, capfd):
    shutil.copy(DEFAULT_MODEL, live := tmp_path / "live.onnx")
    model, names = onnx.load(DEFAULT_MODEL), []
    with serving(live) as server, Client(server.address, retry=False) as client:

        def called_until(condition):
            eventually(lambda: names.append(client.detect(*FRAMES[0]).model) or condition())

        live.write_bytes(DEFAULT_MODEL.read_bytes()[: 2**20])
        called_until(lambda: "not a Monolift model" in capfd.readouterr().err)
        describe(model, replace(detector.description, name="second"))
        onnx.save(model, live)
        called_until(lambda: names[-1] == "second")
        describe(model, replace(detector.description, name="third"))
        (bias,) = (x for x in model.graph.initializer if x.name == "head.predict.bias")
        bias.raw_data = np.full(bias.dims, np.nan, np.float32).tobytes()
        onnx.save(model, live)
        called_until(lambda: "NaN" in capfd.readouterr().err)
        time.sleep(0.5)
        called_until(lambda: True)
    assert [name for name, _ in itertools.groupby(names)] == [detector.description.name, "second"]


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    folder, ours, theirs = tmp_path_factory.mktemp("tls"), trustme.CA(), trustme.CA()
    ours.cert_pem.write_to_path(folder / "ca")
    theirs.cert_pem.write_to_path(folder / "other-ca")
    for name, authority in (("server", ours), ("vehicle", ours), ("stranger", theirs)):
        identity = authority.issue_cert("127.0.0.1")
        identity.cert_chain_pems[0].write_to_path(folder / name)
        identity.private_key_pem.write_to_path(folder / f"{name}.key")
    return folder


@pytest.mark.parametrize("is_mutual", [False, True])
def test_tls_admits_only_those_it_should(pem, frames, is_mutual):
    def tried(ca=None, identity=None):
        files = (ca, identity, identity and f"{identity}.key")
        options = dict(
            zip(("tls_ca", "tls_cert", "tls_key"), (x and pem / x for x in files), strict=True)
        )
        with Client(server.address, retry=False, **options) as client:
            return outcome(client) == "answered"

    identity = {"tls_cert": pem / "server", "tls_key": pem / "server.key"}
    with serving(
        listening=Listening(**identity, tls_client_ca=pem / "ca" if is_mutual else None)
    ) as server:
        assert tried("ca", "vehicle") and not tried() and not tried("other-ca", "vehicle")
        assert tried("ca") == tried("ca", "stranger") == (not is_mutual)
        options = (
            "--tls-ca",
            pem / "ca",
            "--tls-cert",
            pem / "vehicle",
            "--tls-key",
            pem / "vehicle.key",
        )
        run("detect", frames[0].image, "--server", server.address, *options, check=True)


def test_a_wrong_key_is_one_line(pem):
    assert "KEY_VALUES_MISMATCH" in error_line(
        run("serve", "--tls-cert", pem / "server", "--tls-key", pem / "vehicle.key")
    )
    assert "needs its key" in error_line(run("serve", "--tls-cert", pem / "server"))
