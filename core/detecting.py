"""The interface that the in-process `Detector` and the gRPC `Client` share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.errors import InputError
from monolift.core.scene import Scene

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough to decode and send the next images while the network works on one.
IN_FLIGHT = 4


class Detecting(ABC):
    """Safe to call from several threads."""

    def detect(
        self, image: images.ImageLike, camera: Camera, min_score: float | None = None
    ) -> Scene:
        """The objects in an image, best first.

        Args:
            image: A path, a file's bytes, a PIL image or an RGB uint8 array.
            min_score: By default the model's own threshold. Give 0 when measuring AP.
        """
        if not isinstance(camera, Camera):
            raise InputError(f"The camera is a {type(camera).__name__}. Give a monolift.Camera.")
        if min_score is not None and not 0 <= min_score <= 1:
            raise InputError(f"The least score is {min_score}. Give one from 0 to 1.")
        with images.naming(image):
            return self._detect(images.encoded(image), camera, min_score)

    def detect_many(
        self, frames: Iterable[tuple[images.ImageLike, Camera]], min_score: float | None = None
    ) -> Iterator[Scene | InputError]:
        """A result for each (image, camera), in order. A bad one yields its error in its place."""
        return in_order(lambda frame: self.detect(*frame, min_score), frames)

    @abstractmethod
    def _detect(self, image: bytes, camera: Camera, min_score: float | None) -> Scene: ...


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result | InputError]:
    """Works on a few items at once, and reads no further ahead than that."""

    def attempt(item: Item) -> Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return error

    pending: deque[Future[Result | InputError]] = deque()
    with ThreadPoolExecutor(IN_FLIGHT) as pool:
        for item in items:
            pending.append(pool.submit(attempt, item))
            if len(pending) == IN_FLIGHT:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
