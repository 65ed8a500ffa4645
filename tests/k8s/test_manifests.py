"""With the real kustomize, kube-apiserver, etcd and Compose."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from functools import cache
from urllib.request import urlopen

import pyarrow.parquet
import pytest
import typer.main
import yaml

from monolift import Client, ServerError
from monolift.core.generated.street import STREET_CAMERA
from monolift.main import app
from tests.helpers import ROOT, eventually, free_port, probe, program, running

FOLDERS = ("cpu", "gpu", "adapter", "job")


@cache
def built(folder):
    text = subprocess.check_output([program("kustomize"), "build", ROOT / "k8s" / folder])
    return list(yaml.safe_load_all(text))


def pod_of(folder, name):
    workloads = (x for x in built(folder) if x["kind"] in ("Deployment", "Job"))
    return next(x for x in workloads if x["metadata"]["name"] == name)["spec"]["template"]["spec"]


@pytest.fixture(scope="module")
def kubectl(certificates, tmp_path_factory):
    folder, (store, peer, port) = tmp_path_factory.mktemp("cluster"), (free_port() for _ in "123")
    (folder / "tokens.csv").write_text("secret,operator,1,system:masters\n")
    etcd = [program("etcd"), f"--listen-peer-urls=http://127.0.0.1:{peer}"]
    etcd += [f"--{x}-client-urls=http://127.0.0.1:{store}" for x in ("listen", "advertise")]
    key, certificate = certificates / "server.key", certificates / "server.crt"
    options = {
        "etcd-servers": f"http://127.0.0.1:{store}",
        "bind-address": "127.0.0.1",
        "advertise-address": "127.0.0.1",
        "endpoint-reconciler-type": "none",
        "secure-port": port,
        "tls-cert-file": certificate,
        "tls-private-key-file": key,
        "token-auth-file": "tokens.csv",
        "service-account-issuer": "https://localhost",
        "service-account-key-file": key,
        "service-account-signing-key-file": key,
        "service-cluster-ip-range": "10.0.0.0/24",
        "disable-admission-plugins": "ServiceAccount",  # No controller runs to make them.
    }
    server = [program("kube-apiserver"), *(f"--{name}={x}" for name, x in options.items())]
    command = [program("kubectl"), f"--server=https://localhost:{port}", "--token=secret"]
    command += [f"--certificate-authority={certificates}/ca.crt", f"--cache-dir={folder}"]

    def call(*arguments, documents=()):
        text = yaml.safe_dump_all(documents)
        return subprocess.run([*command, *arguments], input=text, capture_output=True, text=True)

    with running(etcd, cwd=folder), running(server, cwd=folder):
        eventually(lambda: call("get", "--raw=/readyz").returncode == 0)
        call("apply", "-f", ROOT / "k8s/base/namespace.yaml").check_returncode()
        yield call


@pytest.mark.parametrize("folder", FOLDERS)
def test_the_api_server_accepts_it_and_its_pods_as_restricted(kubectl, folder):
    def dry_run(documents):
        strict = ("--dry-run=server", "--validate=strict", "--warnings-as-errors")
        return kubectl("apply", *strict, "-f", "-", documents=documents)

    # The level is enforced on pods only. Of a workload, it merely warns.
    pods = [
        {"apiVersion": "v1", "kind": "Pod", "metadata": x["metadata"], "spec": pod_of(folder, name)}
        for x in built(folder)
        if x["kind"] in ("Deployment", "Job") and (name := x["metadata"]["name"])
    ]
    result = dry_run([*built(folder), *pods])
    assert pods and (result.returncode, result.stderr) == (0, "")
    privileged = pods[0] | {"spec": pods[0]["spec"] | {"hostPID": True}}
    assert "violates PodSecurity" in dry_run([privileged]).stderr


def test_the_gpu_overlays_commands_parse_and_share_their_engines():
    pod, commands = pod_of("gpu", "monolift"), typer.main.get_command(app).commands
    build, serve = (
        commands[name].make_context(name, [x.replace("$(CORES)", "8") for x in options]).params
        for name, *options in (pod[kind][0]["args"] for kind in ("initContainers", "containers"))
    )
    assert (build["engines"], build["out"]) == (serve["precision"], serve["engine_cache"])
    assert serve["device"] == "gpu"
    rules = yaml.safe_load((ROOT / "k8s/adapter/rules.yml").read_text())["rules"]
    (scaler,) = (x for x in built("gpu") if x["kind"] == "HorizontalPodAutoscaler")
    assert scaler["spec"]["metrics"][0]["pods"]["metric"]["name"] == rules[0]["name"]["as"]


def test_compose_is_valid_private_and_mounts_files_that_exist():
    command = [
        program("docker-compose"),
        "-f",
        ROOT / "k8s/compose.yaml",
        "config",
        "--format=json",
    ]
    text = subprocess.check_output(command, env=os.environ | {"GRAFANA_PASSWORD": "x"})
    services = json.loads(text)["services"].values()
    assert {port["host_ip"] for service in services for port in service["ports"]} == {"127.0.0.1"}
    mounts = [x for service in services for x in service.get("volumes", []) if x["type"] == "bind"]
    assert len(mounts) == 5 and all(os.path.exists(mount["source"]) for mount in mounts)


def install(dockerfile, folder):
    """Runs the step that installs Monolift, on what .dockerignore lets through."""
    text = (ROOT / "k8s" / dockerfile).read_text().replace("\\\n", "")
    (step,) = re.findall(r"RUN --mount=target=/source (.*)", text)
    step = step.replace("/tmp/source", "./copy").replace("/source", "context")
    # Only to save time.
    step = step.replace("--no-cache-dir", "--no-compile --quiet")
    path = os.pathsep.join([str(folder / "venv/bin"), os.defpath])
    subprocess.run(["sh", "-ec", step], cwd=folder, env=os.environ | {"PATH": path}, check=True)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    (folder / "context").mkdir()
    for name in re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE):
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / "context" / name)
    subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
    install("cpu.Dockerfile", folder)
    return folder


def test_the_cpu_image_runs_the_manifests_commands_and_probes(image, certificates, streets):
    ports = {name: free_port() for name in ("8001", "8002", "8003")}
    values = {"$(CORES)": 2, "0.0.0.0": "127.0.0.1", "monolift.monolift.svc": "localhost"}
    values |= {"$(INPUT)": streets, "$(OUT)": image / "out", "seconds=10": "seconds=1"}

    def command(container, identity, replacements):
        line = " ".join(container["args"]).replace("/tls/tls", f"/tls/{identity}")
        replacements = values | {"/tls/": f"{certificates}/"} | replacements
        line = re.sub(
            "|".join(map(re.escape, replacements)), lambda x: str(replacements[x[0]]), line
        )
        return [image / "venv/bin/monolift", *line.split()]

    def status(kind):
        check = server[f"{kind}Probe"]["httpGet"]
        (port,) = (x["containerPort"] for x in server["ports"] if x["name"] == check["port"])
        try:
            return probe(f"127.0.0.1:{ports[str(port)]}", check["path"][1:])
        except ConnectionError:
            return None

    (server,), (job,) = (
        pod_of(*x)["containers"] for x in (("cpu", "monolift"), ("job", "monolift-score"))
    )
    with running(command(server, "server", ports), cwd=image) as process:
        eventually(lambda: status("startup") == 200)
        assert status("readiness") == status("liveness") == 200
        subprocess.run(command(job, "caller", ports | {"8002": free_port()}), cwd=image, check=True)
        assert pyarrow.parquet.read_table(image / "out").num_rows == 40
        page = urlopen(f"http://127.0.0.1:{ports['8002']}/metrics").read().decode()
        assert 'monolift_queue_seconds_count{priority="batch"} 4' in page
        stranger = Client(f"localhost:{ports['8001']}", retry=False, tls_ca=certificates / "ca.crt")
        with stranger, pytest.raises(ServerError):
            stranger.detect(streets / "training/image_2/000100.jpg", STREET_CAMERA)
        process.send_signal(signal.SIGTERM)
        eventually(lambda: status("readiness") == 503)
        assert status("liveness") == 200 and process.wait(40) == 0


def test_the_gpu_images_install_makes_graphs_without_torch(image):
    """TensorRT itself, several gigabytes, is left out."""
    install("gpu.Dockerfile", image)
    code = (
        "import importlib.util, monolift.export.engines as e, monolift.core.description as d;"
        "assert not importlib.util.find_spec('torch');"
        "print(len(e.FOR_TENSORRT['tensorrt-fp16'](e.load(d.DEFAULT_MODEL)[0]).graph.node))"
    )
    assert int(subprocess.check_output([image / "venv/bin/python", "-c", code], cwd=image)) > 100
