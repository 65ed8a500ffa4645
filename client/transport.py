"""What the blocking and the asyncio client share: channels, messages, errors and when to retry."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

import grpc
import numpy as np
import tenacity
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import (
    deserialize_bytes_tensor,
    np_to_triton_dtype,
    serialize_byte_tensor,
    triton_to_np_dtype,
)

from monolift.client.telemetry import RETRIES
from monolift.core import wire
from monolift.core.detecting import IN_FLIGHT, Request
from monolift.core.errors import (
    DeadlineError,
    InputError,
    MonoliftError,
    OutageError,
    OverloadError,
    ServerError,
)
from monolift.core.scene import Scene
from monolift.core.tls import File, check_tls_files

TLS_SCHEME = "tls://"
_OPTIONS = (
    ("grpc.max_receive_message_length", -1),
    # A name with several addresses, such as a headless Kubernetes service, is spread over them.
    ("grpc.lb_policy_name", "round_robin"),
    ("grpc.dns_min_time_between_resolutions_ms", 2000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A link that dies without a word is given up, so that its calls can be tried again.
    ("grpc.keepalive_time_ms", 10_000),
    ("grpc.keepalive_timeout_ms", 10_000),
)
_SECONDS_AVOIDED: dict[type, float] = {OutageError: 1.0, DeadlineError: 1.0, OverloadError: 0.05}


@dataclass
class Replica:
    address: str
    channel: Any
    stub: Any
    in_flight: int = 0
    used_at: float = 0.0
    avoided_until: float = 0.0


class Transport:
    """The base of both clients."""

    _grpc: ModuleType

    def __init__(
        self,
        server: str | Sequence[str] = "localhost:8001",
        timeout: float = 30.0,
        *,
        priority: Literal["live", "batch"] = "live",
        retry: bool = True,
        in_flight: int | None = None,
        tls_ca: File = None,
        tls_cert: File = None,
        tls_key: File = None,
    ) -> None:
        """
        Args:
            server: HOST:PORT, or several as a list or with commas. `tls://` in front, or any of the
                TLS files, turns TLS on.
            timeout: Seconds for a call, with all its tries.
            priority: A server answers live requests before batch ones.
            retry: Whether to try again after an overload or an outage.
            in_flight: How many requests `detect_many` has under way. By default four a replica.
            tls_ca: The authority that signed the server's certificate, if it is not a public one.
            tls_cert, tls_key: This caller's identity, for mutual TLS.
        """
        addresses = [x.strip() for x in (server.split(",") if isinstance(server, str) else server)]
        if not addresses or not all(addresses):
            raise InputError("A server's address is empty. Give HOST:PORT.")
        if not 0 < timeout < 1e6 or priority not in ("live", "batch") or (in_flight or 1) < 1:
            raise InputError(
                "Give a timeout and in_flight above 0, and priority 'live' or 'batch'."
            )
        self.timeout, self.priority = timeout, priority
        self._retry_seconds = timeout if retry else 0
        self.in_flight = in_flight or IN_FLIGHT * len(addresses)
        is_secure = any((tls_ca, tls_cert, tls_key)) or any(
            x.startswith(TLS_SCHEME) for x in addresses
        )
        credentials = _credentials(tls_ca, tls_cert, tls_key) if is_secure else None
        self._replicas, self._lock = [], threading.Lock()
        for address in (each.removeprefix(TLS_SCHEME) for each in addresses):
            if credentials is None:
                channel = self._grpc.insecure_channel(address, _OPTIONS)
            else:
                channel = self._grpc.secure_channel(address, credentials, _OPTIONS)
            stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
            self._replicas.append(Replica(address, channel, stub))

    def _message(self, request: Request) -> Any:
        message = service_pb2.ModelInferRequest(model_name=wire.MODEL_NAME)
        message.parameters[wire.BATCH_PARAMETER].bool_param = self.priority == "batch"
        for name, tensor in wire.encode_request(request).items():
            kind = np_to_triton_dtype(tensor.dtype)
            message.inputs.add(name=name, datatype=kind, shape=tensor.shape)
            raw = serialize_byte_tensor(tensor).item() if kind == "BYTES" else tensor.tobytes()
            message.raw_input_contents.append(raw)
        return message

    @staticmethod
    def _scene(reply: Any) -> Scene:
        tensors = {}
        for output, raw in zip(reply.outputs, reply.raw_output_contents, strict=True):
            if output.datatype == "BYTES":
                tensors[output.name] = deserialize_bytes_tensor(raw)
            else:
                flat = np.frombuffer(raw, triton_to_np_dtype(output.datatype))
                tensors[output.name] = flat.reshape(output.shape)
        return wire.decode_reply(tensors)

    def _policy(self, seconds: float) -> dict[str, Any]:
        """Detecting changes nothing on a server, so any unanswered call may be repeated."""
        return {
            "retry": tenacity.retry_if_exception_type((OverloadError, OutageError)),
            "wait": tenacity.wait_random_exponential(0.05, max=1),
            # A try that starts at the very end could only turn a clear error into a late one.
            "stop": tenacity.stop_before_delay(0.9 * seconds),
            "before_sleep": lambda _: RETRIES.inc(),
            "reraise": True,
        }

    @contextmanager
    def _replica(self) -> Iterator[Any]:
        """The stub of the least busy replica that has not just failed."""
        with self._lock:
            now = time.monotonic()
            replica = min(
                self._replicas, key=lambda x: (max(now, x.avoided_until), x.in_flight, x.used_at)
            )
            replica.in_flight, replica.used_at = replica.in_flight + 1, now
        try:
            yield replica.stub
        except grpc.RpcError as failure:
            error = self._explained(replica.address, failure)
            replica.avoided_until = time.monotonic() + _SECONDS_AVOIDED.get(type(error), 0)
            raise error from None
        finally:
            with self._lock:
                replica.in_flight -= 1

    def _explained(self, address: str, failure: Any) -> MonoliftError:
        status, message = failure.code().name, " ".join((failure.details() or "").split())
        if status == "INVALID_ARGUMENT":
            # Triton itself names the model, when the tensors are not those that it takes.
            if f"'{wire.MODEL_NAME}'" in message:
                return ServerError(
                    f"{address} does not speak wire version {wire.VERSION}. Upgrade."
                )
            return InputError(message)
        if status == "DEADLINE_EXCEEDED":
            return DeadlineError(f"{address} gave no answer in {self.timeout:g} s. Check its load.")
        if wire.OVERLOADED in message:
            return OverloadError(f"{address} is overloaded. Send less, or add a replica.")
        if status in ("UNAVAILABLE", "CANCELLED", "NOT_FOUND"):
            cause = message.rpartition(": ")[2].rstrip(".")
            return OutageError(
                f"{address} is unavailable ({cause}). Check that `monolift serve` runs there, "
                "and that both sides agree on TLS."
            )
        return ServerError(f"{address} failed with {status}: {message}")


def _credentials(ca: File, cert: File, key: File) -> Any:
    check_tls_files(cert, key, ca)
    files = (Path(path).read_bytes() if path else None for path in (ca, key, cert))
    return grpc.ssl_channel_credentials(*files)
