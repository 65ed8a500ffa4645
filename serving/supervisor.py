"""Keeps one Triton running: opens it once its workers are checked, and restarts it if it fails."""

import socket
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from typing import NoReturn

from monolift.core.errors import ServerError
from monolift.serving.listening import Listening
from monolift.serving.pulse import Beat, Step, give_order, last_beat
from monolift.serving.server_metrics import ServerMetrics
from monolift.serving.triton_process import DRAIN_SECONDS, TritonProcess

# Waits are counted in ticks, so that a suspended machine does not look like a hung server.
_TICK_SECONDS = 0.1
_START_TICKS, _SILENT_TICKS = 3000, 100
# It gives up after this many runs in a row that were each ready for less than this long.
_MOST_FAILURES, _STEADY_TICKS = 4, 100
# Long enough for a liveness probe to see it. Then a plain service manager gets its exit.
_BROKEN_SECONDS = 60


class _FailedError(Exception):
    """What became of Triton."""


class Server:
    """
    Attributes:
        is_ready: Whether requests are answered now.
        is_live: False once restarting has not helped.
    """

    def __init__(
        self,
        listening: Listening,
        served: Path,
        start: Callable[[], TritonProcess],
        workers: int,
        runtime: str,
        metrics: ServerMetrics,
    ) -> None:
        self.listening, self.model, self.is_ready, self.is_live = listening, "", False, True
        self.address, self.metrics_address, self.probe_address = (
            f"{listening.host}:{port}"
            for port in (listening.grpc_port, listening.metrics_port, listening.probe_port)
        )
        self.served, self._start, self._workers = served, start, workers
        self.runtime, self._metrics = runtime, metrics
        self.is_draining, self.stop, self.started = False, threading.Event(), Future[None]()
        metrics.ready.set_function(lambda: self.is_ready)

    def wait(self) -> NoReturn:
        while self.is_live:
            time.sleep(_TICK_SECONDS)
        time.sleep(_BROKEN_SECONDS)
        raise ServerError("Triton keeps failing. See its log above.")

    def supervise(self) -> None:
        failures = 0
        try:
            while not self.stop.is_set():
                try:
                    self._run()
                except _FailedError as cause:
                    if not self.started.done():
                        raise ServerError(f"Triton {cause}. See its log above.") from None
                    failures = 1 if self._ticks_ready > _STEADY_TICKS else failures + 1
                    if failures == _MOST_FAILURES:
                        raise ServerError(
                            f"Triton {cause}, and restarting it has not helped."
                        ) from None
                    print(f"Triton {cause}. Restarting it.", file=sys.stderr)
                    self._metrics.restarts.inc()
        except (ServerError, OSError) as error:
            if self.started.done():
                print(error, file=sys.stderr)
            else:
                self.started.set_exception(error)
        finally:
            self.is_live = self.stop.is_set()

    def _run(self) -> None:
        """One Triton, until it fails or is stopped."""
        give_order(self.served.parent, "load")
        triton = self._start()
        self.process, self._ticks_ready = triton.process, 0
        try:
            steps: tuple[Step, ...] = ("load", "check", "open")
            if all(self._carry_out(step) for step in steps):
                self.is_ready = True
                if not self.started.done():
                    self.started.set_result(None)
                self._watch()
                self._close()
            triton.drain()
        finally:
            self.is_ready = False
            triton.kill()

    def _carry_out(self, step: Step) -> bool:
        """False if the server is stopped first."""
        give_order(self.served.parent, step)
        for _ in range(_START_TICKS):
            beats = self._beats(may_be_loading=step == "load")
            if [beat.done for beat in beats] == [step] * self._workers and self._is_listening():
                return True
            if self.stop.wait(_TICK_SECONDS):
                return False
        raise _FailedError("hung")

    def _watch(self) -> None:
        earlier, silent = self._beats(), [0] * self._workers
        while not self.stop.wait(_TICK_SECONDS):
            self._ticks_ready, beats = self._ticks_ready + 1, self._beats()
            silent = [(x + 1) * (a == b) for x, a, b in zip(silent, earlier, beats, strict=True)]
            if max(silent) > _SILENT_TICKS:
                raise _FailedError("hung")
            earlier = beats

    def _close(self) -> None:
        """Once Triton is told to stop, it fails the workers' calls to engines. So they go first."""
        give_order(self.served.parent, "close")
        for _ in range(round(DRAIN_SECONDS / _TICK_SECONDS)):
            beats = (last_beat(self.served.parent, worker) for worker in range(self._workers))
            if all(beat is None or beat.done == "close" for beat in beats):
                return
            time.sleep(_TICK_SECONDS)

    def _beats(self, may_be_loading: bool = False) -> list[Beat]:
        found = (last_beat(self.served.parent, worker) for worker in range(self._workers))
        beats = [beat for beat in found if beat]
        if self.process.poll() is not None:
            raise _FailedError(f"stopped with status {self.process.returncode}")
        if len(beats) < self._workers and not may_be_loading:
            raise _FailedError("lost its Python worker")
        for beat in beats:
            if beat.refusal:
                raise ServerError(beat.refusal)
            if beat.model != self.model:
                if self.model:
                    print(f"Now serving {beat.model}.", file=sys.stderr)
                self.model = beat.model
                self._metrics.model.info({"model": self.model, "runtime": self.runtime})
        return beats

    def _is_listening(self) -> bool:
        """Triton opens its ports only when all its models are loaded."""
        host = self.listening.host.replace("0.0.0.0", "127.0.0.1")
        with socket.socket() as grpc, socket.socket() as metrics:
            return not (
                grpc.connect_ex((host, self.listening.grpc_port))
                or metrics.connect_ex(("127.0.0.1", self._metrics.triton_port))
            )
