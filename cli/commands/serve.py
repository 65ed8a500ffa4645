import signal
from contextlib import suppress
from typing import Annotated

from typer import Option

from monolift.commands.shared import Model


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    grpc_port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    metrics_port: Annotated[int, Option(min=0, max=65535, help="For Prometheus.")] = 8002,
    model: Model = None,
    insecure: Annotated[bool, Option("--insecure", help="Allow a host beyond loopback.")] = False,
) -> None:
    """Serve the model with NVIDIA Triton until stopped."""
    from monolift.serving.launcher import serving

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    with (
        suppress(KeyboardInterrupt),
        serving(model, host, grpc_port, metrics_port, insecure) as server,
    ):
        print(
            f"Ready: {server.model} on OpenVINO, gRPC at {server.address}, "
            f"metrics at http://{server.metrics_address}/metrics",
            flush=True,
        )
        server.wait()
