"""Seeded malformed requests, made by spoiling good ones, with good ones in between."""

import io
import json
import struct
import zlib
from collections import Counter
from dataclasses import asdict
from typing import Any

import grpc
import numpy as np
from PIL import Image
from tritonclient.grpc import service_pb2, service_pb2_grpc

from monolift.core.detecting import in_order
from monolift.core.generated.street import STREET_CAMERA, generate

_ODD_VALUES = [
    0,
    -1,
    1e-300,
    1e300,
    10**400,
    float("nan"),
    float("inf"),
    "x",
    None,
    True,
    [],
    {},
    [0, 0],
    [1e9, 1e9],
    [1e30] * 4,
    [9, -9, 9, -9, 9],
    "fisheye",
]
_GOOD_EVERY = 10


def _files() -> list[bytes]:
    image, files = generate(0)[0].reduce(3), []
    for form, options in (
        ("JPEG", {}),
        ("PNG", {}),
        ("WEBP", {}),
        ("BMP", {}),
        ("JPEG", {"progressive": True}),
    ):
        image.save(buffer := io.BytesIO(), form, exif=Image.Exif(), **options)
        files.append(buffer.getvalue())
    return files


def _spoilt_image(random: np.random.Generator, files: list[bytes]) -> bytes:
    data, kind = bytearray(files[random.integers(len(files))]), random.integers(4)
    if kind == 0:
        return bytes(data[: random.integers(len(data))])
    if kind == 1:
        return random.bytes(random.integers(2000))
    if kind == 2:
        for place in random.integers(0, random.choice([40, 700]), 8):
            data[place] = random.integers(256)
        return bytes(data)
    header = (
        b"IHDR"
        + struct.pack(">II", *random.integers(0, 2 ** random.integers(4, 31), 2))
        + files[1][24:29]
    )
    return files[1][:12] + header + struct.pack(">I", zlib.crc32(header)) + files[1][33:]


def _request(seed: int, files: list[bytes]) -> Any:
    random, image, camera = np.random.default_rng(seed), files[0], asdict(STREET_CAMERA)
    kind = random.integers(6) if seed % _GOOD_EVERY else None
    if kind in (0, 1):
        image = _spoilt_image(random, files)
    if kind == 2:
        for key in random.choice([*camera, "other"], 2):
            camera[key] = _ODD_VALUES[random.integers(len(_ODD_VALUES))]
    text = json.dumps(camera).encode()
    if kind == 3:
        text = [text[: random.integers(len(text))], random.bytes(40), b"[" * 4000, b" " * 9000][
            random.integers(4)
        ]
    request = service_pb2.ModelInferRequest(model_name="monolift")
    tensors = [
        ("image", "UINT8", len(image), image),
        ("camera", "BYTES", 1, struct.pack("<I", len(text)) + text),
    ]
    tensors.append(("masks", "BOOL", 1, bytes([seed % 3])))
    if kind == 4:
        tensors.append(
            ("min_score", "FP32", 1, struct.pack("<f", random.choice([np.nan, -1, 2, np.inf])))
        )
    for name, datatype, length, raw in tensors:
        request.inputs.add(name=name, datatype=datatype, shape=[length])
        request.raw_input_contents.append(raw)
    if kind == 5:
        _spoil_tensor(random, request)
    return request


def _spoil_tensor(random: np.random.Generator, request: Any) -> None:
    index, kind = random.integers(3), random.integers(5)
    tensor, raw = request.inputs[index], request.raw_input_contents
    if kind == 0:
        tensor.name = random.choice(["other", "camera", ""])
    elif kind == 1:
        tensor.datatype = random.choice(["FP64", "INT8", "other"])
    elif kind == 2:
        tensor.shape[:] = random.choice([-1, 0, 2, 2**40], random.integers(3)).tolist()
    elif kind == 3:
        raw[index] = raw[index][: random.integers(len(raw[index]))]
    else:
        raw[1] = random.bytes(4) + raw[1][4:]


def send_malformed(address: str, count: int) -> Counter[str]:
    """How often each status came back. Some damage leaves a usable request, which gets OK."""
    files = _files()
    with grpc.insecure_channel(address) as channel:
        stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)

        def status(seed: int) -> str:
            try:
                stub.ModelInfer(_request(seed, files), timeout=30)
                name = "OK"
            except grpc.RpcError as error:
                name = error.code().name
                if name != "INVALID_ARGUMENT":
                    name += f" for seed {seed}: {error.details()}"
            return name if seed % _GOOD_EVERY else f"good: {name}"

        return Counter(map(str, in_order(status, range(count))))
