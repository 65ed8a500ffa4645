"""Runs Triton on a generated repository, restarts it when it fails, and takes it down again."""

import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn

from monolift.core.description import DEFAULT_MODEL
from monolift.core.errors import ServerError
from monolift.serving import probes, updates
from monolift.serving.listening import Listening
from monolift.serving.pulse import last_beat
from monolift.serving.repository import write_repository
from monolift.serving.runtime import Runtime
from monolift.serving.triton_process import DRAIN_SECONDS, TritonProcess
from monolift.serving.triton_wheel import TritonWheel

# Waits are counted in ticks, so that a suspended machine does not look like a hung server.
_TICK_SECONDS = 0.1
_START_TICKS, _SILENT_TICKS = 1800, 100
# It gives up after this many runs in a row that were each ready for less than this long.
_MOST_FAILURES, _STEADY_TICKS = 4, 100
# Long enough for a liveness probe to see it. Then a plain service manager gets its exit.
_BROKEN_SECONDS = 60


class Server:
    """
    Attributes:
        is_ready: Whether requests are answered now.
        is_live: False once restarting has not helped.
    """

    def __init__(
        self, listening: Listening, served: Path, command: list[str], environment: dict[str, str]
    ) -> None:
        self.listening, self.model, self.is_ready, self.is_live = listening, "", False, True
        self.address, self.metrics_address, self.probe_address = (
            f"{listening.host}:{port}"
            for port in (listening.grpc_port, listening.metrics_port, listening.probe_port)
        )
        self.served, self._start = served, lambda: TritonProcess(command, environment)
        self.is_draining, self.stop, self.started = False, threading.Event(), Future[None]()

    def wait(self) -> NoReturn:
        while self.is_live:
            time.sleep(_TICK_SECONDS)
        time.sleep(_BROKEN_SECONDS)
        raise ServerError("Triton keeps failing. See its log above.")

    def supervise(self) -> None:
        failures = 0
        try:
            while not self.stop.is_set():
                if (cause := self._run()) is None:
                    return
                if not self.started.done():
                    raise ServerError(f"Triton {cause}. See its log above.")
                failures = 1 if self._ticks_ready > _STEADY_TICKS else failures + 1
                if failures == _MOST_FAILURES:
                    raise ServerError(f"Triton {cause}, and restarting it has not helped.")
                print(f"Triton {cause}. Restarting it.", file=sys.stderr)
        except (ServerError, OSError) as error:
            if self.started.done():
                print(error, file=sys.stderr)
            else:
                self.started.set_exception(error)
        finally:
            self.is_live = self.stop.is_set()

    def _run(self) -> str | None:
        """One Triton, until it fails, which is returned, or until it is stopped."""
        triton = self._start()
        self.process, self._ticks_ready, earlier, silent = triton.process, 0, None, 0
        try:
            while not self.stop.wait(_TICK_SECONDS):
                self._ticks_ready += self.is_ready
                beat = last_beat(self.served.parent)
                if triton.process.poll() is not None:
                    return f"stopped with status {triton.process.returncode}"
                if self.is_ready and beat is None:
                    return "lost its Python worker"
                earlier, silent = beat, silent + 1 if beat == earlier or not self.is_ready else 0
                if silent > (_SILENT_TICKS if self.is_ready else _START_TICKS):
                    return "hung"
                if beat is not None:
                    self._note_model(beat[1])
                    if not self.is_ready and self._is_listening():
                        self.is_ready, silent = True, 0
                        if not self.started.done():
                            self.started.set_result(None)
            triton.drain()
            return None
        finally:
            self.is_ready = False
            triton.kill()

    def _note_model(self, name: str) -> None:
        if self.model not in ("", name):
            print(f"Now serving {name}.", file=sys.stderr)
        self.model = name

    def _is_listening(self) -> bool:
        host = self.listening.host.replace("0.0.0.0", "127.0.0.1")
        with socket.socket() as grpc, socket.socket() as metrics:
            ports = ((grpc, self.listening.grpc_port), (metrics, self.listening.metrics_port))
            return not any(probe.connect_ex((host, port)) for probe, port in ports)


@contextmanager
def serving(
    model: Path | None = None, listening: Listening | None = None, drain_seconds: float = 0
) -> Iterator[Server]:
    """A warmed-up server for the length of the block. It follows changes to the file `model`.

    Args:
        drain_seconds: At the end, how long it stays open but unready, for balancers to notice.
    """
    wheel, listening = TritonWheel(), (listening or Listening()).claimed()
    source = model or DEFAULT_MODEL
    first = updates.signature(source)
    Runtime(source)  # Its error is clearer than Triton's.
    with tempfile.TemporaryDirectory(prefix="monolift-") as folder:
        repository, backends = Path(folder, "models"), Path(folder, "backends")
        served = write_repository(repository, source)
        wheel.write_backends(backends)
        options = listening.triton_options() | {
            "model-repository": repository,
            "backend-directory": backends,
            "allow-gpu-metrics": "false",
            "pinned-memory-pool-byte-size": 0,
            "exit-timeout-secs": DRAIN_SECONDS,
            "log-info": "false",
            "log-warning": "false",
        }
        command = [str(wheel.binary), "--disable-auto-complete-config"]
        command += [f"--{option}={value}" for option, value in options.items()]
        server = Server(listening, served, command, wheel.environment())
        checks = {
            "/livez": lambda: server.is_live,
            "/readyz": lambda: server.is_ready and not server.is_draining,
        }
        supervisor = threading.Thread(target=server.supervise, daemon=True)
        with probes.answering(listening.host, listening.probe_port, checks):
            supervisor.start()
            try:
                server.started.result()
                if model is not None:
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
