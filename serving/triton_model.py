"""The `monolift` model of Triton's Python backend. Only Triton can import this module."""

import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from monolift.core import wire
from monolift.core.errors import InputError
from monolift.serving.detector import Detector
from monolift.serving.repository import MODEL_FILE

# One decodes while the other has the network.
_WORKERS = 2
_MAX_ADMITTED = 256


class TritonPythonModel:
    """`execute` only admits requests. Workers answer each one alone, so none can fail another."""

    def initialize(self, args: dict[str, str]) -> None:
        self.detector = Detector(Path(args["model_repository"], args["model_version"], MODEL_FILE))
        self.detector.warm_up()
        self.workers = ThreadPoolExecutor(_WORKERS)
        self.room = threading.BoundedSemaphore(_MAX_ADMITTED)

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            if self.room.acquire(blocking=False):
                self.workers.submit(self._answer, request, sender)
            else:
                _send(sender, _failure("The server is full. Try again shortly.", "UNAVAILABLE"))

    def finalize(self) -> None:
        self.workers.shutdown()

    def _answer(self, request: Any, sender: Any) -> None:
        try:
            _send(sender, self._response(request, sender))
        finally:
            self.room.release()

    def _response(self, request: Any, sender: Any) -> Any:
        try:
            if sender.is_cancelled():
                return _failure("The caller gave up.", "CANCELLED")
            tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            reply = wire.encode_reply(self.detector.detect(*wire.decode_request(tensors)))
            return triton.InferenceResponse([triton.Tensor(*output) for output in reply.items()])
        except InputError as error:
            return _failure(str(error), "INVALID_ARG")
        except Exception:
            triton.Logger.log_error(traceback.format_exc())
            return _failure("The model failed. The server's log has the cause.", "INTERNAL")


def _failure(message: str, code: str) -> Any:
    error = triton.TritonError(message, getattr(triton.TritonError, code))
    return triton.InferenceResponse(error=error)


def _send(sender: Any, response: Any) -> None:
    sender.send(response, flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
