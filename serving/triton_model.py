"""The `monolift` model of Triton's Python backend. Only Triton can import this module."""

import json
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import triton_python_backend_utils as triton

from monolift.core import wire
from monolift.core.errors import InputError
from monolift.serving.admission import Admission
from monolift.serving.detector import Detector
from monolift.serving.pulse import Pulse
from monolift.serving.repository import MODEL_FILE
from monolift.serving.updates import signature

_BEAT_SECONDS = 0.25
_MOST_SECONDS_STUCK = 60


class _AbandonedError(Exception):
    """The caller's deadline has passed, or it has gone."""


class TritonPythonModel:
    """`execute` only admits requests. Workers answer each one alone, so none can fail another."""

    def initialize(self, args: dict[str, str]) -> None:
        # Pillow's warnings are about callers' files, and may quote them.
        warnings.filterwarnings("ignore", module="PIL")
        self.path = Path(args["model_repository"], args["model_version"], MODEL_FILE)
        self._load()
        self.admission, self.is_done = Admission(), threading.Event()
        self.threads = [threading.Thread(target=task) for task in (self._beat, self._follow)]
        for thread in self.threads:
            thread.start()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender = request.get_response_sender()
            try:
                is_batch = bool(json.loads(request.parameters()).get(wire.BATCH_PARAMETER))
                size = triton.get_input_tensor_by_name(request, "image").shape()[0]
                if not self.admission.admit(
                    partial(self._answer, request, sender, is_batch), size, is_batch
                ):
                    _send(sender, _failure(wire.OVERLOADED, "UNAVAILABLE"))
            except ValueError:
                _send(sender, _failure("The request's parameters are malformed.", "INVALID_ARG"))

    def finalize(self) -> None:
        self.admission.finish()
        self.is_done.set()
        for thread in self.threads:
            thread.join()

    def _load(self) -> None:
        """Requests go on using the old detector until the new one is warm."""
        self.loaded = signature(self.path)
        detector = Detector(self.path)
        detector.warm_up()
        self.detector = detector

    def _follow(self) -> None:
        while not self.is_done.wait(_BEAT_SECONDS):
            if signature(self.path) != self.loaded:
                try:
                    self._load()
                except Exception:
                    triton.Logger.log_error(traceback.format_exc())

    def _beat(self) -> None:
        pulse = Pulse(self.path.parent)
        while not self.is_done.wait(_BEAT_SECONDS):
            if self.admission.seconds_stuck < _MOST_SECONDS_STUCK:
                pulse.beat(self.detector.description.name)

    def _answer(self, request: Any, sender: Any, is_batch: bool) -> None:
        @contextmanager
        def turn() -> Iterator[None]:
            with self.admission.turn(is_batch):
                _require_caller(sender)
                yield

        try:
            _require_caller(sender)
            tensors = {tensor.name(): tensor.as_numpy() for tensor in request.inputs()}
            reply = wire.encode_reply(self.detector.answer(wire.decode_request(tensors), turn()))
            response = triton.InferenceResponse(
                [triton.Tensor(*output) for output in reply.items()]
            )
        except _AbandonedError:
            response = _failure("The caller gave up.", "CANCELLED")
        except InputError as error:
            response = _failure(str(error), "INVALID_ARG")
        except Exception as error:
            # Without the message, which may quote the request.
            trace = "".join(traceback.format_tb(error.__traceback__))
            triton.Logger.log_error(f"{trace}{type(error).__name__}")
            response = _failure("The model failed. The server's log has the cause.", "INTERNAL")
        _send(sender, response)


def _require_caller(sender: Any) -> None:
    if sender.is_cancelled():
        raise _AbandonedError


def _failure(message: str, code: str) -> Any:
    error = triton.TritonError(message, getattr(triton.TritonError, code))
    return triton.InferenceResponse(error=error)


def _send(sender: Any, response: Any) -> None:
    sender.send(response, flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
