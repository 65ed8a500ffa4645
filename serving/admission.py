"""Which requests a server takes on, and in what order they get the network."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

# About half a second of live work on two cores: a longer queue only makes every answer late.
MAX_LIVE, MAX_BATCH = 16, 32
MAX_BYTES = 256 * 2**20


class _Lane:
    def __init__(self, limit: int, calls: int) -> None:
        self.limit, self.admitted, self.bytes = limit, 0, 0
        self.running = 0
        self.workers = ThreadPoolExecutor(calls + 1)  # One decodes while the others wait.


class Admission:
    """Live and batch work have their own room and workers, so neither crowds out the other."""

    def __init__(self, calls: int = 1) -> None:
        """`calls` is how many requests may have the network at once."""
        self._live, self._batch = _Lane(MAX_LIVE, calls), _Lane(MAX_BATCH, calls)
        self._changed, self._calls, self.is_open = threading.Condition(), calls, False
        self._moved_at = time.monotonic()

    def admit(self, work: Callable[[], None], size: int, is_batch: bool) -> bool:
        lane = self._batch if is_batch else self._live
        with self._changed:
            if not self.is_open:
                return False
            if lane.admitted >= lane.limit or (lane.admitted and lane.bytes + size > MAX_BYTES):
                return False
            if self._is_idle:
                self._moved_at = time.monotonic()
            lane.admitted, lane.bytes = lane.admitted + 1, lane.bytes + size

        def run() -> None:
            try:
                work()
            finally:
                with self._changed:
                    lane.admitted, lane.bytes = lane.admitted - 1, lane.bytes - size
                    self._moved_at = time.monotonic()
                    self._changed.notify_all()

        lane.workers.submit(run)
        return True

    @contextmanager
    def turn(self, is_batch: bool) -> Iterator[None]:
        """A batch request gets only the calls that no live request in the server can want."""
        live, batch = self._live, self._batch
        lane = batch if is_batch else live
        with self._changed:
            self._changed.wait_for(
                lambda: batch.running + max(live.running, live.admitted * is_batch) < self._calls
            )
            lane.running += 1
        try:
            yield
        finally:
            with self._changed:
                lane.running -= 1
                self._changed.notify_all()

    @property
    def seconds_stuck(self) -> float:
        """How long there has been work without any of it ending."""
        return 0 if self._is_idle else time.monotonic() - self._moved_at

    def finish(self) -> None:
        """Takes no more work, and waits for what it has taken."""
        with self._changed:
            self.is_open = False
            self._changed.wait_for(lambda: self._is_idle)

    @property
    def _is_idle(self) -> bool:
        return not (self._live.admitted or self._batch.admitted)
