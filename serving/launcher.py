"""Starts Triton on a generated repository, and takes every process of it down again."""

import ctypes
import ipaddress
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NoReturn

from tritonclient.grpc import InferenceServerClient, InferenceServerException

from monolift.core import wire
from monolift.core.description import DEFAULT_MODEL
from monolift.core.errors import InputError, ServerError
from monolift.serving.repository import write_repository
from monolift.serving.runtime import Runtime
from monolift.serving.triton_wheel import TritonWheel

_START_SECONDS, _DRAIN_SECONDS = 180, 20
_PR_SET_PDEATHSIG = 1
# Logged as an error on every machine without a GPU, and at every orderly stop.
_HARMLESS = (b"CudaDriverHelper has not been initialized", b"Signal (15) received")


@dataclass(frozen=True)
class Server:
    address: str
    metrics_address: str
    model: str
    process: "subprocess.Popen[bytes]"

    def wait(self) -> NoReturn:
        raise ServerError(f"Triton stopped with status {self.process.wait()}. See its log above.")


@contextmanager
def serving(
    model: Path | None = None,
    host: str = "127.0.0.1",
    grpc_port: int = 0,
    metrics_port: int = 0,
    insecure: bool = False,
) -> Iterator[Server]:
    """A warmed-up server for the length of the block. Port 0 takes any free one."""
    wheel, model = TritonWheel(), model or DEFAULT_MODEL
    host, grpc_port, metrics_port = _claim(host, grpc_port, metrics_port, insecure)
    name = Runtime(model).description.name
    with tempfile.TemporaryDirectory(prefix="monolift-") as folder:
        repository, backends = Path(folder, "models"), Path(folder, "backends")
        write_repository(repository, model)
        wheel.write_backends(backends)
        options = {
            "model-repository": repository,
            "backend-directory": backends,
            "grpc-address": host,
            "grpc-port": grpc_port,
            "metrics-address": host,
            "metrics-port": metrics_port,
            "allow-http": "false",
            "allow-gpu-metrics": "false",
            "pinned-memory-pool-byte-size": 0,
            # These let a caller read or write the server's memory and files. No one has the key.
            "grpc-restricted-protocol": f"shared-memory,trace,logging:key={secrets.token_hex(16)}",
            "exit-timeout-secs": _DRAIN_SECONDS,
            "log-info": "false",
            "log-warning": "false",
        }
        command = [str(wheel.binary), "--disable-auto-complete-config"]
        command += [f"--{option}={value}" for option, value in options.items()]
        with _process_group(command, wheel.environment()) as process:
            server = Server(f"{host}:{grpc_port}", f"{host}:{metrics_port}", name, process)
            _wait_until_ready(server)
            yield server


def _claim(host: str, grpc_port: int, metrics_port: int, insecure: bool) -> tuple[str, int, int]:
    """The host as an IPv4 address, and two ports that are free on it."""
    try:
        address = socket.gethostbyname(host)
        if not (insecure or ipaddress.ip_address(address).is_loopback):
            raise InputError(
                f"On {host}, other machines could call the server, with no TLS and no login. "
                "Add --insecure if you trust the network."
            )
        with (
            socket.create_server((address, grpc_port)) as grpc,
            socket.create_server((address, metrics_port)) as metrics,
        ):
            return address, grpc.getsockname()[1], metrics.getsockname()[1]
    except OSError as error:
        raise ServerError(
            f"Cannot listen on {host}: {error.strerror}. "
            "Change --host, --grpc-port or --metrics-port."
        ) from None


@contextmanager
def _process_group(
    command: list[str], environment: dict[str, str]
) -> Iterator["subprocess.Popen[bytes]"]:
    prctl = ctypes.CDLL(None).prctl
    process = subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # Ctrl-C must reach only this process: a stub that gets it drops the requests it holds.
        start_new_session=True,
        # If this process is killed outright, the kernel still tells Triton to stop.
        preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),
    )
    relay = threading.Thread(target=_relay, args=[process.stdout], daemon=True)
    relay.start()
    try:
        yield process
    finally:
        try:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(_DRAIN_SECONDS + 5)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            relay.join()


def _relay(log: IO[bytes]) -> None:
    with log:
        for line in log:
            if not any(notice in line for notice in _HARMLESS):
                sys.stderr.write(line.decode(errors="replace"))


def _wait_until_ready(server: Server) -> None:
    deadline = time.monotonic() + _START_SECONDS
    # By default gRPC waits ever longer between tries, and would send them through a proxy.
    channel = [("grpc.initial_reconnect_backoff_ms", 100), ("grpc.max_reconnect_backoff_ms", 100)]
    with InferenceServerClient(
        server.address, channel_args=[*channel, ("grpc.enable_http_proxy", 0)]
    ) as probe:
        while time.monotonic() < deadline:
            if server.process.poll() is not None:
                server.wait()
            with suppress(InferenceServerException):
                if probe.is_model_ready(wire.MODEL_NAME, client_timeout=1):
                    return
            time.sleep(0.05)
    raise ServerError(f"Triton was not ready after {_START_SECONDS} s. See its log above.")
