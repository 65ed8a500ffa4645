"""Where a server listens, and whom it lets in."""

import ipaddress
import secrets
import socket
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from monolift.core.errors import InputError, ServerError
from monolift.core.tls import check_tls_files

_PORTS = ("grpc_port", "metrics_port", "probe_port", "triton_metrics_port")


@dataclass(frozen=True)
class Listening:
    """Port 0 takes any free one."""

    host: str = "127.0.0.1"
    grpc_port: int = 0
    metrics_port: int = 0
    probe_port: int = 0
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_client_ca: Path | None = None
    insecure: bool = False
    triton_metrics_port: int = 0

    def claimed(self) -> "Listening":
        """With the host as an IPv4 address, and ports that are free on it."""
        check_tls_files(self.tls_cert, self.tls_key, self.tls_client_ca)
        if self.tls_client_ca and not self.tls_cert:
            raise InputError(
                "Mutual TLS needs the server's own identity. Add --tls-cert and --tls-key."
            )
        try:
            address = socket.gethostbyname(self.host)
            if not (self.insecure or self.tls_cert or ipaddress.ip_address(address).is_loopback):
                raise InputError(
                    f"On {self.host}, other machines could read and send images in the clear. "
                    "Give --tls-cert and --tls-key, or add --insecure if you trust the network."
                )
            with ExitStack() as held:
                sockets = (
                    held.enter_context(socket.create_server((address, getattr(self, x))))
                    for x in _PORTS
                )
                ports = {
                    name: each.getsockname()[1] for name, each in zip(_PORTS, sockets, strict=True)
                }
            return replace(self, host=address, **ports)
        except OSError as error:
            raise ServerError(
                f"Cannot listen on {self.host}: {error.strerror}. "
                "Change --host, --grpc-port, --metrics-port or --probe-port."
            ) from None

    def triton_options(self) -> dict[str, object]:
        # Other users can read a command line, so the lock's header has capitals: gRPC carries none.
        locked = f"model-repository,shared-memory,trace,logging:NOBODY={secrets.token_hex(16)}"
        options: dict[str, object] = {
            "grpc-address": self.host,
            "grpc-port": self.grpc_port,
            "metrics-address": "127.0.0.1",  # Our own page passes them on.
            "metrics-port": self.triton_metrics_port,
            "allow-http": "false",  # It has no TLS.
            "grpc-restricted-protocol": locked,
            # Only on reconnecting does gRPC look a name up again, and so find new replicas.
            "grpc-max-connection-age": 60_000,
            "grpc-max-connection-age-grace": 300_000,
            # Our client pings every ten seconds while it waits.
            "grpc-http2-min-recv-ping-interval-without-data": 5000,
        }
        if self.tls_cert:
            options |= {
                "grpc-use-ssl": "true",
                "grpc-server-cert": self.tls_cert,
                "grpc-server-key": self.tls_key,
            }
        if self.tls_client_ca:
            options |= {"grpc-use-ssl-mutual": "true", "grpc-root-cert": self.tls_client_ca}
        return options
