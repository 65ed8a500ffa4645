"""What a worker counts. prometheus-client keeps it in files, which the launcher adds up.

Triton's own custom metrics would cost a round trip between processes for every value.
"""

import time
from collections import Counter as Tally
from dataclasses import dataclass, field

from prometheus_client import Counter, Histogram

from monolift.core.description import Description
from monolift.core.latency import SECONDS
from monolift.core.scene import Scene

_PRIORITIES = ("live", "batch")
_OUTCOMES = ("answered", "invalid", "overloaded", "closed", "abandoned", "internal")

_REQUESTS = Counter("monolift_requests", "Requests, by how they ended.", ["priority", "outcome"])
_WHOLE = Histogram(
    "monolift_request_seconds", "From arrival to answer.", ["priority"], buckets=SECONDS
)
_QUEUE = Histogram(
    "monolift_queue_seconds", "Waiting for a worker or the network.", ["priority"], buckets=SECONDS
)
_STAGES = Histogram("monolift_stage_seconds", "Work, by stage.", ["stage"], buckets=SECONDS)
_CLASSES = Counter("monolift_objects", "3D boxes at the model's own threshold.", ["label"])
_OBJECTS = Histogram(
    "monolift_frame_objects", "Those boxes in a frame.", buckets=(0, 1, 2, 3, 5, 8, 12, 20, 35, 50)
)
_SCORES = Histogram(
    "monolift_object_score", "Their scores.", buckets=[x / 10 for x in range(1, 10)]
)
_DEPTHS = Histogram(
    "monolift_object_depth_meters", "Their depths.", buckets=(5, 10, 15, 20, 30, 40, 50, 70, 100)
)


@dataclass
class Timing:
    """One request's time, shared out among what it was doing."""

    priority: str = "live"
    spent: dict[str, float] = field(default_factory=dict)
    since: float = field(default_factory=time.perf_counter)

    def lap(self, activity: str) -> None:
        before, self.since = self.since, time.perf_counter()
        self.spent[activity] = self.spent.get(activity, 0) + self.since - before

    def record(self, outcome: str) -> None:
        _REQUESTS.labels(self.priority, outcome).inc()
        if outcome == "answered":
            _WHOLE.labels(self.priority).observe(sum(self.spent.values()))
            for activity, seconds in self.spent.items():
                is_wait = activity == "queue"
                (_QUEUE.labels(self.priority) if is_wait else _STAGES.labels(activity)).observe(
                    seconds
                )


def start_at_zero() -> None:
    """Prometheus sees no increase in a series that first appears above zero."""
    for priority in _PRIORITIES:
        _WHOLE.labels(priority)
        _QUEUE.labels(priority)
        for outcome in _OUTCOMES:
            _REQUESTS.labels(priority, outcome)


def record_objects(scene: Scene, description: Description) -> None:
    """At one threshold, so that what callers ask for does not look like drift."""
    rows = scene.has_3d & (scene.score >= description.min_score)
    _OBJECTS.observe(int(rows.sum()))
    for label, count in Tally(scene.label[rows].tolist()).items():
        _CLASSES.labels(label).inc(count)
    for histogram, values in ((_SCORES, scene.score), (_DEPTHS, scene.center[:, 2])):
        for value in values[rows].tolist():
            histogram.observe(value)
