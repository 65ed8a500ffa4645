"""With the real promtool and Prometheus."""

import json
import re
import subprocess
import time
from bisect import bisect_left
from contextlib import ExitStack, suppress
from urllib.parse import urlencode
from urllib.request import urlopen

import yaml

from k8s import dashboards
from monolift.core.latency import SECONDS
from tests.helpers import COMMAND, ROOT, eventually, free_port, program, run, running

CONFIG = ROOT / "k8s/monitoring/config"
# From the table in Triton's docs/user_guide/metrics.md.
GPU_METRICS = {"nv_gpu_utilization", "nv_gpu_memory_used_bytes", "nv_gpu_memory_total_bytes"}


def queries():
    boards = (json.loads(path.read_text()) for path in dashboards.FOLDER.iterdir())
    return {
        (panel["title"], target.get("legendFormat")): target["expr"]
        for board in boards
        for panel in board["panels"]
        for target in panel["targets"]
    }


def alerts():
    return yaml.safe_load((CONFIG / "alerts.yml").read_text())["groups"][0]["rules"]


def test_the_dashboards_are_those_that_the_code_writes():
    assert {path: path.read_text() for path in dashboards.FOLDER.iterdir()} == dashboards.files()


def test_each_alert_fires_clears_and_has_a_line_in_the_runbook():
    cases = ROOT / "tests/k8s/alerts.yml"
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    for alert in alerts():
        assert cases.read_text().count(f"alertname: {alert['alert']}") == 3
        assert f"| `{alert['alert']}` |" in (ROOT / "docs/monitoring.md").read_text()


def test_gpu_panels_use_tritons_documented_names():
    assert set(re.findall(r"nv_gpu\w+", " ".join(queries().values()))) == GPU_METRICS


def test_every_query_has_data_under_load_and_p99_agrees_with_bench(server, streets, tmp_path):
    address, job = (f"127.0.0.1:{free_port()}" for _ in range(2))
    config = yaml.safe_load((CONFIG / "prometheus-compose.yml").read_text())
    config["global"]["scrape_interval"], config["rule_files"] = (
        "250ms",
        [str(CONFIG / "alerts.yml")],
    )
    config["scrape_configs"][0]["static_configs"][0]["targets"] = [server.metrics_address, job]
    (tmp_path / "prometheus.yml").write_text(yaml.safe_dump(config))

    def values(query):
        window = f"{round(time.time() - started) + 2}s"
        query = re.sub(r"\$__\w+", window, query)
        with urlopen(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as reply:
            series = json.load(reply)["data"]["result"]
        return [float(each["value"][1]) for each in series if each["value"][1] != "NaN"]

    def has_scraped():
        with suppress(OSError):
            return values("monolift_ready") == [1]

    started, command = time.time(), [program("prometheus"), f"--web.listen-address={address}"]
    command += ["--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    with running(command, cwd=tmp_path), ExitStack() as stack:
        eventually(has_scraped)
        bench = run(
            "bench", "--server", server.address, "--seconds", 5, "--concurrency", 4, "--json"
        )
        (tmp_path / "many.csv").write_text(
            "frame,image\n"
            + "".join(f"{n},{streets}/training/image_2/000100.jpg\n" for n in range(5000))
        )
        score = ["score", "many.csv", "--out=out", f"--server={server.address}", f"--metrics={job}"]
        stack.enter_context(running([*COMMAND, *score], cwd=tmp_path))
        eventually(lambda: any(values("rate(monolift_job_frames_total[$__range])")))
        time.sleep(1)
        asked = queries()
        empty = {title for (title, _), query in asked.items() if not values(query)}
        assert empty == {"GPU use", "GPU memory"}
        for name in set(
            re.findall(r"monolift_\w+(?:\{.*?\})?", " ".join(x["expr"] for x in alerts()))
        ):
            assert values(name), name
        (shown,) = values(asked["Live requests, in the server", "p99"])
    measured = json.loads(bench.stdout)["p99_ms"] / 1000
    assert abs(bisect_left(SECONDS, shown) - bisect_left(SECONDS, measured)) <= 1
