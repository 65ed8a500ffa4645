"""What callers see, in prometheus-client's default registry."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Counter, Histogram, start_http_server

from monolift.core.errors import DeadlineError, InputError, OutageError, OverloadError
from monolift.core.latency import SECONDS

_OUTCOMES: dict[type, str] = {
    InputError: "invalid",
    OverloadError: "overloaded",
    DeadlineError: "late",
    OutageError: "unavailable",
}
_CALLS = Counter("monolift_client_calls", "Calls, by how they ended.", ["priority", "outcome"])
_SECONDS = Histogram(
    "monolift_client_call_seconds", "Answered calls, with retries.", ["priority"], buckets=SECONDS
)
RETRIES = Counter("monolift_client_retries", "Tries after a call's first.")
JOB_FRAMES = Counter("monolift_job_frames", "Frames that a scoring job has done.", ["outcome"])


@contextmanager
def measured(priority: str) -> Iterator[None]:
    started = time.perf_counter()
    try:
        yield
    except Exception as error:
        _CALLS.labels(priority, _OUTCOMES.get(type(error), "failed")).inc()
        raise
    _CALLS.labels(priority, "answered").inc()
    _SECONDS.labels(priority).observe(time.perf_counter() - started)


def serve_metrics(address: str) -> None:
    host, _, port = address.rpartition(":")
    try:
        start_http_server(int(port), host or "127.0.0.1")
    except (OSError, ValueError, OverflowError) as error:
        raise InputError(f"Cannot serve metrics at {address} ({error}). Give HOST:PORT.") from None
