"""The asyncio gRPC client."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable

import grpc.aio
from tenacity import AsyncRetrying

from monolift.client.telemetry import measured
from monolift.client.transport import Transport
from monolift.core import images
from monolift.core.camera import Camera
from monolift.core.detecting import Request
from monolift.core.errors import InputError
from monolift.core.scene import Scene

Frame = tuple[images.ImageLike, Camera | None]


class AsyncClient(Transport):
    """`Client`'s arguments and methods, as coroutines. Make it inside the loop that will use it."""

    _grpc = grpc.aio

    async def __aenter__(self) -> "AsyncClient":
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        for replica in self._replicas:
            await replica.channel.close()

    async def detect(
        self,
        image: images.ImageLike,
        camera: Camera | None = None,
        min_score: float | None = None,
        *,
        masks: bool = False,
    ) -> Scene:
        with measured(self.priority), images.naming(image):
            request = await asyncio.to_thread(Request.of, image, camera, min_score, masks)
            message, deadline = self._message(request), time.monotonic() + self.timeout
            async for attempt in AsyncRetrying(**self._policy(self._retry_seconds)):
                with attempt, self._replica() as stub:
                    reply = await stub.ModelInfer(message, timeout=deadline - time.monotonic())
        # A large panoptic map takes long to unpack.
        scene = await asyncio.to_thread(self._scene, reply) if masks else self._scene(reply)
        return request.checked(scene)

    async def detect_many(
        self,
        frames: Iterable[Frame] | AsyncIterable[Frame],
        min_score: float | None = None,
        *,
        masks: bool = False,
    ) -> AsyncIterator[Scene | InputError]:
        async def attempt(frame: Frame) -> Scene | InputError:
            try:
                return await self.detect(*frame, min_score, masks=masks)
            except InputError as error:
                return error

        pending: deque[asyncio.Task[Scene | InputError]] = deque()
        try:
            async for frame in frames if isinstance(frames, AsyncIterable) else _each(frames):
                pending.append(asyncio.create_task(attempt(frame)))
                while pending and (pending[0].done() or len(pending) == self.in_flight):
                    yield await pending.popleft()
            while pending:
                yield await pending.popleft()
        finally:
            for task in pending:
                task.cancel()
            await asyncio.gather(*pending, return_exceptions=True)


async def _each(frames: Iterable[Frame]) -> AsyncIterator[Frame]:
    for frame in frames:
        yield frame
