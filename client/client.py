"""The gRPC client."""

from tritonclient.grpc import InferenceServerClient, InferenceServerException, InferInput
from tritonclient.utils import np_to_triton_dtype

from monolift.core import wire
from monolift.core.camera import Camera
from monolift.core.detecting import Detecting
from monolift.core.errors import InputError, ServerError
from monolift.core.scene import Scene


class Client(Detecting):
    def __init__(self, server: str = "localhost:8001", timeout: float = 30.0) -> None:
        """`timeout` is each request's deadline, in seconds."""
        self.server, self.timeout = server, timeout
        self._triton = InferenceServerClient(server)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._triton.close()

    def _detect(self, image: bytes, camera: Camera, min_score: float | None) -> Scene:
        inputs = [
            InferInput(name, tensor.shape, np_to_triton_dtype(tensor.dtype)).set_data_from_numpy(
                tensor
            )
            for name, tensor in wire.encode_request(image, camera, min_score).items()
        ]
        try:
            reply = self._triton.infer(wire.MODEL_NAME, inputs, client_timeout=self.timeout)
        except InferenceServerException as error:
            raise self._explained(error) from None
        return wire.decode_reply({name: reply.as_numpy(name) for name in wire.OUTPUTS})

    def _explained(self, error: InferenceServerException) -> InputError | ServerError:
        status, message = (
            error.status().removeprefix("StatusCode."),
            " ".join(error.message().split()),
        )
        if status == "INVALID_ARGUMENT":
            return InputError(message)
        if status == "DEADLINE_EXCEEDED":
            return ServerError(
                f"{self.server} gave no answer in {self.timeout:g} s. Check its load."
            )
        if status == "UNAVAILABLE":
            cause = message.rpartition(": ")[2].rstrip(".")
            return ServerError(
                f"{self.server} is unavailable ({cause}). Check that `monolift serve` runs there."
            )
        return ServerError(f"{self.server} failed with {status}: {message}")
