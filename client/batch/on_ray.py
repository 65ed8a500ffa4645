"""The same work on Ray Data. Rows come back to the driver, which alone writes them."""

import logging
import os
import pickle
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial

import pyarrow as pa

from monolift.client.batch.job import Scorer, Work
from monolift.client.batch.schema import Row
from monolift.client.batch.shots import Shot
from monolift.core.detecting import Detecting
from monolift.core.errors import MonoliftError, ServerError

Opener = Callable[..., AbstractContextManager[Detecting]]

# A data set needs its items up front, so a job is a series of them.
_MOST_SHOTS, _MOST_BYTES = 100_000, 2**28
_SHOTS_IN_A_TASK = 32


class _Worker:
    def __init__(self, work: Work, opener: Opener) -> None:
        self.work, self.context = work, opener()
        self.detector = self.context.__enter__()

    def __call__(self, batch: pa.Table) -> pa.Table:
        # Both ends are this job's own processes, as with everything else that Ray pickles.
        shots = (pickle.loads(shot) for task in batch["shots"].to_pylist() for shot in task)
        try:
            rows: object = list(self.work.rows(self.detector, shots))
        except MonoliftError as error:
            rows = error
        return pa.table({"rows": [pickle.dumps(rows)]})


@contextmanager
def on_ray(address: str, work: Work, opener: Opener, gpus: int) -> Iterator[Scorer]:
    """Each worker gets one core. `address` is Ray's: `local`, `auto` or a cluster's."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":  # Whatever its name says, this keeps Ray on loopback on Linux too.
        os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
    import ray
    import ray.data

    try:
        ray.init(address, include_dashboard=False, logging_level=logging.ERROR, log_to_driver=False)
    except Exception as error:  # Ray raises the base class for a node that does not start.
        raise ServerError(f"Cannot reach Ray at {address} ({error}). Check --ray.") from None
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)

    def scorer(shots: Iterable[Shot]) -> Generator[Row, None, None]:
        for tasks in _windows(shots):
            most = int(ray.cluster_resources().get("GPU" if gpus else "CPU", 1))
            results = ray.data.from_blocks([pa.table({"shots": [x]}) for x in tasks]).map_batches(
                _Worker,
                fn_constructor_args=(work, opener),
                batch_size=None,
                batch_format="pyarrow",
                compute=ray.data.ActorPoolStrategy(size=max(1, min(most, len(tasks)))),
                num_cpus=1,
                num_gpus=gpus,
            )
            try:
                for result in results.iter_batches(batch_size=None, batch_format="pyarrow"):
                    for rows in map(pickle.loads, result["rows"].to_pylist()):
                        if isinstance(rows, MonoliftError):
                            raise rows
                        yield from rows
            except ray.exceptions.RayError as error:
                cause = str(error).strip().rpartition("\n")[2]
                raise ServerError(
                    f"Ray's workers failed ({cause}). Each needs Monolift and the job's files."
                ) from None

    try:
        yield scorer
    finally:
        ray.shutdown()


def _windows(shots: Iterable[Shot]) -> Iterator[list[list[bytes]]]:
    packed: list[bytes] = []
    size = 0

    def tasks() -> list[list[bytes]]:
        return [packed[i : i + _SHOTS_IN_A_TASK] for i in range(0, len(packed), _SHOTS_IN_A_TASK)]

    for shot in shots:
        if shot.pixels:  # A video's decoder stays here.
            shot = replace(shot, pixels=partial(bytes, shot.pixels()))
        packed.append(pickle.dumps(shot))
        size += len(packed[-1])
        if len(packed) == _MOST_SHOTS or size > _MOST_BYTES:
            yield tasks()
            packed, size = [], 0
    if packed:
        yield tasks()
