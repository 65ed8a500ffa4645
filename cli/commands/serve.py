import signal
import sys
from contextlib import suppress
from enum import Enum
from pathlib import Path
from typing import Annotated

from typer import Option

from monolift.commands.engines import Precision, built_here
from monolift.core.errors import ServerError


class Device(str, Enum):
    AUTO = "auto"
    CPU = "cpu"
    GPU = "gpu"


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    grpc_port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    metrics_port: Annotated[int, Option(min=0, max=65535, help="For Prometheus.")] = 8002,
    probe_port: Annotated[
        int, Option(min=0, max=65535, help="For /livez and /readyz.", show_default="any free one")
    ] = 0,
    model: Annotated[
        Path | None, Option(help="An ONNX model. On a CPU, a new file there goes live.")
    ] = None,
    tls_cert: Annotated[Path | None, Option(help="The server's certificate chain, as PEM.")] = None,
    tls_key: Annotated[Path | None, Option(help="Its private key.")] = None,
    tls_client_ca: Annotated[
        Path | None, Option(help="Admit only callers whose certificate this authority signed.")
    ] = None,
    insecure: Annotated[
        bool, Option("--insecure", help="Allow a host beyond loopback without TLS.")
    ] = False,
    drain_seconds: Annotated[
        float, Option(min=0, help="When stopping, stay open but unready for this long.")
    ] = 0,
    device: Annotated[Device, Option(help="auto takes the GPU if it can.")] = Device.AUTO,
    precision: Annotated[Precision, Option(help="Of the GPU's engines.")] = Precision.FP16,
    engine_cache: Annotated[Path, Option(metavar="DIR", help="Where they are kept.")] = Path(
        "~/.cache/monolift/engines"
    ),
    cores: Annotated[
        int | None, Option(min=1, max=256, help="How many to use.", show_default="all")
    ] = None,
) -> None:
    """Serve the model with NVIDIA Triton until stopped."""
    from monolift.serving.triton_install import TritonInstall

    TritonInstall()  # First, since what follows does not even import on Windows.
    from monolift.serving import gpu
    from monolift.serving.launcher import serving
    from monolift.serving.listening import Listening

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    ports, tls = (grpc_port, metrics_port, probe_port), (tls_cert, tls_key, tls_client_ca)
    listening, engines = Listening(host, *ports, *tls, insecure).claimed(), None
    if device is not Device.CPU:
        if (obstacle := gpu.obstacle()) is None:
            engines = built_here(model, precision, engine_cache.expanduser())
        elif device is Device.GPU:
            raise ServerError(f"Cannot serve on a GPU: {obstacle}. Mend that, or use --device cpu.")
        elif gpu.first_gpu():
            print(f"Not using the GPU: {obstacle}.", file=sys.stderr)
    with (
        suppress(KeyboardInterrupt),
        serving(model, listening, drain_seconds, engines, cores) as server,
    ):
        print(
            f"Ready: {server.model} on {server.runtime}, gRPC at {server.address}, "
            f"metrics at http://{server.metrics_address}/metrics, "
            f"probes at http://{server.probe_address}/readyz",
            flush=True,
        )
        server.wait()
