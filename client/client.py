"""The blocking gRPC client."""

import time

import grpc
import numpy as np
from tenacity import Retrying
from tritonclient.grpc import service_pb2

from monolift.client.telemetry import measured
from monolift.client.transport import Transport
from monolift.core.camera import Camera
from monolift.core.detecting import Detecting, Request
from monolift.core.scene import Scene


class Client(Transport, Detecting):
    _grpc = grpc

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        for replica in self._replicas:
            replica.channel.close()

    def check(self, seconds: float = 2.0) -> None:
        """Fails unless a replica can be reached. A call would wait for one until its deadline."""
        for attempt in Retrying(**self._policy(seconds)):
            with attempt, self._replica() as stub:
                stub.ServerLive(service_pb2.ServerLiveRequest(), timeout=self.timeout)

    def model_name(self) -> str:
        """A server names its model only in its replies."""
        return self.detect(np.zeros((32, 96), np.uint8), Camera.from_fov(80, (96, 32))).model

    def answer(self, request: Request) -> Scene:
        message, deadline = self._message(request), time.monotonic() + self.timeout
        with measured(self.priority):
            for attempt in Retrying(**self._policy(self._retry_seconds)):
                with attempt, self._replica() as stub:
                    reply = stub.ModelInfer(message, timeout=deadline - time.monotonic())
            return self._scene(reply)
