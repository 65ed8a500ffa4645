"""Runs Triton on a generated repository, with its probes and metrics, and takes it down again."""

import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from monolift.core.description import DEFAULT_MODEL
from monolift.core.engines import Engines
from monolift.serving import pages, updates
from monolift.serving.listening import Listening
from monolift.serving.repository import write_repository
from monolift.serving.runtime import Runtime, usable_cores
from monolift.serving.server_metrics import ServerMetrics
from monolift.serving.supervisor import Server
from monolift.serving.triton_install import TritonInstall
from monolift.serving.triton_process import EXIT_SECONDS, TritonProcess

_MOST_WORKERS_UNASKED = 16


@contextmanager
def serving(
    model: Path | None = None,
    listening: Listening | None = None,
    drain_seconds: float = 0,
    engines: Engines | None = None,
    cores: int | None = None,
) -> Iterator[Server]:
    """A warmed-up server for the length of the block. On a CPU it follows changes to `model`.

    Args:
        drain_seconds: At the end, how long it stays open but unready, for balancers to notice.
        engines: Built from `model`. With them, each core gets a worker that decodes and finishes.
    """
    install, listening = TritonInstall(), (listening or Listening()).claimed()
    source = model or DEFAULT_MODEL
    first = updates.signature(source)
    Runtime(source)  # Its error is clearer than Triton's.
    workers = cores or min(usable_cores(), _MOST_WORKERS_UNASKED) if engines else 1
    with tempfile.TemporaryDirectory(prefix="monolift-") as folder:
        served = write_repository(Path(folder, "models"), source, engines, workers, cores)
        metrics = ServerMetrics(Path(folder, "metrics"), listening.triton_metrics_port)
        options = listening.triton_options() | {
            "model-repository": Path(folder, "models"),
            "backend-directory": install.backends(Path(folder, "backends")),
            "exit-timeout-secs": EXIT_SECONDS,
            "log-info": "false",
            "log-warning": "false",
        }
        if not engines:
            options |= {"allow-gpu-metrics": "false", "pinned-memory-pool-byte-size": 0}
        command = [str(install.binary), "--disable-auto-complete-config"]
        command += [f"--{option}={value}" for option, value in options.items()]
        start = partial(TritonProcess, command, install.environment() | metrics.environment)
        runtime = engines.runtime if engines else "OpenVINO"
        server = Server(listening, served, start, workers, runtime, metrics)
        probes = {
            "/livez": lambda: server.is_live,
            "/readyz": lambda: server.is_ready and not server.is_draining,
        }
        supervisor = threading.Thread(target=server.supervise, daemon=True)
        with (
            pages.answering(listening.host, listening.probe_port, probes),
            pages.answering(listening.host, listening.metrics_port, {"/metrics": metrics.page}),
        ):
            supervisor.start()
            try:
                server.started.result()
                if model is not None and not engines:
                    watched = (source, served, first, server.stop)
                    threading.Thread(target=updates.watch, args=watched, daemon=True).start()
                yield server
            finally:
                try:
                    server.is_draining = True
                    time.sleep(drain_seconds if server.is_ready else 0)
                finally:
                    server.stop.set()
                    supervisor.join()
