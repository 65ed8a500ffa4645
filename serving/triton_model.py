"""The `monolift` model of Triton's Python backend. Only Triton can import this module."""

import itertools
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
from monolift.core.errors import InputError, MonoliftError
from monolift.serving.admission import Admission
from monolift.serving.engine_runtime import EngineRuntime
from monolift.serving.pipeline import Pipeline
from monolift.serving.pulse import Beat, Pulse, Step, current_order
from monolift.serving.repository import ENGINES_FILE, MODEL_FILE
from monolift.serving.updates import signature
from monolift.serving.worker_metrics import Timing, record_objects, start_at_zero

_BEAT_SECONDS = 0.1
_MOST_SECONDS_STUCK = 60
_BRIEF_SECONDS = 0.005
# The calls that each worker may have with the engines, from which their batches form.
_ENGINE_CALLS = 4
_STATUS = {
    "invalid": "INVALID_ARG",
    "overloaded": "UNAVAILABLE",
    "closed": "UNAVAILABLE",
    "abandoned": "CANCELLED",
    "internal": "INTERNAL",
}


class _AbandonedError(Exception):
    """The caller's deadline has passed, or it has gone."""


class TritonPythonModel:
    """`execute` only admits requests. Threads answer each one alone, so none can fail another."""

    def initialize(self, args: dict[str, str]) -> None:
        # Pillow's warnings are about callers' files, and may quote them.
        warnings.filterwarnings("ignore", module="PIL")
        self.folder = Path(args["model_repository"], args["model_version"])
        self.worker = int(args["model_instance_name"].rpartition("_")[2])
        self.cores = int(json.loads(args["model_config"])["parameters"]["cores"]["string_value"])
        self.has_engines = (self.folder / ENGINES_FILE).exists()
        if self.has_engines:
            self.pipeline = Pipeline(EngineRuntime(self.folder / ENGINES_FILE))
        else:
            self._load()
        start_at_zero()
        self.admission = Admission(_ENGINE_CALLS if self.has_engines else 1)
        self.done: Step = "load"
        self.refusal, self.is_finalized = "", threading.Event()
        self.threads = [threading.Thread(target=task) for task in (self._beat, self._obey)]
        for thread in self.threads:
            thread.start()

    def execute(self, requests: list[Any]) -> None:
        for request in requests:
            sender, timing = request.get_response_sender(), Timing()
            try:
                is_batch = bool(json.loads(request.parameters()).get(wire.BATCH_PARAMETER))
            except ValueError:
                _fail(sender, timing, "invalid", "The request's parameters are malformed.")
                continue
            timing.priority = "batch" if is_batch else "live"
            size = triton.get_input_tensor_by_name(request, "image").shape()[0]
            if not self.admission.admit(
                partial(self._answer, request, sender, timing), size, is_batch
            ):
                if self.admission.is_open:
                    _fail(sender, timing, "overloaded", wire.OVERLOADED)
                else:
                    _fail(sender, timing, "closed", "The server is starting or stopping.")

    def finalize(self) -> None:
        self.admission.finish()
        self.is_finalized.set()
        for thread in self.threads:
            thread.join()

    def _load(self) -> None:
        """Requests go on using the old model until the new one is warm."""
        from monolift.serving.runtime import Runtime  # Workers of engines do without OpenVINO.

        self.loaded = signature(self.folder / MODEL_FILE)
        pipeline = Pipeline(Runtime(self.folder / MODEL_FILE, self.cores))
        pipeline.warm_up()
        self.pipeline = pipeline

    def _obey(self) -> None:
        while not self.is_finalized.wait(_BEAT_SECONDS) and not self.refusal:
            try:
                if (step := current_order(self.folder)) != self.done:
                    self._carry_out(step)
                    self.done = step
                elif not self.has_engines and signature(self.folder / MODEL_FILE) != self.loaded:
                    self._load()
            except Exception as error:
                if not isinstance(error, MonoliftError):
                    triton.Logger.log_error(traceback.format_exc())
                if self.done != "open":
                    self.refusal = str(error) or "The engines do not run. See the log above."

    def _carry_out(self, step: Step) -> None:
        # Triton lets a model call others only once it is loaded itself.
        if step == "check" and self.has_engines:
            if self.worker == 0:
                from monolift.serving.engine_check import check_engines

                check_engines(self.pipeline.runtime, self.folder / MODEL_FILE)
            self.pipeline.warm_up()
        elif step == "open":
            self.admission.is_open = True
        elif step == "close":
            self.admission.finish()

    def _beat(self) -> None:
        pulse, numbers = Pulse(self.folder, self.worker), itertools.count()
        while not self.is_finalized.wait(_BEAT_SECONDS):
            if self.admission.seconds_stuck < _MOST_SECONDS_STUCK:
                model = self.pipeline.description.name
                pulse.send(Beat(next(numbers), model, self.done, self.refusal))

    def _answer(self, request: Any, sender: Any, timing: Timing) -> None:
        @contextmanager
        def turn() -> Iterator[None]:
            timing.lap("decode")
            with self.admission.turn(timing.priority == "batch"):
                _end_wait(sender, timing)
                yield
                timing.lap("network")

        pipeline = self.pipeline
        try:
            _end_wait(sender, timing)
            asked = wire.decode_request({x.name(): x.as_numpy() for x in request.inputs()})
            scene = pipeline.every_row(asked, turn())
            reply = wire.encode_reply(pipeline.kept(scene, asked.min_score))
            response = triton.InferenceResponse([triton.Tensor(*item) for item in reply.items()])
        except _AbandonedError:
            _fail(sender, timing, "abandoned", "The caller gave up.")
        except InputError as error:
            _fail(sender, timing, "invalid", str(error))
        except Exception as error:
            # Without the message, which may quote the request.
            trace = "".join(traceback.format_tb(error.__traceback__))
            triton.Logger.log_error(f"{trace}{type(error).__name__}")
            _fail(sender, timing, "internal", "The model failed. The server's log has the cause.")
        else:
            timing.lap("finish")
            _send(sender, response)
            timing.record("answered")
            if asked.camera is not None:
                record_objects(scene, pipeline.description)


def _end_wait(sender: Any, timing: Timing) -> None:
    """Asking Triton costs a round trip, so it is asked only after a real wait or a long decode."""
    timing.lap("queue")
    if sum(timing.spent.values()) > _BRIEF_SECONDS and sender.is_cancelled():
        raise _AbandonedError


def _fail(sender: Any, timing: Timing, outcome: str, message: str) -> None:
    error = triton.TritonError(message, getattr(triton.TritonError, _STATUS[outcome]))
    _send(sender, triton.InferenceResponse(error=error))
    timing.record(outcome)


def _send(sender: Any, response: Any) -> None:
    sender.send(response, flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
