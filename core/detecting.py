"""The interface that the in-process `Detector` and the gRPC `Client` share."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import TypeVar

from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.errors import InputError, NoMasksError
from monolift.core.exif import exif_camera
from monolift.core.scene import Scene

Item = TypeVar("Item")
Result = TypeVar("Result")

# Enough to decode and send the next images while the network works on one.
IN_FLIGHT = 4


@dataclass(frozen=True)
class Request:
    """An encoded image, and the other arguments of `Detecting.detect`."""

    image: bytes
    camera: Camera | None
    min_score: float | None = None
    masks: bool = False

    @classmethod
    def of(
        cls, image: images.ImageLike, camera: Camera | None, min_score: float | None, masks: bool
    ) -> "Request":
        data = images.encoded(image)
        return cls(data, exif_camera(data) if camera is None else camera, min_score, masks)

    def checked(self, scene: Scene) -> Scene:
        if self.masks and scene.panoptic is None:
            raise NoMasksError(f"The model {scene.model} makes no masks. Use one trained on masks.")
        return scene

    def __post_init__(self) -> None:
        images.check_bytes(self.image)
        if self.camera is None and not self.masks:
            raise InputError("3D boxes need a camera. Give one, or ask for masks, which need none.")
        if not isinstance(self.camera, Camera | None):
            raise InputError(
                f"The camera is a {type(self.camera).__name__}. Give a monolift.Camera."
            )
        if self.min_score is not None and not 0 <= self.min_score <= 1:
            raise InputError(f"The least score is {self.min_score}. Give one from 0 to 1.")


class Detecting(ABC):
    """Safe to call from several threads."""

    in_flight = IN_FLIGHT

    def detect(
        self,
        image: images.ImageLike,
        camera: Camera | None = None,
        min_score: float | None = None,
        *,
        masks: bool = False,
    ) -> Scene:
        """The objects in an image, best first.

        Args:
            image: A path, a file's bytes, a PIL image or an RGB uint8 array.
            camera: By default that of the file's EXIF. With neither, only masks can be asked
                for, and no object has a 3D box.
            min_score: By default the model's own threshold, which spares every object that has a
                segment. Give 0 when measuring AP.
            masks: Also make the scene's panoptic map.
        """
        with images.naming(image):
            request = Request.of(image, camera, min_score, masks)
            return request.checked(self.answer(request))

    def detect_many(
        self,
        frames: Iterable[tuple[images.ImageLike, Camera | None]],
        min_score: float | None = None,
        *,
        masks: bool = False,
    ) -> Iterator[Scene | InputError]:
        """A result for each (image, camera), in order. A bad one yields its error in its place."""
        return in_order(
            lambda frame: self.detect(*frame, min_score, masks=masks), frames, self.in_flight
        )

    @abstractmethod
    def model_name(self) -> str: ...

    @abstractmethod
    def answer(self, request: Request) -> Scene:
        """A model that makes no masks leaves them out."""


def in_order(
    work: Callable[[Item], Result], items: Iterable[Item], in_flight: int = IN_FLIGHT
) -> Iterator[Result | InputError]:
    """Works on a few items at once, and reads no further ahead than that."""

    def attempt(item: Item) -> Result | InputError:
        try:
            return work(item)
        except InputError as error:
            return error

    pending: deque[Future[Result | InputError]] = deque()
    with ThreadPoolExecutor(in_flight) as pool:
        for item in items:
            pending.append(pool.submit(attempt, item))
            while pending and (pending[0].done() or len(pending) == in_flight):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
