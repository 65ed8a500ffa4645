import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from typer import Option


def serve(
    host: Annotated[str, Option(help="The address to listen on.")] = "127.0.0.1",
    grpc_port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    metrics_port: Annotated[int, Option(min=0, max=65535, help="For Prometheus.")] = 8002,
    probe_port: Annotated[
        int, Option(min=0, max=65535, help="For /livez and /readyz.", show_default="any free one")
    ] = 0,
    model: Annotated[
        Path | None, Option(help="An ONNX model. Replace the file, and the new one goes live.")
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
) -> None:
    """Serve the model with NVIDIA Triton until stopped."""
    from monolift.serving.launcher import serving
    from monolift.serving.listening import Listening

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    ports, tls = (grpc_port, metrics_port, probe_port), (tls_cert, tls_key, tls_client_ca)
    with (
        suppress(KeyboardInterrupt),
        serving(model, Listening(host, *ports, *tls, insecure), drain_seconds) as server,
    ):
        print(
            f"Ready: {server.model} on OpenVINO, gRPC at {server.address}, "
            f"metrics at http://{server.metrics_address}/metrics, "
            f"probes at http://{server.probe_address}/readyz",
            flush=True,
        )
        server.wait()
