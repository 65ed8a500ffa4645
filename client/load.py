"""Drives a detector at a fixed concurrency or a fixed arrival rate."""

import itertools
import time
from array import array
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

import numpy as np

from monolift.core.detecting import Detecting, Request
from monolift.core.errors import DeadlineError, MonoliftError, OutageError, OverloadError

_MAX_THREADS = 256
_OUTCOMES: dict[type, str] = {
    OverloadError: "refused",
    DeadlineError: "late",
    OutageError: "unavailable",
}


def drive(
    detector: Detecting,
    requests: Sequence[Request],
    seconds: float,
    concurrency: int = 1,
    rate: float | None = None,
) -> dict[str, Any]:
    """Latency counts from when a request was due, so a stall shows in all that it held up."""
    outcomes = Counter(dict.fromkeys(("answered", *_OUTCOMES.values(), "failed"), 0))
    latencies, turns, lock = array("f"), itertools.cycle(requests), Lock()

    def call(due: float) -> None:
        outcome = "answered"
        try:
            detector.answer(next(turns))
        except MonoliftError as error:
            outcome = _OUTCOMES.get(type(error), "failed")
        with lock:
            outcomes[outcome] += 1
            if outcome == "answered":
                latencies.append(1000 * (time.perf_counter() - due))

    def call_in_turn() -> None:
        while (now := time.perf_counter()) < end:
            call(now)

    start = time.perf_counter()
    end, sent = start + seconds, 0
    with ThreadPoolExecutor(_MAX_THREADS if rate else concurrency) as pool:
        try:
            if rate is None:
                for caller in [pool.submit(call_in_turn) for _ in range(concurrency)]:
                    caller.result()
            else:
                for sent in range(1, max(1, round(seconds * rate)) + 1):
                    time.sleep(max(0, (due := start + (sent - 1) / rate) - time.perf_counter()))
                    pool.submit(call, due)
        except KeyboardInterrupt:
            end = 0
            pool.shutdown(cancel_futures=True)
            raise
    elapsed = max(seconds, time.perf_counter() - start)
    percentiles = {
        f"p{p}_ms": float(np.percentile(latencies, p)) if latencies else None for p in (50, 95, 99)
    }
    counts = {"sent": sent or outcomes.total(), **outcomes}
    return counts | {"per_second": outcomes["answered"] / elapsed} | percentiles
